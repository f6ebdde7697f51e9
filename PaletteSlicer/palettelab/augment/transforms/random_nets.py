"""GIN and SRCSM: new contrasts from shallow networks with random weights."""

from dataclasses import dataclass
from functools import cache, partial, reduce
from itertools import pairwise

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn import functional

from palettelab.augment.foreground import Foreground
from palettelab.augment.label_map import LabelMap
from palettelab.augment.transform import Context, Intensity, new_seed, pick
from palettelab.augment.transforms.filters import KernelWidths
from palettelab.metrics.labelmaps import Box
from palettelab.tensors.blur import blur_
from palettelab.tensors.convolve import LANES, convolve, filter_in_lanes
from palettelab.tensors.curves import TINY
from palettelab.tensors.primitives import new_volume, send

MASK_RADIUS = 2
NORM_BLOCKS = 512


@dataclass(frozen=True)
class Net:
    """Weights [out, in, *kernel] and biases of each layer, and the share of the net in its blend."""

    layers: list[tuple[np.ndarray, np.ndarray]]
    slope: float
    linear_end: bool
    share: float

    @property
    def reach(self) -> int:
        return sum(weights.shape[-1] // 2 for weights, _ in self.layers)

    def __call__(self, lanes: Tensor) -> Tensor:
        channels = [lanes]
        for depth, (weights, biases) in enumerate(self.layers, 1):
            channels = [
                reduce(Tensor.add_, map(convolve, channels, kernels, [bias / len(channels)] * len(channels)))
                for kernels, bias in zip(weights, biases.tolist(), strict=True)
            ]
            if depth < len(self.layers) or not self.linear_end:
                channels = [functional.leaky_relu_(channel, self.slope) for channel in channels]
        centre = [slice(self.reach, -self.reach or None) if n > 1 else slice(None) for n in lanes.shape[2:]]
        return channels[0].lerp_(lanes[(..., *centre)], 1 - self.share)


class RandomNets(Intensity):
    synthesis = True
    layers: int = Field(4, ge=1, le=6, description="Convolutions in a network.")
    hidden: int = Field(2, ge=1, le=8, description="Channels between them.")
    widths: KernelWidths = Field((1, 3), description="In voxels; one is picked for each layer's kernel.")

    def draw_layers(
        self, rng: np.random.Generator, ndim: int, bias_sd: float
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        channels = [1, *[self.hidden] * (self.layers - 1), 1]
        return [
            (
                rng.standard_normal((made, taken, *[pick(rng, self.widths)] * ndim)),
                rng.normal(0, bias_sd, made),
            )
            for taken, made in pairwise(channels)
        ]


class Gin(RandomNets):
    """Blends the image with its response to a random network, and restores its L2 norm."""

    name = "gin"

    def draw(self, rng: np.random.Generator, ndim: int) -> Net:
        return Net(self.draw_layers(rng, ndim, bias_sd=1), slope=0.01, linear_end=True, share=rng.random())

    def apply(self, image: Tensor, labels: Tensor | None, drawn: Net, context: Context) -> Tensor:
        blended = Foreground.of(image).standardise_(filter_in_lanes(image, drawn.reach, drawn), image)
        return blended.mul_(vector_norm(image) / vector_norm(blended).clamp(min=TINY))


class Srcsm(RandomNets):
    """Gives each label and the background a random network of its own, joined by smoothed masks.

    A model trained with it matches the histogram of each new scan to that of its training scans.
    """

    name = "srcsm"
    any_scale = True
    shift: float = Field(0.2, ge=0, le=1, description="Largest shift of the image, which spans about ±1.")
    scale: float = Field(0.4, ge=0, le=0.9, description="Largest change of its scale.")

    def draw(self, rng: np.random.Generator, ndim: int) -> tuple[float, float, int]:
        return rng.uniform(-self.shift, self.shift), 1 + rng.uniform(-self.scale, self.scale), new_seed(rng)

    def draw_net(self, rng: np.random.Generator, ndim: int) -> Net:
        return Net(self.draw_layers(rng, ndim, bias_sd=0), slope=0.1, linear_end=False, share=rng.random())

    def apply(
        self, image: Tensor, labels: Tensor | None, drawn: tuple[float, float, int], context: Context
    ) -> Tensor:
        shift, scale, seed = drawn
        foreground, regions = Foreground.of(image), LabelMap(labels, image, context)
        scaled = _between_percentiles(image, foreground).add_(shift).mul_(scale).clamp_(min=-1)
        rng = np.random.default_rng(seed)
        nets = [self.draw_net(rng, image.ndim) for _ in range(regions.count)]
        blocks = cache(partial(_sample_blocks, scaled))
        result = new_volume(image.shape, image, zeros=True)
        for label, net, box in zip(regions.values, nets, regions.boxes(), strict=True):
            if box:
                near = _widen(box, MASK_RADIUS + net.reach, image.shape)
                response = filter_in_lanes(scaled[near], net.reach, net)
                # Each net's output gets the input's L2 norm, a common factor of which normalising removes.
                whole = response if response.shape == image.shape else net(blocks(net.reach))
                gain = whole.numel() ** 0.5 / vector_norm(whole).clamp(min=TINY)
                mask = torch.eq(regions.labels[near], label, out=torch.empty_like(response))
                result[near].addcmul_(response.mul_(gain), blur_(mask, [1] * image.ndim, MASK_RADIUS))
        return foreground.standardise_(result, image)


def _between_percentiles(image: Tensor, foreground: Foreground) -> Tensor:
    """The image with its 5th and 95th percentiles at ±1, once the background is its darkest value."""
    darkest, brightest = foreground.tissue_range()
    ordered = torch.lerp(darkest, foreground.values, foreground.mask(foreground.values)).sort().values
    low, high = ordered[int(0.05 * len(ordered))], ordered[int(0.95 * len(ordered))]
    span = (high.where(high > low, brightest) - low).clamp(min=1e-30)
    # The cap keeps a stray voxel from deciding the norms.
    capped = image.clamp(max=3 * brightest - 2 * darkest)
    return torch.lerp(darkest, capped, foreground.mask(image)).sub_(low).mul_(2 / span).sub_(1)


def _widen(box: Box, margin: int, shape: tuple[int, ...]) -> Box:
    """The box with a margin, in sizes that recur, since a convolution is set up anew for every size."""
    sides = []
    for side, length in zip(box, shape, strict=True):
        size = min(length, -(-(side.stop - side.start + 2 * margin) // LANES) * LANES)
        start = min(max(0, side.start - margin), length - size)
        sides.append(slice(start, start + size))
    return tuple(sides)


def _sample_blocks(image: Tensor, reach: int) -> Tensor:
    """The surroundings of a fixed sample of voxels as lanes, on which a net's norm can be estimated."""
    shape = [1] * (3 - image.ndim) + list(image.shape)
    # Evenly spaced in storage order, which leaves the share of tissue less to chance.
    places = (np.arange(NORM_BLOCKS) + np.random.default_rng(0).random(NORM_BLOCKS)) / NORM_BLOCKS
    centres = np.unravel_index((places * image.numel()).astype(int), shape)
    steps = np.meshgrid(
        *(np.arange(-reach, reach + 1) if n > 1 else [0] for n in shape), indexing="ij", sparse=True
    )
    positions = np.zeros(1, int)
    for step, centre, length in zip(steps, centres, shape, strict=True):
        positions = positions * length + np.clip(step[..., None] + centre, 0, length - 1)
    return image.take(send(positions, image, torch.int64)).movedim(-1, 0)[None]
