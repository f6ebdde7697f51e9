"""The spacing, patch and levels that fit scans of a given extent into a budget."""

from collections.abc import Sequence

import numpy as np

Triple = tuple[int, int, int]
Levels = tuple[tuple[Triple, ...], tuple[Triple, ...]]
SMALLEST_FEATURE_MAP = 4


def coarsened(extent: np.ndarray, spacing: np.ndarray, most_voxels: float) -> np.ndarray:
    """The spacing, with its finest axes made coarser until the extent holds no more voxels than that."""
    while (extent / spacing).prod() > most_voxels:
        divisible = extent / spacing > 1.5
        spacing = np.where(divisible, np.maximum(spacing, 1.03 * spacing[divisible].min()), spacing)
    return spacing


def slices(
    extent: np.ndarray, spacing: np.ndarray, axes: Sequence[int], most_pixels: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For a 2-D network across these axes: the scans' spacing, and a slice's shape and spacing, as triples.

    Several planes share one network, so their slices are square and the voxels are cubes.
    """
    if len(axes) == 1:
        within = [axis for axis in range(3) if axis != axes[0]]
        spacing = spacing.copy()
        sides, pixel = extent[within], coarsened(extent[within], spacing[within], most_pixels)
        spacing[within] = pixel
    else:
        sides = np.full(2, extent.max())
        pixel = coarsened(sides, np.full(2, spacing.min()), most_pixels)
        spacing = np.full(3, pixel[0])
    return spacing, np.append(np.maximum(1, np.rint(sides / pixel)), 1), np.append(pixel, 1)


def fit_patch(shape: np.ndarray, spacing: np.ndarray, voxels: int, most_levels: int) -> tuple[Triple, Levels]:
    """Shrink the median scan along its longest side in millimetres until it has no more voxels than that."""
    wanted = shape.copy()
    while True:
        kernels, strides = _levels(wanted, spacing, most_levels)
        multiple = np.prod(strides, axis=0)
        patch = (np.rint(wanted / multiple) * multiple).astype(int)
        if patch.prod() <= voxels:
            return _triple(patch), (kernels, strides)
        wanted[np.argmax(np.where(wanted > 1, wanted * spacing, 0))] -= 1


def _levels(size: np.ndarray, spacing: np.ndarray, most: int) -> Levels:
    """A coarse axis is neither convolved nor halved until the finer ones have caught up with it."""
    kernels, strides = [], [_triple(np.ones(3))]
    real = size > 1
    while True:
        fine = real & (spacing < 1.99 * spacing[real].min())
        kernels.append(_triple(np.where(fine | (np.prod(strides, axis=0) > 1), 3, 1)))
        halved = fine & (size >= 2 * SMALLEST_FEATURE_MAP)
        if len(strides) == most or not halved.any():
            return tuple(kernels), tuple(strides)
        strides.append(_triple(1 + halved))
        size, spacing = size / (1 + halved), spacing * (1 + halved)


def _triple(values: np.ndarray) -> Triple:
    return int(values[0]), int(values[1]), int(values[2])
