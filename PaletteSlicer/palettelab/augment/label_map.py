"""A label map, indexed so that work per label costs about the same for two labels as for hundreds."""

import numpy as np
import torch
from torch import Tensor

from palettelab.augment.transform import Context
from palettelab.files import UserError
from palettelab.metrics.labelmaps import LARGEST_LABEL
from palettelab.tensors.primitives import look_up, send, slabs, sum_by
from palettelab.tensors.runs import label_runs

MOST_LABELS = 4096


def label_count(labels: Tensor, context: Context) -> int:
    """One more than the largest label."""
    if context.label_count:
        return context.label_count
    low, high = float(labels.amin()), float(labels.amax())
    if not 0 <= low <= high <= LARGEST_LABEL:
        raise UserError(f"Labels must run from 0 to {LARGEST_LABEL}, not from {low:g} to {high:g}.")
    return int(high) + 1


class LabelMap:
    """Numbers the labels as `count` classes, from the background's 0. A class may have no voxels."""

    def __init__(self, labels: Tensor | None, like: Tensor, context: Context) -> None:
        self.labels = torch.zeros_like(like, dtype=torch.uint8) if labels is None else labels
        ids, starts, lengths = label_runs(self.labels.view(-1))
        sizes = sum_by(ids, lengths, label_count(ids, context))
        self.values = torch.arange(len(sizes), device=like.device)
        if not context.label_count:
            self.values = self.values[(sizes > 0) | (self.values == 0)]
        self.count, self.sizes = len(self.values), sizes[self.values]
        if self.count > MOST_LABELS:
            raise UserError(f"This recipe takes up to {MOST_LABELS:,} different labels, not {self.count:,}.")
        self._class_of = torch.zeros_like(sizes).index_put_(
            (self.values,), torch.arange(self.count, device=like.device)
        )
        # A voxel's rank counts the voxels before it, once all are sorted by label.
        self._ends = lengths.cumsum(0)
        self._rank_to_position = starts + lengths - self._ends

    def classes(self, labels: Tensor) -> Tensor:
        """The classes of some of the map's voxels, as a new tensor."""
        return look_up(self._class_of, labels)

    def class_map(self) -> Tensor:
        """Every voxel's class, in two bytes."""
        classes = torch.empty_like(self.labels, dtype=torch.int16)
        for part in slabs(classes):
            classes[part] = self.classes(self.labels[part])
        return classes

    def classes_at(self, positions: Tensor) -> Tensor:
        return self.classes(look_up(self.labels.view(-1), positions))

    def members(self, places: np.ndarray) -> Tensor:
        """Flat positions [class, n] of each class's own voxels, at `places` from 0 to 1 among them."""
        before = self.sizes.cumsum(0) - self.sizes
        ranks = (send(places, before, torch.float64) * self.sizes[:, None]).long().add_(before[:, None])
        ranks.clamp_(max=self.labels.numel() - 1)
        return ranks + look_up(self._rank_to_position, torch.searchsorted(self._ends, ranks, right=True))

    def sample(self, total: int, fewest: int) -> Tensor:
        """Flat positions [class, n] of about `total` voxels, each class's spread evenly over its own."""
        count = max(fewest, total // self.count)
        return self.members((np.arange(count) + np.random.default_rng(0).random(count)) / count)
