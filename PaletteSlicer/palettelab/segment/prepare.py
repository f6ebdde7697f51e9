"""Scans as the network sees them: in RAS order, normalised, at the plan's spacing."""

import logging
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from palettelab.augment.foreground import normalise, tissue_sd
from palettelab.augment.resample import resize
from palettelab.data.cohort import Scan
from palettelab.data.volume import Volume
from palettelab.files import UserError
from palettelab.metrics.labelmaps import LARGEST_LABEL
from palettelab.segment.plan import Plan
from palettelab.tensors.blur import blur_
from palettelab.tensors.primitives import finite, from_array

log = logging.getLogger(__name__)
LOCATIONS_PER_CLASS = 2_000
MOST_PLANNED_VOXELS = 2**29


@dataclass(frozen=True)
class Case:
    """Image and classes as [1, *space], and some voxel coordinates for each foreground class present."""

    image: Tensor
    classes: Tensor
    locations: list[np.ndarray]
    hu_per_unit: float = 1.0


def prepare_image(volume: Volume, plan: Plan, device: torch.device) -> Tensor:
    ras = volume.in_ras()
    size = np.array(ras.array.shape)
    # A single slice has no extent to resample, whatever thickness its header gives.
    shape = np.where(size > 1, np.maximum(1, np.rint(size * ras.spacing / np.array(plan.spacing))), 1)
    if shape.prod() > MOST_PLANNED_VOXELS:
        raise UserError(
            f"{volume.name}: at the model's spacing this scan has {shape.prod():.3g} voxels, past the limit "
            f"of {MOST_PLANNED_VOXELS:,}. Check the voxel size in its header."
        )
    image = normalise(from_array(ras.array).to(device))
    if not image.any():
        log.warning("%s: every voxel has the same value.", volume.name)
    if (shape == size).all():
        return image
    return resize(blur_(image, np.maximum(0, size / shape - 1) / 2), shape.astype(int).tolist())


def prepare_case(scan: Scan, plan: Plan) -> Case:
    volume, labels = scan.load()
    image = prepare_image(volume, plan, torch.device("cpu"))
    values = labels.in_ras().array
    nearest = [
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for old, new in zip(values.shape, image.shape, strict=True)
    ]
    class_of = np.zeros(LARGEST_LABEL + 1, np.uint8 if len(plan.labels) < 256 else np.int32)
    class_of[list(plan.labels)] = range(1, len(plan.labels) + 1)
    classes = np.ascontiguousarray(class_of[values[np.ix_(*nearest)]])
    unit = tissue_sd(finite(from_array(volume.in_ras().array)))
    return Case(image[None], torch.from_numpy(classes)[None], _locations(classes), unit)


def _locations(classes: np.ndarray) -> list[np.ndarray]:
    voxels = np.flatnonzero(classes)
    found = classes.reshape(-1)[voxels]
    groups = np.split(voxels[np.argsort(found, kind="stable")], np.cumsum(np.bincount(found)))
    spread = [group[:: len(group) // LOCATIONS_PER_CLASS + 1] for group in groups if len(group)]
    return [np.column_stack(np.unravel_index(group, classes.shape)) for group in spread]
