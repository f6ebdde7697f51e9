"""The standard region over which NGF is averaged."""

from itertools import product

import numpy as np

from palettelab.tensors.primitives import flat_strides

AIR_HU = -500
EROSIONS = 3


def standard_roi(source: np.ndarray, ct: bool | None = None) -> np.ndarray:
    """Voxels above a tenth of the 99th percentile, or the body in CT, eroded three times by a cube."""
    flat = source.reshape(-1)
    sample = flat[:: max(1, flat.size // 20_000) | 1]
    if ct is None:
        ct = bool(np.mean(sample < AIR_HU) > 0.002)
    if ct:
        return _erode(source > AIR_HU)
    top = _percentile_99(flat, sample)
    if _is_z_scored(sample[sample != 0]):
        # The rule is meant for the scan before z-scoring, whose zero was about its darkest value.
        dark = float(np.percentile(sample, 1))
        return _erode((source > dark + 0.1 * (top - dark)) & (source != 0))
    return _erode(source > 0.1 * top)


def _is_z_scored(values: np.ndarray) -> bool:
    return bool(len(values) and abs(values.mean()) < 0.1 and abs(values.std() - 1) < 0.1)


def _percentile_99(values: np.ndarray, sample: np.ndarray) -> float:
    """NumPy's percentile, from the few values that the sample shows to be near the top."""
    rank = 0.99 * (values.size - 1)
    nearly = int(0.986 * (sample.size - 1))
    top = values[np.flatnonzero(values >= np.partition(sample, nearly)[nearly])]
    below = int(rank) - (values.size - top.size)
    if not 0 <= below < top.size - 1:
        return float(np.percentile(values, 99))
    top.partition(below)
    return float(top[below]) + rank % 1 * (float(top[below + 1 :].min()) - float(top[below]))


def _erode(mask: np.ndarray) -> np.ndarray:
    """Uses up `mask`. Beyond the array is background, and an axis that erosion would empty is skipped."""
    axes = [axis for axis, length in enumerate(mask.shape) if length > 2 * EROSIONS]
    # Flat shifts are the fastest. What wraps round a row's end lands in the margin, which is cleared.
    strides = flat_strides(mask.shape)[axes].tolist()
    # Two buffers take turns, since fresh memory costs more than the work.
    core, spare, length = mask.reshape(-1), np.empty(mask.size, bool), mask.size
    for stride, shift in product(strides, (1, 2, 3)):  # windows of 2, 4 and then 7 voxels
        length -= shift * stride
        np.logical_and(core[:length], core[shift * stride :][:length], out=spare[:length])
        core, spare = spare, core
    spare[EROSIONS * sum(strides) :][:length] = core[:length]
    eroded = spare.reshape(mask.shape)
    for axis in axes:
        margins = np.moveaxis(eroded, axis, 0)
        margins[:EROSIONS] = margins[-EROSIONS:] = False
    return eroded
