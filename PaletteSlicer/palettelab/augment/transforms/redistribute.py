"""AugLab's redistribution of intensities around each label's own."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from palettelab.augment.label_map import LabelMap, coordinates
from palettelab.augment.transform import Context, Intensity, Ordered, Probability, SizeRange, new_seed
from palettelab.tensors.curves import follow, restore_, segments, unit_range
from palettelab.tensors.primitives import new_volume, send, slabs, sum_by

KNOTS = 1024
NARROWEST = 0.01
SAMPLES, FEWEST_SAMPLES, PROBES = 16_384, 64, 16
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
    starts = regions.sample(SAMPLES, FEWEST_SAMPLES)
    inside = image.take(starts)
    owners = (
        torch.arange(regions.count, device=image.device)[1:, None].expand(-1, starts.shape[1]).reshape(-1)
    )
    starts, rng = starts[1:].view(-1), np.random.default_rng(0)
    reach = np.minimum(depth, np.array(image.shape) - 1)
    steps = rng.integers(-reach, reach, (len(starts), image.ndim), endpoint=True)
    strides, last = np.array(image.stride()), image.numel() - 1
    ends = (starts + send(steps @ strides, starts)).clamp_(0, last)
    landed = regions.classes_at(ends)
    crossed = landed != owners
    for along, step, length in zip(
        coordinates(starts, image.shape), send(steps.T, starts), image.shape, strict=True
    ):
        crossed &= (along + step >= 0) & (along + step < length)

    voxels, rings = torch.cat([ends, starts]), torch.cat([owners, torch.zeros_like(owners)])
    probes = (
        rng.integers(-reach, reach, (len(starts) // 64 + 1, 1, PROBES, image.ndim), endpoint=True) @ strides
    )
    probes = send(probes, starts).expand(-1, 128, -1).reshape(-1, PROBES)[: len(voxels)]
    near = regions.labels.take((probes + voxels[:, None]).clamp_(0, last))
    neighbours = 1 + (near == regions.values[rings, None].to(near.dtype)).sum(1)
    weights = (
        torch.cat([crossed, crossed & (landed == 0)]) * regions.sizes[owners].repeat(2).double() / neighbours
    )
    values = image.take(voxels).double()
    total, first, second = (sum_by(rings, weights * values**power, regions.count) for power in range(3))
    mean, sd = inside.mean(1), inside.std(1, correction=0)
    ring_mean, ring_sd = first / total, (second / total - (first / total) ** 2).clamp(min=0).sqrt()
    return torch.stack(
        [mean, sd, ring_mean.float().where(total > 0, mean), ring_sd.float().where(total > 0, sd)]
    )
