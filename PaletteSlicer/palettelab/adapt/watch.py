"""Tells, without labels, whether self-training has collapsed."""

import math

import numpy as np
import torch
from torch import Tensor

from palettelab.adapt.agreement import agreement, overlaps
from palettelab.adapt.prototypes import features_and_logits, means, weighted_sums
from palettelab.adapt.pseudo_labels import likeliest, some_patches
from palettelab.segment.cases import StoredCases
from palettelab.segment.loss import membership
from palettelab.segment.model import Model, Signs

BATCHES = 5
VOLUME_FACTOR = 2.5
FEWEST_VOXELS = 100  # below which an output's volume says little
SEPARATION_SHARE = 0.5
AGREEMENT_DROP = 0.15


class Watch:
    """Compares checkpoints with the source model, and with the pseudo-labels that they set out to learn."""

    def __init__(self, source: Model, taught: StoredCases) -> None:
        self.plan = plan = source.card.plan
        self.names = list(plan.regions) or [source.card.label_names.get(n, f"label {n}") for n in plan.labels]
        drawn = some_patches(taught, source, BATCHES)
        self.patches = [images for images, _ in drawn]
        self.start = self._measure(source, 0)
        self.expected = np.array([self.start.volumes, sum(self._volumes(classes) for _, classes in drawn)])

    def signs(self, model: Model, step: int) -> Signs:
        signs = self._measure(model, step)
        return signs.model_copy(update={"fault": self._fault(signs)})

    def _fault(self, signs: Signs) -> str:
        for name, found, least, most in zip(
            self.names, signs.volumes, self.expected.min(0), self.expected.max(0), strict=True
        ):
            if most >= FEWEST_VOXELS and found <= least / VOLUME_FACTOR and (least or not found):
                return f"the volume of {name} shrank to {found / (least or 1):.0%}"
            if found > VOLUME_FACTOR * max(most, FEWEST_VOXELS):
                return f"the volume of {name} grew {found / max(most, 1):.1f}-fold"
        before = self.start
        if signs.separation < SEPARATION_SHARE * before.separation:
            return f"the prototypes' separation fell from {before.separation:.2f} to {signs.separation:.2f}"
        if signs.agreement < before.agreement - AGREEMENT_DROP:
            return f"agreement under augmentation fell from {before.agreement:.2f} to {signs.agreement:.2f}"
        return ""

    @torch.no_grad()
    def _measure(self, model: Model, step: int) -> Signs:
        volumes, sums, variances = [], [], []
        for images in self.patches:
            features, logits = features_and_logits(model.network, images)
            volumes.append(self._volumes(likeliest(logits, self.plan)))
            sums.append(weighted_sums(features, logits, self.plan))
            variances.append(features.movedim(1, -1).flatten(0, -2)[::7].var(0).sum())
        prototypes = means(torch.stack(sums).sum(0))
        distance = (prototypes[:, 1:] - prototypes[:, :1]).norm(dim=-1).nanmean()
        return Signs(
            step=step,
            volumes=np.sum(volumes, 0).tolist(),
            separation=_rounded(float(distance / torch.stack(variances).mean().sqrt())),
            agreement=_rounded(agreement(overlaps(model, self.patches))),
        )

    def _volumes(self, classes: Tensor) -> np.ndarray:
        members = membership(self.plan).astype(int)[:, self.plan.foreground]
        return classes.flatten().bincount(minlength=len(members)).cpu().numpy() @ members


def _rounded(value: float) -> float:
    return round(value, 4) if math.isfinite(value) else 0.0
