"""Convolution of one channel with small dense kernels."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from palettelab.tensors.primitives import new_volume, send, slabs

LANES = 8  # a CPU convolves this many channels for the price of one


def filter_in_lanes(image: Tensor, reach: int, work: Callable[[Tensor], Tensor]) -> Tensor:
    """The result of `work`, a function of `convolve` calls that together eat a margin of `reach` voxels.

    The image is reflected at its borders and cut into overlapping pieces, which `work` sees as channels.
    """
    shape = image.shape
    volume = image.reshape([1] * (3 - image.ndim) + list(shape))
    axis = int(np.argmax(volume.shape))
    count = LANES if image.is_cpu else 1
    lane = -(-volume.shape[axis] // count)
    margins = [[reach * (length > 1)] * 2 for length in volume.shape]
    window = lane + sum(margins[axis])
    margins[axis][1] += count * lane - volume.shape[axis]
    lanes = reflect(volume, margins).unfold(axis, window, lane).movedim(axis, 0).movedim(-1, axis + 1)

    result = new_volume([*volume.shape[:axis], count * lane, *volume.shape[axis + 1 :]], image)
    pieces = result.unflatten(axis, (count, lane)).movedim(axis, 0)
    # Slabs run across the lanes' longest axis, where their own overlap costs least.
    across = 1 + int(np.argmax(pieces.shape[1:]))
    overlap = lanes.shape[across] - pieces.shape[across]
    for part in slabs(pieces.movedim(across, 0), thinnest=6 * overlap + 1):
        size = part.stop - part.start
        slab = lanes.narrow(across, part.start, size + overlap)[None]
        pieces.narrow(across, part.start, size).copy_(
            work(slab.contiguous(memory_format=torch.channels_last_3d))[0]
        )
    return result.narrow(axis, 0, volume.shape[axis]).reshape(shape).contiguous()


def convolve(lanes: Tensor, kernel: np.ndarray, bias: float = 0.0) -> Tensor:
    """Correlate each lane with a 2-D or 3-D kernel, where it fits whole."""
    if kernel.size == 1:
        return torch.add(lanes.new_full((), bias), lanes, alpha=kernel.item())
    kernel = kernel.reshape([1] * (3 - kernel.ndim) + list(kernel.shape))
    # Along an axis of one voxel, every reflected neighbour is that voxel.
    kernel = kernel.sum(tuple(axis for axis in range(3) if lanes.shape[2 + axis] == 1), keepdims=True)
    count = lanes.shape[1]
    weights = send(np.tile(kernel, (count, 1, 1, 1, 1)), lanes)
    return functional.conv3d(lanes, weights, lanes.new_full((count,), bias), groups=count)


def reflect(volume: Tensor, margins: Sequence[Sequence[int]]) -> Tensor:
    """Pad each axis, before and after, with the mirror image of the volume. A margin may exceed its axis."""
    sides = list(zip(volume.shape, margins, strict=True))
    padded = new_volume([length + sum(margin) for length, margin in sides], volume)
    padded[tuple(slice(before, before + length) for length, (before, _) in sides)] = volume
    for axis, (length, (before, after)) in reversed(list(enumerate(sides))):
        sources = np.pad(np.arange(length), (before, after), "symmetric") + before
        for target in (*range(before), *range(before + length, len(sources))):
            padded.select(axis, target).copy_(padded.select(axis, sources[target]))
    return padded
