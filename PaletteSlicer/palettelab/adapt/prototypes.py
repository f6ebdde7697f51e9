"""MP-UDA's prototypes: each class's mean feature, the labels that they give, and the loss."""

from collections.abc import Iterable

import torch
from torch import Tensor

from palettelab.adapt.pseudo_labels import Labeller, likeliest, tiled
from palettelab.segment.model import Model
from palettelab.segment.networks import Segmenter
from palettelab.segment.plan import Plan
from palettelab.segment.trainer import Objective
from palettelab.tensors.device import mixed_precision

CONFIDENT = 0.75
MOMENTUM = 0.995
ENTROPY_WEIGHT = 10.0
FAR = 1e4  # the distance to a class that has no prototype


def features_and_logits(network: Segmenter, images: Tensor) -> tuple[Tensor, Tensor]:
    with mixed_precision(images.device):
        features = network.decode(images.to(memory_format=network.layout))[0]
        return features.float(), network.head(features).float()


def rivals(logits: Tensor, plan: Plan) -> Tensor:
    """Log-probabilities [B, contests, classes, voxels], the background first.

    Labels are one contest among all of them. Each region is a contest of its own with what lies outside it.
    """
    flat = logits.flatten(2).contiguous()
    return (torch.stack([torch.zeros_like(flat), flat], 2) if plan.regions else flat[:, None]).log_softmax(2)


def weighted_sums(features: Tensor, logits: Tensor, plan: Plan) -> Tensor:
    """[contests, classes, features + 1]: Σ p·f over each class's voxels, and last Σ p.

    An object's voxels are those where it is confident, and the background's are the rest.
    """
    chances = rivals(logits, plan).exp()
    members = chances >= CONFIDENT
    members[:, :, 0] = ~members[:, :, 1:].any(2)
    weights = chances * members
    sums = torch.einsum("bgkv,bfv->gkf", weights, features.flatten(2))
    return torch.cat([sums, weights.sum((0, 3))[..., None]], -1)


def means(sums: Tensor) -> Tensor:
    """NaN for a class without voxels."""
    return sums[..., :-1] / sums[..., -1:]


def survey(model: Model, images: Iterable[Tensor]) -> Tensor:
    """Prototypes [contests, classes, features]: the mean over the scans of each scan's own."""
    sums, per_scan = list[Tensor](), []

    def logits(patches: Tensor) -> Tensor:
        features, found = features_and_logits(model.network, patches)
        sums.append(weighted_sums(features, found, model.card.plan))
        return found

    for image in images:
        for _ in tiled(Labeller.of(model, logits), image):
            pass
        per_scan.append(means(torch.stack(sums).sum(0)))
        sums.clear()
    return torch.stack(per_scan).nanmean(0)


def nearness(features: Tensor, prototypes: Tensor, plan: Plan) -> Tensor:
    """Logits that favour the prototype at the least squared distance."""
    known = prototypes.nan_to_num()
    offsets = -prototypes.square().sum(-1).nan_to_num(FAR)
    near = 2 * torch.einsum("gkf,bfv->bgkv", known, features.flatten(2)) + offsets[..., None]
    logits = near[:, :, 1] - near[:, :, 0] if plan.regions else near[:, 0]
    return logits.unflatten(2, features.shape[2:])


def nearest_prototype(model: Model, prototypes: Tensor) -> Labeller:
    def logits(patches: Tensor) -> Tensor:
        return nearness(features_and_logits(model.network, patches)[0], prototypes, model.card.plan)

    return Labeller.of(model, logits)


def mean_entropy(logits: Tensor, plan: Plan) -> Tensor:
    logs = rivals(logits, plan)
    return -(logs.exp() * logs).sum(2).mean()


class Entropy(Objective):
    def forward(self, network: Segmenter, images: Tensor, classes: Tensor) -> Tensor:
        return ENTROPY_WEIGHT * mean_entropy(features_and_logits(network, images)[1], self.loss.plan)


class PrototypeLoss(Objective):
    """Soft Dice against the nearest prototype, plus entropy. Each batch first moves the prototypes."""

    prototypes: Tensor

    def __init__(self, plan: Plan, prototypes: Tensor, momentum: float) -> None:
        super().__init__(plan.model_copy(update={"loss": "dice"}), prototypes.device)
        self.momentum = momentum
        self.register_buffer("prototypes", prototypes.clone())

    def forward(self, network: Segmenter, images: Tensor, classes: Tensor) -> Tensor:
        plan = self.loss.plan
        features, logits = features_and_logits(network, images)
        with torch.no_grad():
            if self.momentum < 1:
                old, new = self.prototypes, means(weighted_sums(features, logits, plan))
                old = old.where(~old.isnan(), new)
                self.prototypes.copy_(new.lerp(old, self.momentum).where(~new.isnan(), old))
            classes = likeliest(nearness(features, self.prototypes, plan), plan)
        return self.loss([logits], classes) + ENTROPY_WEIGHT * mean_entropy(logits, plan)
