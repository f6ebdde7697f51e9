"""Exact AUROC and average precision of a probability map, without sorting or copying the whole of it."""

from collections.abc import Iterator

import numpy as np

from palettelab.files import UserError

SLAB_VOXELS = 2**22


def ranking_scores(
    values: np.ndarray, positives: np.ndarray, ignored: np.ndarray | None
) -> tuple[float | None, float]:
    """AUROC and average precision, given the values that lie inside the reference.

    Both curves rise only at those values, so it is enough to count the voxels above and at each of them.
    AUROC is None if the reference leaves no voxel outside.
    """
    kind = np.result_type(values.dtype, np.float32)  # NumPy is slow on float16
    levels, hits = np.unique(positives.astype(kind, copy=False), return_counts=True)
    above, reaching = np.zeros((2, len(levels)), np.int64)
    voxels = 0
    for slab in _slabs(values, ignored):
        slab = slab.astype(kind, copy=False)
        if np.isnan(slab).any():
            raise UserError("The probabilities contain NaN.")
        voxels += slab.size
        high = slab[slab > levels[0]]  # most of a scan is background, at or below the lowest level
        high.sort()
        above += len(high) - np.searchsorted(high, levels, "right")
        reaching += len(high) - np.searchsorted(high, levels, "left")
        reaching[0] += np.count_nonzero(slab == levels[0])

    recalled, shares = np.cumsum(hits[::-1])[::-1], hits / len(positives)
    precision = min(float((shares * recalled / reaching).sum()), 1.0)
    if voxels == len(positives):
        return None, precision
    outranking = ((reaching - recalled) + (above - (recalled - hits))) / 2  # a tie counts as half
    return max(1 - float((shares * outranking).sum()) / (voxels - len(positives)), 0.0), precision


def _slabs(values: np.ndarray, ignored: np.ndarray | None) -> Iterator[np.ndarray]:
    """The values that count, a few million at a time, in the order in which they lie in memory."""
    axes = np.argsort(np.abs(values.strides))[::-1]
    values = values.transpose(axes)
    step = max(SLAB_VOXELS * len(values) // values.size, 1)
    for start in range(0, len(values), step):
        rows = slice(start, start + step)
        yield values[rows] if ignored is None else values[rows][~ignored.transpose(axes)[rows]]
