"""Scans as the network sees them: in RAS order, normalised, at the plan's spacing."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from palettelab.augment.foreground import AIR, Foreground, normalise
from palettelab.augment.resample import resize
from palettelab.data.volume import Volume
from palettelab.metrics.labelmaps import Box, bounding_box
from palettelab.ngf.roi import AIR_HU
from palettelab.segment.limits import planned_shape
from palettelab.segment.plan import Plan
from palettelab.tensors.blur import blur_
from palettelab.tensors.primitives import finite, from_array, stack

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prepared:
    """`image` is [channels, *space], and spans the `box` of the scan's array in RAS order."""

    image: Tensor
    box: Box


def prepare_image(channels: Sequence[Volume], plan: Plan, device: torch.device, ct_air: bool) -> Prepared:
    """The channels share one grid. `ct_air` is for models that learnt with CT's air and padding as one."""
    first = channels[0].in_ras()
    box = tuple(slice(0, length) for length in first.array.shape)
    if plan.window:
        box = bounding_box(first.array > AIR_HU) or box
    shape = planned_shape(plan, first.array[box].shape, first.spacing, first.name)
    images = []
    for channel in channels:
        image = _normalised(from_array(channel.in_ras().array[box]).to(device), plan, channel.name, ct_air)
        if shape != image.shape:
            image = resize(blur_(image, np.maximum(0, np.divide(image.shape, shape) - 1) / 2), shape)
        images.append(image)
    return Prepared(stack(images), box)


def _normalised(image: Tensor, plan: Plan, name: str, ct_air: bool) -> Tensor:
    image = finite(image)
    low, high = image.aminmax()
    if low == high:
        log.warning("%s: every voxel has the same value.", name)
    if window := plan.window:
        if low >= 0 > window.low:
            log.warning("%s: has no negative value, and this model is for CT in Hounsfield units.", name)
        return image.clamp(window.low, window.high).sub_(window.mean).div_(window.sd)
    if plan.normalisation == "min-max":
        if ct_air and low < AIR < Foreground.of(image).background < AIR_HU:
            image, low = image.clamp(min=AIR), low.clamp(min=AIR)
        return (image - low).div_((high - low).clamp(min=torch.finfo().tiny))
    return normalise(image, ct_air)
