"""Searches for the tone curves under which a model recognises new scans, and lets them vote."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from palettelab.adapt.agreement import agreement, mirrored_axes, moved, overlaps
from palettelab.adapt.pseudo_labels import Labeller, probabilities_of, some_patches
from palettelab.augment.matching import match_histogram
from palettelab.segment.cases import StoredCases
from palettelab.segment.model import Model
from palettelab.tensors.primitives import send

CURVES = 24
KNOTS = 256
HEATS = ((2, 12), (5, 6))  # further batches to see, and the curves that remain
SURE = 0.02  # a patch in which the vote so far gives no object this chance is shown to no more curves


def with_ranks(image: Tensor) -> Tensor:
    """The channels, and then each voxel's rank within its scan's tissue, from 1 to KNOTS; 0 outside it."""
    return torch.cat([image, torch.stack([match_histogram(channel, [1, KNOTS]) for channel in image])])


@dataclass(frozen=True)
class Tone:
    """The intensity for each rank. Without `levels`, the scan's own, inverted if `sign` is negative."""

    sign: int
    levels: np.ndarray | None = None
    mean: float = 0.0

    def __call__(self, patches: Tensor) -> Tensor:
        images, ranks = patches.chunk(2, 1)
        if self.levels is None:
            centred = images - self.mean
        else:
            centred = send(self.levels, images)[ranks.clamp(min=1).sub_(0.5).int()]
        return torch.where(ranks > 0, self.mean + self.sign * centred, images)


def candidates(mean: float, sd: float) -> list[Tone]:
    """The scan itself, then level, bright-tailed, dark-tailed and zigzag curves. Each is also inverted."""
    ranks, rng = np.linspace(0, 1, KNOTS), np.random.default_rng(0)
    tail = -np.log(1 - 0.98 * ranks)
    shapes = [ranks, tail, -tail[::-1]]
    while 2 * len(shapes) + 2 < CURVES:
        corners = rng.random(rng.integers(3, 6))
        shapes.append(np.interp(ranks, np.linspace(0, 1, len(corners)), corners))
    levels = [None, *(sd * (shape - shape.mean()) / shape.std() for shape in shapes)]
    return [Tone(sign, each, mean) for each in levels for sign in (1, -1)]


def best_tones(model: Model, cases: StoredCases) -> list[tuple[Tone, float]]:
    """The curves under which the model agrees most with itself, with votes by the odds of that."""
    count = sum(batches for batches, _ in HEATS)
    drawn = some_patches(cases, model, count, lambda case: replace(case, image=with_ranks(case.image)))
    patches = [drawn[at][0] for at in np.random.default_rng(0).permutation(count)]
    images, ranks = torch.cat(patches).chunk(2, 1)
    tissue = images[ranks > 0] if model.card.plan.normalisation != "foreground" else images[:0]
    tones = candidates(float(tissue.mean()), float(tissue.std())) if len(tissue) > 1 else candidates(0, 1)
    sums: dict[int, Tensor] = dict.fromkeys(range(len(tones)), images.new_zeros(()))
    for batches, remaining in HEATS:
        seen, patches = patches[:batches], patches[batches:]
        sums = {at: so_far + overlaps(model, map(tones[at], seen)) for at, so_far in sums.items()}
        sums = dict(sorted(sums.items(), key=lambda item: -agreement(item[1]))[:remaining])
    weights = torch.tensor(list(map(agreement, sums.values()))).logit(1e-6).softmax(0)
    return [(tones[at], weight) for at, weight in zip(sums, weights.tolist(), strict=True)]


def vote(model: Model, tones: Sequence[tuple[Tone, float]]) -> Labeller:
    """Labels patches `with_ranks`. Each curve sees them mirrored in another way."""
    plan, axes = model.card.plan, mirrored_axes(model.card)

    def logits(patches: Tensor) -> Tensor:
        mean, counted = probabilities_of(model.logits(tones[0][0](patches)), plan), tones[0][1]
        open_ = torch.arange(len(patches), device=patches.device)
        for turn, (tone, share) in enumerate(tones[1:], 1):
            flips = [axis for bit, axis in enumerate(axes[::-1]) if turn >> bit & 1]
            counted += share
            mean[open_] = mean[open_].lerp(moved(model, tone(patches[open_]), flips), share / counted)
            open_ = open_[mean[open_, plan.foreground].flatten(1).amax(1) > SURE]
            if not len(open_):
                break
        return mean.logit(1e-6) if plan.regions else mean.log()

    return Labeller.of(model, logits)
