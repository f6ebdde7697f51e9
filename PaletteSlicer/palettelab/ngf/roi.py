"""The standard region over which NGF is averaged."""

import numpy as np

AIR_HU = -500
EROSIONS = 3


def standard_roi(source: np.ndarray, ct: bool | None = None) -> np.ndarray:
    """Voxels above a tenth of the 99th percentile, or the body in CT, eroded three times by a cube."""
    flat = source.reshape(-1)
    sample = flat[:: max(1, flat.size // 20_000) | 1]
    if ct is None:
        ct = bool(np.mean(sample < AIR_HU) > 0.002)
    return _erode(source > (AIR_HU if ct else 0.1 * _percentile_99(flat, sample)))


def _percentile_99(values: np.ndarray, sample: np.ndarray) -> float:
    """NumPy's percentile, from the few values that the sample shows to be near the top."""
    rank = 0.99 * (values.size - 1)
    bound = np.percentile(sample, 98, method="lower")
    top = values[values >= bound]
    rank_in_top = rank - (values.size - top.size)
    if rank_in_top < 0 or top.size == 1:
        return float(np.percentile(values, 99))
    return float(np.quantile(top, rank_in_top / (top.size - 1)))


def _erode(mask: np.ndarray) -> np.ndarray:
    """Beyond the array is background. An axis that erosion would empty is skipped."""
    axes = [axis for axis, length in enumerate(mask.shape) if length > 2 * EROSIONS]
    core = mask
    for axis in axes:
        before = (slice(None),) * axis
        for shift in (1, 2, 3):  # windows of 2, 4 and then 7 voxels
            core = core[(*before, slice(shift, None))] & core[(*before, slice(None, -shift))]
    return np.pad(core, [(EROSIONS * (axis in axes),) * 2 for axis in range(mask.ndim)])
