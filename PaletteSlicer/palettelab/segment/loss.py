"""Dice and cross-entropy, for labels or regions."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from palettelab.segment.plan import Plan

SMOOTH = 1e-5
MANY_OUTPUTS = 16  # enough to fill a vector, so they can stay last in memory, as the network gives them
# The probabilities, the summed cross-entropy, and each output's overlap and true size.
Sums = tuple[Tensor, Tensor, Tensor, Tensor]


def membership(plan: Plan) -> np.ndarray:
    """[classes, outputs]: 1 where a class belongs to an output. The ignored class belongs to none."""
    values = np.array([0, *plan.labels, -1])
    groups = plan.regions.values() or values[:-1]
    return np.column_stack([np.isin(values, group) for group in groups]).astype(np.float32)


class Loss:
    """Cross-entropy, one minus the soft Dice of each foreground output pooled over the batch, or their sum.

    Logits are [B, outputs, *space], and classes are indices as [B, 1, *space].
    """

    def __init__(self, plan: Plan, device: torch.device) -> None:
        self.plan, self.members = plan, torch.from_numpy(membership(plan).T.copy()).to(device)
        self.foreground = plan.foreground

    def __call__(self, scales: Sequence[Tensor], classes: Tensor) -> Tensor:
        """Each coarser scale weighs half as much as the one before."""
        losses, weights = [], 0.5 ** np.arange(len(scales))
        for logits, weight in zip(scales, weights / weights.sum(), strict=True):
            steps = (full // own for full, own in zip(classes.shape, logits.shape, strict=True))
            picks = [slice(step // 2, None, step) for step in list(steps)[2:]]
            losses.append(weight * self._at_one_scale(logits, classes[(slice(None), slice(None), *picks)]))
        return torch.stack(losses).sum()

    def counts(self, logits: Tensor, classes: Tensor) -> Tensor:
        """[2, outputs]: the numerator and denominator of the foreground outputs' hard Dice."""
        logits, truth = logits.float().flatten(2), self._truth(classes)
        found = logits > 0 if self.plan.regions else logits == logits.amax(1, keepdim=True)
        found = found * (1.0 if (known := self._known(classes)) is None else known)
        return torch.stack([2 * (found * truth).sum((0, 2)), (found + truth).sum((0, 2))])[:, self.foreground]

    def _truth(self, classes: Tensor) -> Tensor:
        flat = classes.flatten(2).long()
        return self.members.expand(len(flat), -1, -1).gather(2, flat.expand(-1, len(self.members), -1))

    def _known(self, classes: Tensor) -> Tensor | None:
        return None if self.plan.ignore is None else classes.flatten(2).le(len(self.plan.labels)).float()

    def _at_one_scale(self, logits: Tensor, classes: Tensor) -> Tensor:
        logits, known = logits.flatten(2), self._known(classes)
        compare = self._of_regions if self.plan.regions else self._of_labels
        probabilities, surprise, overlap, sizes = compare(logits, classes, known)
        cross_entropy = surprise / (classes.numel() if known is None else known.sum().clamp(min=1))
        if self.plan.loss == "ce":
            return cross_entropy
        found = (probabilities if known is None else probabilities * known).sum((0, 2))
        dice = (2 * overlap + SMOOTH) / (found + sizes + SMOOTH)
        return (0 if self.plan.loss == "dice" else cross_entropy) + 1 - dice[self.foreground].mean()

    def _of_regions(self, logits: Tensor, classes: Tensor, known: Tensor | None) -> Sums:
        logits = logits.contiguous().float()
        truth, probabilities = self._truth(classes), logits.sigmoid()
        surprise = functional.binary_cross_entropy_with_logits(logits, truth, known, reduction="sum")
        overlap = (probabilities * truth).sum((0, 2))
        return probabilities, surprise / self.plan.outputs, overlap, truth.sum((0, 2))

    def _of_labels(self, logits: Tensor, classes: Tensor, known: Tensor | None) -> Sums:
        """Only each voxel's own class is looked up: with many labels, a one-hot truth is most of a step."""
        outputs, rows = self.plan.outputs, classes.flatten(0, 2).flatten(1).long()
        axis = 1 if outputs < MANY_OUTPUTS else 2
        log_probabilities = logits.movedim(1, axis).contiguous().log_softmax(axis, torch.float)
        index = rows.reshape(len(logits), -1).unsqueeze(axis).clamp(max=outputs - 1)
        own = log_probabilities.gather(axis, index).view_as(rows)
        # Row by row, which keeps long sums accurate. The last column is the ignored class's.
        zeros = own.new_zeros((len(rows), outputs + 1))
        logs, overlap, sizes = (
            zeros.scatter_add(1, rows, values).sum(0)[:-1]
            for values in (own, own.exp(), torch.ones_like(own))
        )
        return log_probabilities.exp().movedim(axis, 1), -logs.sum(), overlap, sizes
