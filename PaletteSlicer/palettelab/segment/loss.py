"""Dice + cross-entropy."""

import torch
from torch import Tensor

SMOOTH = 1e-5


def dice_cross_entropy(logits: Tensor, classes: Tensor) -> Tensor:
    """Cross-entropy plus one minus the soft Dice of each foreground class, pooled over the batch.

    `logits` is [B, classes, *space], and `classes` holds indices as [B, 1, *space].
    """
    log_probabilities = logits.float().flatten(2).contiguous().log_softmax(1)
    probabilities = log_probabilities.exp()
    truth = torch.zeros_like(probabilities).scatter_(1, classes.flatten(2).long(), 1.0)
    cross_entropy = -(log_probabilities * truth).sum() / classes.numel()
    overlap = (probabilities * truth).sum((0, 2))
    dice = (2 * overlap + SMOOTH) / (probabilities.sum((0, 2)) + truth.sum((0, 2)) + SMOOTH)
    return cross_entropy + 1 - dice[1:].mean()
