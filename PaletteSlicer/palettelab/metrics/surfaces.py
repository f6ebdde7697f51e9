"""Surfaces of masks and the distances between them."""

import numpy as np
from scipy.spatial import KDTree


def surface(mask: np.ndarray) -> np.ndarray:
    """The mask minus its face-connected erosion. Beyond the array is background."""
    inner = (slice(1, -1),) * mask.ndim
    interior = mask[inner].copy()
    for axis in range(mask.ndim):
        for side in (slice(None, -2), slice(2, None)):
            interior &= mask[(*inner[:axis], side, *inner[axis + 1 :])]
    edge = mask.copy()
    edge[inner] ^= interior
    return edge


def directed_distances(source: np.ndarray, target: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Millimetres from each voxel of one surface to the nearest of another, in no particular order."""
    apart = _points(source & ~target, spacing)
    distances = np.zeros(np.count_nonzero(source))
    if len(apart):
        tree = KDTree(_points(target, spacing), leafsize=24, balanced_tree=False, compact_nodes=False)
        distances[: len(apart)] = tree.query(apart, workers=-1 if len(apart) > 4000 else 1)[0]
    return distances


def _points(mask: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    return np.column_stack(np.unravel_index(np.flatnonzero(mask), mask.shape)) * spacing
