"""GIN and SRCSM: new contrasts from shallow networks with random weights."""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from itertools import pairwise
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.linalg import vector_norm

from palettelab.augment.foreground import Foreground
from palettelab.augment.label_map import LabelMap
from palettelab.augment.nets import Nets
from palettelab.augment.transform import Context, Intensity, new_seed, pick
from palettelab.augment.transforms.filters import KernelWidths
from palettelab.tensors.convolve import LANES, as_3d, as_lanes, convolve, filter_in_lanes
from palettelab.tensors.curves import TINY
from palettelab.tensors.primitives import coordinates, new_volume, send
from palettelab.tensors.tiles import Tiles

MASK_RADIUS = 2
NORM_SAMPLES = 512
CPU_TILES, GPU_TILES = 64, 2048  # at a time
FEW_LABELS = 8


class RandomNets(Intensity):
    synthesis = True
    slope: ClassVar[float]
    bias_sd: ClassVar[float]
    linear_end: ClassVar[bool]
    layers: int = Field(4, ge=1, le=6, description="Convolutions in a network.")
    hidden: int = Field(2, ge=1, le=8, description="Channels between them.")
    widths: KernelWidths = Field((1, 3), description="In voxels; one is picked for each layer's kernel.")

    def draw_nets(self, rng: np.random.Generator, ndim: int, count: int) -> Iterator[tuple[list[int], Nets]]:
        """`count` networks, in groups of one shape, each group with its members' numbers."""
        shapes = defaultdict(list)
        for number in range(count):
            shapes[tuple(pick(rng, self.widths) for _ in range(self.layers))].append(number)
        channels = list(pairwise([1, *[self.hidden] * (self.layers - 1), 1]))
        for widths, numbers in shapes.items():
            size = len(numbers)
            layers = [
                (
                    rng.standard_normal((size, made, taken, *[width] * ndim)),
                    rng.normal(0, self.bias_sd, (size, made)),
                )
                for (taken, made), width in zip(channels, widths, strict=True)
            ]
            yield numbers, Nets(layers, rng.random(size), self.slope, self.linear_end)


class Gin(RandomNets):
    """Blends the image with its response to a random network, and restores its L2 norm."""

    name = "gin"
    slope, bias_sd, linear_end = 0.01, 1, True

    def draw(self, rng: np.random.Generator, ndim: int) -> Nets:
        return next(self.draw_nets(rng, ndim, 1))[1]

    def apply(self, image: Tensor, labels: Tensor | None, drawn: Nets, context: Context) -> Tensor:
        blended = Foreground.of(image).standardise_(filter_in_lanes(image, drawn.reach, drawn), image)
        return blended.mul_(vector_norm(image) / vector_norm(blended).clamp(min=TINY))


class Srcsm(RandomNets):
    """Gives each label and the background a random network of its own, joined by smoothed masks.

    A model trained with it matches the histogram of each new scan to that of its training scans.
    """

    name = "srcsm"
    any_scale = True
    slope, bias_sd, linear_end = 0.1, 0, False
    shift: float = Field(0.2, ge=0, le=1, description="Largest shift of the image, which spans about ±1.")
    scale: float = Field(0.4, ge=0, le=0.9, description="Largest change of its scale.")

    def draw(self, rng: np.random.Generator, ndim: int) -> tuple[float, float, int]:
        return rng.uniform(-self.shift, self.shift), 1 + rng.uniform(-self.scale, self.scale), new_seed(rng)

    def apply(
        self, image: Tensor, labels: Tensor | None, drawn: tuple[float, float, int], context: Context
    ) -> Tensor:
        """A label's net runs only on the tiles that its mask reaches."""
        shift, scale, seed = drawn
        foreground, regions = Foreground.of(image), LabelMap(labels, image, context)
        groups = list(self.draw_nets(np.random.default_rng(seed), image.ndim, regions.count))
        scaled = _between_percentiles(image, foreground).add_(shift).mul_(scale).clamp_(min=-1)
        tiles = Tiles(scaled, max(nets.reach for _, nets in groups))
        classes = Tiles(regions.class_map(), MASK_RADIUS).windows(MASK_RADIUS).flatten(0, 2)
        needed = _needed(classes, tiles.holding(foreground.mask(image)), regions.count)
        shared = needed.sum(1) > 1
        sample = foreground.positions[
            torch.arange(NORM_SAMPLES, device=image.device) % len(foreground.positions)
        ]
        voxels = coordinates(sample, as_3d(image).shape)

        result = new_volume((len(needed), *tiles.sides), image, zeros=True)
        for numbers, nets in groups:
            gains = _gains(nets, tiles.surroundings(nets.reach, voxels))
            for places, members, used in _batches(needed[:, numbers], shared, image):
                index = send(places, sample)
                at = tuple(coordinates(index, tiles.grid))
                response = nets.take(members)(as_lanes(tiles.windows(nets.reach)[at]))
                if shared[places].any():
                    masks = classes.index_select(0, index).eq_(
                        send(np.array(numbers)[members], classes).view(-1, 1, 1, 1)
                    )
                    response.mul_(_smoothed(as_lanes(masks).float()))
                response.mul_(gains[send(members, sample)].view(-1, 1, 1, 1))
                result.index_add_(0, index[:used], response[0, :used].contiguous())
        return foreground.standardise_(tiles.join(result), image)


def _between_percentiles(image: Tensor, foreground: Foreground) -> Tensor:
    """The image on a dark background, with its 5th and 95th percentiles at ±1."""
    heights = foreground.above_background(image)
    sample = heights.take(foreground.positions)
    low, high = (sample.kthvalue(1 + int(share * len(sample))).values for share in (0.05, 0.95))
    span = (high.where(high > low, heights.amax()) - low).clamp(min=1e-30)
    return heights.sub_(low).mul_(2 / span).sub_(1)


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
    kernel = np.exp(-0.5 * np.arange(-MASK_RADIUS, MASK_RADIUS + 1) ** 2)
    kernels = [np.moveaxis((kernel / kernel.sum()).reshape(1, -1, 1, 1), 1, axis) for axis in (1, 2, 3)]
    return reduce(convolve, kernels, masks)
