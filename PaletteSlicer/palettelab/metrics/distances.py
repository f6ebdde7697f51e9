"""The distance from each voxel of one mask to the nearest of another.

Most are a few voxels, and looking at the neighbours in order of distance finds those several times faster
than a k-d tree. The tree gets the rest.
"""

from functools import lru_cache
from itertools import pairwise

import numpy as np

# The neighbours are tried in these batches, each for the voxels that the earlier ones left.
_BATCHES = (0, 8, 32, 96, 256)
_VOXELS_AT_ONCE = 2**13
_REACH = 10  # voxels along an axis


def directed_distances(source: np.ndarray, target: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """In the units of `spacing`, and in no particular order."""
    steps, lengths, margins = _neighbours(tuple(spacing))
    # With a margin around the masks, a step in space is the same step in the flat arrays everywhere.
    apart, ends = np.zeros((2, *(target.shape + 2 * margins)), bool)
    inner = tuple(map(slice, margins, margins + target.shape))
    apart[inner], ends[inner] = source > target, target
    starts, jumps = np.flatnonzero(apart), (steps * ends.strides).sum(1)
    distances, far = [np.zeros(np.count_nonzero(source) - len(starts))], [starts[:0]]
    for first in range(0, len(starts), _VOXELS_AT_ONCE):
        left = starts[first : first + _VOXELS_AT_ONCE]
        for low, high in pairwise(edge for edge in _BATCHES if edge < len(jumps)):
            hits = ends.take(left[:, None] + jumps[low:high])
            nearest = hits.argmax(1)
            found = hits[:, 0] | (nearest > 0)
            distances.append(lengths[low + nearest[found]])
            if not len(left := left[~found]):
                break
        far.append(left)
    if len(left := np.concatenate(far)):
        distances.append(_by_tree(left, ends, spacing))
    return np.concatenate(distances)


@lru_cache(maxsize=16)
def _neighbours(spacing: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The shortest steps to other voxels, in order; their lengths; and their reach along each axis."""
    steps = np.indices([2 * _REACH + 1] * len(spacing)).reshape(len(spacing), -1).T - _REACH
    lengths = np.linalg.norm(steps * spacing, axis=1)
    order = np.argsort(lengths, kind="stable")[1 : _BATCHES[-1] + 2]
    order = order[lengths[order] <= _REACH * min(spacing)]  # beyond that, the cube lacks some
    return steps[order], lengths[order], np.abs(steps[order]).max(0)


def _by_tree(starts: np.ndarray, ends: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    sources, targets = (
        np.column_stack(np.unravel_index(places, ends.shape)) * spacing
        for places in (starts, np.flatnonzero(ends))
    )
    tree = KDTree(targets, leafsize=24, balanced_tree=False, compact_nodes=False)
    return tree.query(sources, workers=-1 if len(sources) > 4000 else 1)[0]
