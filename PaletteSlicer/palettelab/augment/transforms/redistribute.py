"""AugLab's redistribution of intensities around each label's own."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from palettelab.augment.label_map import LabelMap
from palettelab.augment.transform import Context, Intensity, Ordered, Probability, SizeRange, new_seed
from palettelab.tensors.curves import follow, restore_, segments, unit_range
from palettelab.tensors.primitives import (
    coordinates,
    flat_strides,
    look_up,
    new_volume,
    send,
    slabs,
    sum_by,
    worth_visiting,
)

KNOTS = 1024
NARROWEST = 0.01
SAMPLES, FEWEST_SAMPLES = 16_384, 64
PROBES, SHARING_PROBES = 16, 128  # steps that count a voxel's neighbours, and voxels that take the same ones
Depth = Annotated[int, Field(ge=1, le=10)]


@dataclass(frozen=True)
class RedistributeDraw:
    depth: int
    spread: float
    confined: bool
    seed: int


class Redistribute(Intensity):
    """Adds a bump to the tone curve at each label's mean, narrow where the label resembles its surroundings.

    It restores the mean and standard deviation, and does nothing without labels.
    """

    name = "redistribute"
    ring: Annotated[tuple[Depth, Depth], Ordered] = Field(
        (1, 3), description="Depth of the surroundings, in voxels."
    )
    spread: SizeRange = Field((0.1, 0.3), description="Largest random part of a bump's width.")
    confine_p: Probability = Field(0.25, description="Chance that each bump acts inside its label only.")

    def draw(self, rng: np.random.Generator, ndim: int) -> RedistributeDraw:
        depth = int(rng.integers(*self.ring, endpoint=True))
        return RedistributeDraw(
            depth, rng.uniform(*self.spread), rng.random() < self.confine_p, new_seed(rng)
        )

    def apply(
        self, image: Tensor, labels: Tensor | None, drawn: RedistributeDraw, context: Context
    ) -> Tensor:
        if labels is None or (regions := LabelMap(labels, image, context)).count == 1:
            return image
        last = KNOTS - 1
        positions = unit_range(image, last)
        mean, sd, ring_mean, ring_sd = label_and_ring_moments(positions, regions, drawn.depth) / last
        chance, height = send(np.random.default_rng(drawn.seed).random((regions.count, 2)).T, mean)
        width = drawn.spread * chance + 0.4 * (mean - ring_mean).abs() * sd / ring_sd.clamp(min=1e-4)
        width.clamp_(min=NARROWEST)
        distances = (torch.linspace(0, 1, KNOTS, device=image.device) - mean[:, None]) / width[:, None]
        peaks = (2 * height - 1) / width * (regions.sizes > 0)
        bumps = distances.square_().mul_(-0.5).clamp_(min=-50).exp_().mul_(peaks[:, None])

        table, added = segments(bumps if drawn.confined else bumps.sum(0)), new_volume(image.shape, image)
        for part in slabs(image):
            first = regions.classes(labels[part]).mul_(KNOTS) if drawn.confined else None
            follow(table, positions[part], added[part], first)
        low, high = added.aminmax()
        # Classes that a patch lacks are still counted in training, so "no labels" is decided here too.
        gain = (2 * last / (high - low).clamp(min=1e-6)) * (regions.sizes[0] < image.numel())
        return restore_(positions.addcmul_(added.sub_(low), gain), image)


def label_and_ring_moments(image: Tensor, regions: LabelMap, depth: int) -> Tensor:
    """Rows of each class's mean and SD, and those of the voxels outside it but within `depth` on each axis.

    A random step from a random voxel of a label lands on a ring voxel as often as that has neighbours in the
    label, so its weight is one over their number, which a few more steps estimate. The background's ring
    comes from the same steps taken backwards, since few of the background's own would reach a small label.
    """
    starts, flat = regions.sample(SAMPLES, FEWEST_SAMPLES), image.view(-1)
    inside, each, last = look_up(flat, starts), starts.shape[1], len(flat) - 1
    starts = starts[1:].view(-1)
    steps, jumps, probes = (send(part, starts) for part in _walks(len(starts), image.shape, depth))
    owners = torch.arange(1, regions.count, device=image.device).repeat_interleave(each)
    ends = (starts + jumps).clamp_(0, last)
    landed = regions.classes_at(ends)
    crossed = landed != owners
    crossings = worth_visiting(crossed)
    starts, ends, owners, landed, crossed = (
        look_up(part, crossings) for part in (starts, ends, owners, landed, crossed)
    )
    for along, step, length in zip(coordinates(starts, image.shape), steps, image.shape, strict=True):
        reached = along + look_up(step, crossings)
        crossed &= reached == reached.clamp(0, length - 1)

    voxels, rings = torch.cat([ends, starts]), torch.cat([owners, torch.zeros_like(owners)])
    probes = probes.index_select(0, torch.cat([crossings, crossings + len(jumps)]) // SHARING_PROBES)
    near = look_up(regions.labels.view(-1), probes.add_(voxels[:, None]).clamp_(0, last))
    neighbours = 1 + near.eq_(regions.values[rings, None].to(near.dtype)).sum(1)
    weights = (
        torch.cat([crossed, crossed & (landed == 0)]) * regions.sizes[owners].repeat(2).double() / neighbours
    )
    values = look_up(flat, voxels).double()
    total, first, second = (sum_by(rings, weights * values**power, regions.count) for power in range(3))
    mean, sd = inside.mean(1), inside.std(1, correction=0)
    ring_mean, ring_sd = first / total, (second / total - (first / total) ** 2).clamp(min=0).sqrt()
    return torch.stack(
        [mean, sd, ring_mean.float().where(total > 0, mean), ring_sd.float().where(total > 0, sd)]
    )


@lru_cache(maxsize=32)
def _walks(count: int, shape: tuple[int, ...], depth: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fixed random steps [axis, count], the same as flat offsets, and flat probes for both their ends."""
    rng, reach = np.random.default_rng(0), np.minimum(depth, np.array(shape) - 1)
    strides = flat_strides(shape)
    steps = rng.integers(-reach, reach, (count, len(shape)), endpoint=True)
    probes = rng.integers(-reach, reach, (2 * count // SHARING_PROBES + 1, PROBES, len(shape)), endpoint=True)
    return steps.T.copy(), steps @ strides, probes @ strides
