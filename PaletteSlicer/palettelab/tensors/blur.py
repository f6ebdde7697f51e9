"""Gaussian blur as shifted sums, slab by slab."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from palettelab.tensors.primitives import slabs

REACH = 3.7  # in standard deviations: further taps weigh under a thousandth of the centre


def blur_(volume: Tensor, sigmas: Sequence[float], radius: float = math.inf) -> Tensor:
    """Blur in place, with one sigma in voxels per axis, reflecting at the borders, out to `radius`."""
    kernels = [
        _half_kernel(sigma, min(radius, length - 1))
        for sigma, length in zip(sigmas, volume.shape, strict=True)
    ]
    if all(len(kernel) == 1 for kernel in kernels):
        return volume
    # The kernels' centres are 1, which saves a pass per axis; the last write makes up for that.
    scale = 1 / math.prod(2 * sum(kernel) - 1 for kernel in kernels)
    waiting: tuple[slice, Tensor] | None = None
    for part in slabs(volume, thinnest=len(kernels[0])):
        blurred = _along(volume, 0, kernels[0], part.start, part.stop)
        if waiting:  # written one turn late, because this slab has just read its edge
            torch.mul(waiting[1], scale, out=volume[waiting[0]])
        for axis, kernel in enumerate(kernels[1:], 1):
            blurred = _along(blurred, axis, kernel, 0, blurred.shape[axis])
        waiting = part, blurred
    if waiting:
        torch.mul(waiting[1], scale, out=volume[waiting[0]])
    return volume


def gaussian_kernel(sigma: float, radius: float = math.inf) -> np.ndarray:
    """The taps that `blur_` uses, with a sum of 1."""
    half = _half_kernel(sigma, radius)
    kernel = np.array([*half[:0:-1], *half])
    return kernel / kernel.sum()


def _half_kernel(sigma: float, farthest: float) -> list[float]:
    radius = int(min(REACH * sigma, farthest))
    return [1.0, *(math.exp(-0.5 * (shift / sigma) ** 2) for shift in range(1, radius + 1))]


def _along(source: Tensor, axis: int, kernel: list[float], start: int, stop: int) -> Tensor:
    """Positions `start` to `stop` of the convolution along one axis."""
    length, size = source.shape[axis], stop - start
    total = source.narrow(axis, start, size)
    result = torch.empty_like(total) if len(kernel) > 1 else total
    for shift, weight in enumerate(kernel[1:], 1):
        # How many of the results have their neighbour beyond the first, and beyond the last, position.
        under, over = (min(size, max(0, count)) for count in (shift - start, stop + shift - length))
        from_before = (
            (under, size - under, start + under - shift, False),
            (0, under, shift - start - under, True),
        )
        from_after = (
            (0, size - over, start + shift, False),
            (size - over, over, 2 * length - stop - shift, True),
        )
        for pieces in (from_before, from_after):
            for at, count, origin, mirrored in pieces:
                if count:
                    neighbours = source.narrow(axis, origin, count)
                    if mirrored and count > 1:
                        neighbours = neighbours.flip(axis)
                    torch.add(
                        total.narrow(axis, at, count),
                        neighbours,
                        alpha=weight,
                        out=result.narrow(axis, at, count),
                    )
            total = result
    return result
