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
    volume = as_3d(image)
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
        filtered = work(as_lanes(lanes.narrow(across, part.start, size + overlap)))
        pieces.narrow(across, part.start, size).copy_(filtered[0])
    return result.narrow(axis, 0, volume.shape[axis]).reshape(shape).contiguous()


def convolve(lanes: Tensor, kernels: np.ndarray, biases: np.ndarray | None = None) -> Tensor:
    """Correlate each lane, where the kernel fits whole, with its own of `kernels` or with the only one."""
    count = lanes.shape[1]
    offsets = per_lane(np.zeros(1) if biases is None else biases, lanes)
    if kernels[0].size == 1:
        return torch.addcmul(offsets, lanes, per_lane(kernels, lanes))
    kernels = kernels.reshape(len(kernels), *[1] * (5 - kernels.ndim), *kernels.shape[1:])
    # Along an axis of one voxel, every reflected neighbour is that voxel.
    kernels = kernels.sum(tuple(axis for axis in (2, 3, 4) if lanes.shape[axis] == 1), keepdims=True)
    weights = send(kernels.repeat(count // len(kernels), 0), lanes)
    return functional.conv3d(lanes, weights, offsets.view(-1).expand(count).contiguous(), groups=count)


def as_3d(image: Tensor) -> Tensor:
    return image.reshape(*[1] * (3 - image.ndim), *image.shape)


def as_lanes(volumes: Tensor) -> Tensor:
    """Volumes [lane, *space] as one sample whose channels lie side by side in memory."""
    return volumes[None].contiguous(memory_format=torch.channels_last_3d)


def per_lane(values: np.ndarray, lanes: Tensor) -> Tensor:
    return send(values.reshape(-1, 1, 1, 1), lanes)


def reflect(volume: Tensor, margins: Sequence[Sequence[int]]) -> Tensor:
    """Pad each axis, before and after, with the mirror image of the volume. A margin may exceed its axis."""
    sides = list(zip(volume.shape, margins, strict=True))
    shape = [length + sum(margin) for length, margin in sides]
    padded = new_volume(shape, volume) if volume.is_floating_point() else volume.new_empty(shape)
    padded[tuple(slice(before, before + length) for length, (before, _) in sides)] = volume
    for axis, (length, (before, after)) in reversed(list(enumerate(sides))):
        sources = np.pad(np.arange(length), (before, after), "symmetric") + before
        for target in (*range(before), *range(before + length, len(sources))):
            padded.select(axis, target).copy_(padded.select(axis, sources[target]))
    return padded
