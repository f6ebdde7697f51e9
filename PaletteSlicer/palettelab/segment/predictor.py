"""Sliding-window prediction, returned on the scan's own grid."""

import math
from itertools import product

import numpy as np
import torch
from torch import Tensor

from palettelab.augment.resample import cut_patch, resize
from palettelab.data.volume import Volume
from palettelab.segment.model import Model
from palettelab.tensors.device import mixed_precision

OVERLAP = 0.5
WINDOW_SIGMA = 1 / 8  # of the patch
BATCH_VOXELS = 200_000


@torch.inference_mode()
def segment(model: Model, volume: Volume) -> Volume:
    image = model.prepare([volume]).image[0]
    classes = _most_likely(sliding_window(model, image), volume.in_ras().array.shape)
    labels = (0, *model.card.plan.labels)
    return volume.with_ras_array(np.array(labels, np.min_scalar_type(max(labels)))[classes.cpu().numpy()])


def sliding_window(model: Model, image: Tensor) -> Tensor:
    """Class probabilities [classes, *space], as a Gaussian-weighted mean of overlapping windows."""
    plan = model.card.plan
    shape = [max(length, side) for length, side in zip(image.shape, plan.patch, strict=True)]
    margins = [(padded - length) // 2 for padded, length in zip(shape, image.shape, strict=True)]
    padded = cut_patch(image[None], [-margin for margin in margins], shape, None, image.device)
    spans, profiles = zip(*map(_axis_windows, shape, plan.patch), strict=True)
    windows = [(slice(None), *window) for window in product(*spans)]
    weight = torch.einsum("i,j,k->ijk", *profiles).to(image.device)

    total, coverage = image.new_zeros((len(plan.labels) + 1, *shape)), torch.zeros_like(padded)
    batch = max(1, BATCH_VOXELS // math.prod(plan.patch))
    for first in range(0, len(windows), batch):
        group = windows[first : first + batch]
        with mixed_precision(image.device):
            logits = model.network(torch.stack([padded[window] for window in group]))
        for window, probabilities in zip(group, logits.float().contiguous().softmax(1), strict=True):
            total[window].addcmul_(probabilities, weight)
            coverage[window].add_(weight)
    inside = (slice(margin, margin + length) for margin, length in zip(margins, image.shape, strict=True))
    return total.div_(coverage)[(slice(None), *inside)]


def _axis_windows(length: int, side: int) -> tuple[list[slice], Tensor]:
    count = math.ceil((length - side) / (side * (1 - OVERLAP))) + 1
    starts = np.rint(np.linspace(0, length - side, count)).astype(int).tolist()
    offsets = (torch.arange(side) - (side - 1) / 2) / (WINDOW_SIGMA * side)
    return [slice(start, start + side) for start in starts], torch.exp(-0.5 * offsets**2)


def _most_likely(probabilities: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The best class at another resolution, enlarging one class at a time to bound the memory."""
    best = resize(probabilities[0], shape)
    classes = torch.zeros_like(best, dtype=torch.int32)
    for index in range(1, len(probabilities)):
        candidate = resize(probabilities[index], shape)
        classes.masked_fill_(candidate > best, index)
        torch.maximum(best, candidate, out=best)
    return classes
