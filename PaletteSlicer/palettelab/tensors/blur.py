"""Gaussian blur as shifted sums, slab by slab."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from palettelab.tensors.primitives import slabs

REACH = 3.7  # in standard deviations: further taps weigh under a thousandth of the centre


def blur_(volume: Tensor, sigmas: Sequence[float]) -> Tensor:
    """Blur in place, with one sigma in voxels per axis, reflecting at the borders."""
    kernels = [_half_kernel(sigma, length) for sigma, length in zip(sigmas, volume.shape, strict=True)]
    if all(len(kernel) == 1 for kernel in kernels):
        return volume
    waiting: tuple[slice, Tensor] | None = None
    for part in slabs(volume, thinnest=len(kernels[0])):
        blurred = _along(volume, 0, kernels[0], part.start, part.stop)
        if waiting:  # written one turn late, because this slab has just read its edge
            volume[waiting[0]] = waiting[1]
        for axis, kernel in enumerate(kernels[1:], 1):
            if len(kernel) > 1:
                blurred = _along(blurred, axis, kernel, 0, blurred.shape[axis])
        waiting = part, blurred
    if waiting:
        volume[waiting[0]] = waiting[1]
    return volume


def _half_kernel(sigma: float, length: int) -> list[float]:
    radius = min(int(REACH * sigma), length - 1)
    weights = [1.0, *(math.exp(-0.5 * (shift / sigma) ** 2) for shift in range(1, radius + 1))]
    return [weight / (2 * sum(weights) - 1) for weight in weights]


def _along(source: Tensor, axis: int, kernel: list[float], start: int, stop: int) -> Tensor:
    """Positions `start` to `stop` of the convolution along one axis."""
    length, size = source.shape[axis], stop - start
    result = torch.mul(source.narrow(axis, start, size), kernel[0])
    for shift, weight in enumerate(kernel[1:], 1):
        # How many of the results have their neighbour beyond the first, and beyond the last, position.
        under, over = (min(size, max(0, count)) for count in (shift - start, stop + shift - length))
        for at, count, origin, mirrored in (
            (under, size - under, start + under - shift, False),
            (0, size - over, start + shift, False),
            (0, under, shift - start - under, True),
            (size - over, over, 2 * length - stop - shift, True),
        ):
            if count:
                neighbours = source.narrow(axis, origin, count)
                if mirrored and count > 1:
                    neighbours = neighbours.flip(axis)
                result.narrow(axis, at, count).add_(neighbours, alpha=weight)
    return result
