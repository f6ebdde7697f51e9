"""A scan that is ready for an encoder."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from palettelab.data.grids import labels_onto
from palettelab.data.volume import Volume, read
from palettelab.files import UserError

# The grid of ICBM 2009c at 1 mm, on which TurboPrep's outputs usually lie.
MNI_SHAPE, MNI_ORIGIN = (193, 229, 193), (-96, -132, -78)


@dataclass(frozen=True)
class Brain:
    """Finite single-precision voxels in RAS order, and their mask if one is known.

    `fit` is the mutual information with a template that was just fitted.
    """

    image: Volume
    mask: np.ndarray | None = None
    fit: float = 0.0


def read_brain(image: Path, mask: Path | None = None) -> Brain:
    volume = read(image).in_ras()
    array = volume.array.astype(np.float32, copy=False)
    if min(array.shape) < 2:
        raise UserError(f"{image}: this is one slice, and an encoder needs a volume.")
    if not (usable := np.isfinite(array)).all():
        array = np.where(usable, array, array[usable].min() if usable.any() else 0)
    if array.min() == array.max():
        raise UserError(f"{image}: every voxel has the same value.")
    volume = replace(volume, array=array)
    return Brain(volume, read_mask(mask, volume) if mask else None)


def read_mask(path: Path, grid: Volume) -> np.ndarray:
    """A mask, label map or stripped scan, on the grid. Of a probability map, what is above a half."""
    volume = read(path)
    inside = volume.array > (0.5 if np.nanmax(volume.array) <= 1 else 0)
    mask = labels_onto(replace(volume, array=inside.view(np.uint8)), grid, 0.5).array > 0
    if not mask.any():
        raise UserError(f"{path}: the mask is empty.")
    return mask
