"""Augmented training batches, each a pure function of its key and step."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from palettelab.augment.pipeline import Pipeline
from palettelab.augment.transform import Context
from palettelab.segment.plan import Plan
from palettelab.segment.prepare import Case
from palettelab.tensors.device import fits_on


class Sampler:
    """Every other patch is placed on a foreground class; the rest fall anywhere."""

    def __init__(
        self,
        cases: Sequence[Case],
        plan: Plan,
        pipeline: Pipeline,
        key: tuple[int, ...],
        device: torch.device,
    ) -> None:
        if fits_on(device, sum(case.image.nbytes + case.classes.nbytes for case in cases)):
            cases = [
                replace(case, image=case.image.to(device), classes=case.classes.to(device)) for case in cases
            ]
        self.cases, self.plan, self.pipeline, self.key, self.device = cases, plan, pipeline, key, device
        index = {label: position + 1 for position, label in enumerate(plan.labels)}
        pairs = (
            None if plan.pairs is None else tuple((index[left], index[right]) for left, right in plan.pairs)
        )
        self.context = Context(plan.spacing, pairs, label_count=len(plan.labels) + 1)

    def batch(self, step: int) -> tuple[Tensor, Tensor]:
        images, targets = [], []
        for sample in range(self.plan.batch):
            key = (*self.key, step, sample)
            rng = np.random.default_rng(key)
            case = self.cases[int(rng.integers(len(self.cases)))]
            corner = self._corner(case, rng, on_foreground=sample % 2 == 1)
            context = replace(self.context, hu_per_unit=case.hu_per_unit)
            image, classes = self.pipeline.patch(
                case.image, case.classes, corner, self.plan.patch, key, context, self.device
            )
            assert classes is not None
            images.append(image)
            targets.append(classes)
        return torch.stack(images), torch.stack(targets)

    def _corner(self, case: Case, rng: np.random.Generator, on_foreground: bool) -> list[int]:
        shape, patch = np.array(case.image.shape[1:]), np.array(self.plan.patch)
        if on_foreground and case.locations:
            voxels = case.locations[rng.integers(len(case.locations))]
            # Off centre, so that a structure's place in the patch gives nothing away.
            centre = voxels[rng.integers(len(voxels))] + rng.integers(
                -(patch // 4), patch // 4, endpoint=True
            )
        else:
            centre = rng.integers(shape)
        spare = shape - patch
        return np.clip(centre - patch // 2, np.minimum(spare, 0), np.maximum(spare, 0)).tolist()
