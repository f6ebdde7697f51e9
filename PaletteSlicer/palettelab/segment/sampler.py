"""Augmented training batches, each a pure function of its key and step."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from palettelab.augment.pipeline import Pipeline
from palettelab.augment.transform import Context
from palettelab.segment.cases import Case, StoredCases
from palettelab.segment.plan import Plan

Place = tuple[Case, int | None, tuple[int, ...], list[int]]  # with the axis across a slice, patch and corner


class Sampler:
    """Unless the sampling is `uniform`, every other sample is placed on a foreground class.

    The rest fall anywhere or, if it is `balanced`, on slices without labels.
    """

    def __init__(
        self,
        cases: StoredCases | Sequence[Case],
        plan: Plan,
        pipeline: Pipeline,
        key: tuple[int, ...],
        device: torch.device,
    ) -> None:
        self.cases, self.plan, self.pipeline, self.key, self.device = cases, plan, pipeline, key, device
        self.views = plan.views
        index = {label: position + 1 for position, label in enumerate(plan.labels)}
        pairs = (
            None if plan.pairs is None else tuple((index[left], index[right]) for left, right in plan.pairs)
        )
        self.context = Context(
            plan.spacing, pairs, len(plan.labels) + 1, plan.fill, ignore=plan.ignored_class
        )

    def batch(self, step: int) -> tuple[Tensor, Tensor]:
        """Images [B, C, *space] and classes [B, 1, *space], in as many dimensions as the network has."""
        images, targets = [], []
        for sample in range(self.plan.batch):
            key = (*self.key, step, sample)
            case, axis, patch, corner = self.place(
                np.random.default_rng(key), step * self.plan.batch + sample
            )
            context = replace(self.context, hu_per_unit=case.hu_per_unit)
            image, classes = self.pipeline.patch(
                case.image, case.classes, corner, patch, key, context, self.device
            )
            assert classes is not None
            images.append(image if axis is None else image.squeeze(axis + 1))
            targets.append(classes if axis is None else classes.squeeze(axis + 1))
        return torch.stack(images), torch.stack(targets)

    def place(self, rng: np.random.Generator, turn: int) -> Place:
        case = self.cases[int(rng.integers(len(self.cases)))]
        axis, patch, _ = self.views[int(rng.integers(len(self.views)))]
        return case, axis, patch, self._corner(case, rng, axis, np.array(patch), turn % 2 == 1)

    def _corner(
        self, case: Case, rng: np.random.Generator, axis: int | None, patch: np.ndarray, on_foreground: bool
    ) -> list[int]:
        shape = np.array(case.image.shape[1:])
        if on_foreground and case.locations and self.plan.sampling != "uniform":
            voxels = case.locations[rng.integers(len(case.locations))]
            # Off centre, so that a structure's place in the patch gives nothing away.
            centre = voxels[rng.integers(len(voxels))] + rng.integers(
                -(patch // 4), patch // 4, endpoint=True
            )
        else:
            centre = rng.integers(shape)
            if axis is not None and self.plan.sampling == "balanced":
                empty = np.ones(shape[axis], bool)
                for voxels in case.locations:
                    empty[voxels[:, axis].min() : voxels[:, axis].max() + 1] = False
                centre[axis] = rng.choice(np.flatnonzero(empty)) if empty.any() else centre[axis]
        spare = shape - patch
        return np.clip(centre - patch // 2, np.minimum(spare, 0), np.maximum(spare, 0)).tolist()
