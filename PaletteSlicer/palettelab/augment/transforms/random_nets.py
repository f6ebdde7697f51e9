"""GIN and SRCSM: new contrasts from shallow networks with random weights."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import ClassVar

import numpy as np
from pydantic import Field
from torch import Tensor
from torch.linalg import vector_norm

from palettelab.augment.foreground import Foreground
from palettelab.augment.label_map import LabelMap
from palettelab.augment.label_nets import Group, joined_responses
from palettelab.augment.nets import Nets
from palettelab.augment.transform import Context, Intensity, new_seed, pick
from palettelab.augment.transforms.filters import KernelWidths
from palettelab.tensors.convolve import filter_in_lanes
from palettelab.tensors.curves import TINY


class RandomNets(Intensity):
    synthesis = True
    slope: ClassVar[float]
    bias_sd: ClassVar[float]
    linear_end: ClassVar[bool]
    layers: int = Field(4, ge=1, le=6, description="Convolutions in a network.")
    hidden: int = Field(2, ge=1, le=8, description="Channels between them.")
    widths: KernelWidths = Field((1, 3), description="In voxels; one is picked for each layer's kernel.")

    def draw_nets(self, rng: np.random.Generator, ndim: int, count: int) -> Iterator[Group]:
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
        shift, scale, seed = drawn
        foreground, regions = Foreground.of(image), LabelMap(labels, image, context)
        groups = list(self.draw_nets(np.random.default_rng(seed), image.ndim, regions.count))
        scaled = _between_percentiles(image, foreground).add_(shift).mul_(scale).clamp_(min=-1)
        joined = joined_responses(scaled, foreground.mask(image), foreground.positions, regions, groups)
        return foreground.standardise_(joined, image)


def _between_percentiles(image: Tensor, foreground: Foreground) -> Tensor:
    """The image on a dark background, with its 5th and 95th percentiles at ±1."""
    heights = foreground.above_background(image)
    sample = heights.take(foreground.positions)
    low, high = (sample.kthvalue(1 + int(share * len(sample))).values for share in (0.05, 0.95))
    span = (high.where(high > low, heights.amax()) - low).clamp(min=1e-30)
    return heights.sub_(low).mul_(2 / span).sub_(1)
