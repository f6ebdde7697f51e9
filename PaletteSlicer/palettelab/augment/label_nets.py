"""A network for each label, run only on the tiles that the label's smoothed mask reaches."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm

from palettelab.augment.label_map import LabelMap
from palettelab.augment.nets import Nets
from palettelab.tensors.blur import gaussian_kernel
from palettelab.tensors.convolve import LANES, as_3d, as_lanes, convolve
from palettelab.tensors.curves import TINY
from palettelab.tensors.primitives import coordinates, new_volume, send
from palettelab.tensors.tiles import Tiles

MASK_SIGMA, MASK_RADIUS = 1, 2
NORM_SAMPLES = 512
CPU_TILES, GPU_TILES = 64, 2048  # at a time
FEW_LABELS = 8
Group = tuple[list[int], Nets]  # networks of one shape, with the class of each


def joined_responses(
    image: Tensor, tissue: Tensor, positions: Tensor, regions: LabelMap, groups: Sequence[Group]
) -> Tensor:
    """Within `tissue`, the sum of each class's response times its smoothed mask.

    All responses get the same L2 norm, which is judged at the first of the flat `positions`.
    """
    reaches = {nets.reach for _, nets in groups}
    tiles = Tiles(image, max(reaches))
    classes = Tiles(regions.class_map(), MASK_RADIUS).windows(MASK_RADIUS).flatten(0, 2)
    needed = _needed(classes, tiles.holding(tissue), regions.count)
    shared = needed.sum(1) > 1
    sample = positions[torch.arange(NORM_SAMPLES, device=image.device) % len(positions)]
    cubes = {reach: tiles.surroundings(reach, coordinates(sample, as_3d(image).shape)) for reach in reaches}

    result = new_volume((len(needed), *tiles.sides), image, zeros=True)
    for numbers, nets in groups:
        gains = _gains(nets, cubes[nets.reach])
        for places, members, used in _batches(needed[:, numbers], shared, image):
            index = send(places, sample)
            at = tuple(coordinates(index, tiles.grid))
            response = nets.take(members)(as_lanes(tiles.windows(nets.reach)[at]))
            if shared[places].any():
                owners = send(np.array(numbers)[members], classes).view(-1, 1, 1, 1)
                response.mul_(_smoothed(as_lanes(classes.index_select(0, index).eq_(owners)).float()))
            response.mul_(gains[send(members, sample)].view(-1, 1, 1, 1))
            result.index_add_(0, index[:used], response[0, :used].contiguous())
    return tiles.join(result)


def _needed(classes: Tensor, tissue: Tensor, count: int) -> np.ndarray:
    """Whether each tile has tissue within reach of each class. A GPU with few classes is not asked."""
    if not classes.is_cpu and count <= FEW_LABELS:
        return np.ones((len(classes), count), bool)
    windows = classes.flatten(1)
    lowest = windows.amin(1, keepdim=True)
    found = torch.arange(count, device=classes.device) == lowest
    mixed = ((windows.amax(1) > lowest[:, 0]) & tissue).nonzero()[:, 0]
    for part in mixed.split(CPU_TILES if classes.is_cpu else GPU_TILES):
        found[part] = found[part].scatter_(1, windows.index_select(0, part).long(), True)
    return (found & tissue[:, None]).cpu().numpy()


def _batches(
    needed: np.ndarray, shared: np.ndarray, like: Tensor
) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    """The tiles and nets of the needed pairs, repeated up to whole lanes, and how many of them count."""
    pairs, most = np.argwhere(needed), CPU_TILES if like.is_cpu else GPU_TILES
    pairs = pairs[shared[pairs[:, 0]].argsort(kind="stable")]  # most batches then need no masks
    for start in range(0, len(pairs), most):
        batch = pairs[start : start + most]
        places, members = np.pad(batch, ((0, -len(batch) % LANES), (0, 0)), "edge").T
        yield places, members, len(batch)


def _gains(nets: Nets, cubes: Tensor) -> Tensor:
    """What gives each net's output the same L2 norm, judged at the centres of cubes from the image."""
    count = len(nets.shares)
    lanes = cubes.unflatten(0, (-1, LANES)).movedim(1, -1).repeat(1, 1, 1, 1, count).movedim(-1, 1)
    outputs = nets.take(np.arange(count).repeat(LANES))(lanes).reshape(-1, count, LANES)
    return 1 / vector_norm(outputs, dim=(0, 2)).clamp(min=TINY)


def _smoothed(masks: Tensor) -> Tensor:
    kernel = gaussian_kernel(MASK_SIGMA, MASK_RADIUS).reshape(1, -1, 1, 1)
    return reduce(convolve, [np.moveaxis(kernel, 1, axis) for axis in (1, 2, 3)], masks)
