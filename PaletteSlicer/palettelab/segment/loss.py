"""Dice and cross-entropy, for labels or regions."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from palettelab.segment.plan import Plan

SMOOTH = 1e-5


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
        logits, (truth, known) = logits.float().flatten(2), self._truth(classes)
        found = logits > 0 if self.plan.regions else logits == logits.amax(1, keepdim=True)
        found = found * (1.0 if known is None else known)
        return torch.stack([2 * (found * truth).sum((0, 2)), (found + truth).sum((0, 2))])[:, self.foreground]

    def _truth(self, classes: Tensor) -> tuple[Tensor, Tensor | None]:
        flat = classes.flatten(2).long()
        truth = self.members.expand(len(flat), -1, -1).gather(2, flat.expand(-1, len(self.members), -1))
        return truth, None if self.plan.ignore is None else flat.le(len(self.plan.labels)).float()

    def _at_one_scale(self, logits: Tensor, classes: Tensor) -> Tensor:
        logits, (truth, known) = logits.float().flatten(2).contiguous(), self._truth(classes)
        if self.plan.regions:
            probabilities = logits.sigmoid()
            surprise = functional.binary_cross_entropy_with_logits(logits, truth, known, reduction="sum")
            surprise = surprise / self.plan.outputs
        else:
            log_probabilities = logits.log_softmax(1)
            probabilities, surprise = log_probabilities.exp(), -(log_probabilities * truth).sum()
        cross_entropy = surprise / (classes.numel() if known is None else known.sum().clamp(min=1))
        if self.plan.loss == "ce":
            return cross_entropy
        if known is not None:
            probabilities = probabilities * known
        overlap = (probabilities * truth).sum((0, 2))
        dice = (2 * overlap + SMOOTH) / (probabilities.sum((0, 2)) + truth.sum((0, 2)) + SMOOTH)
        return (0 if self.plan.loss == "dice" else cross_entropy) + 1 - dice[self.foreground].mean()
