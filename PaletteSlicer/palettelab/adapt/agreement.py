"""Whether a model still finds the same when its patch is mirrored and shifted."""

from collections.abc import Iterable

import torch
from torch import Tensor

from palettelab.adapt.pseudo_labels import one_plane, probabilities_of
from palettelab.augment.recipes import Recipe
from palettelab.augment.transform import Transform
from palettelab.segment.model import Model, ModelCard

SHIFT = 3  # voxels, which no stride divides


def mirrors_of(card: ModelCard) -> tuple[Transform, ...]:
    """The steps of the model's training that mirrored its scans."""
    steps = [step for step in card.augmentation if step.keys() & {"mirror", "flip"}]
    return tuple(step for step in Recipe.model_validate({"steps": steps}).steps if step.p)


def mirrored_axes(card: ModelCard) -> list[int]:
    """The axes of a batch along which the model has learnt to be mirrored, with no label changing sides."""
    [(across, _, _)] = one_plane(card.plan).views
    learnt = {axis for step in mirrors_of(card) for axis in range(3 if step.name == "mirror" else 1)}
    learnt -= set() if card.plan.pairs == () else {0}
    return [at for at, axis in enumerate((a for a in range(3) if a != across), 2) if axis in learnt]


def moved(model: Model, images: Tensor, axes: list[int]) -> Tensor:
    """The probabilities of the patches, as found after mirroring them on `axes` and shifting them."""
    space = list(range(2, images.ndim))
    logits = model.logits(images.flip(axes).roll([SHIFT] * len(space), space))
    return probabilities_of(logits.roll([-SHIFT] * len(space), space).flip(axes), model.card.plan)


@torch.no_grad()
def overlaps(model: Model, batches: Iterable[Tensor]) -> Tensor:
    """[2, outputs]: the numerator and denominator of the soft Dice between the two views."""
    plan, axes, sums = model.card.plan, mirrored_axes(model.card), []
    for images in batches:
        plain, other = probabilities_of(model.logits(images), plan), moved(model, images, axes)
        voxels = [0, *range(2, images.ndim)]
        sums.append(torch.stack([2 * (plain * other).sum(voxels), (plain + other).sum(voxels)]))
    return torch.stack(sums).sum(0)[:, plan.foreground]


def agreement(sums: Tensor) -> float:
    """The mean over the outputs, in which one that is hardly found counts as no agreement."""
    return float((sums[0] / (sums[1] + 1)).mean())
