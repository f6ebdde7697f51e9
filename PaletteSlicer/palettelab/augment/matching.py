"""SRCSM's step at test time: a new scan gets the mean histogram of the training scans."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from palettelab.tensors.curves import follow_, unit_range
from palettelab.tensors.primitives import count_by, send

QUANTILES = 257
BINS = 4096
SAMPLE = 20_000


def mean_quantiles(images: Iterable[Tensor]) -> tuple[float, ...]:
    """Evenly spaced quantiles of the mean CDF of normalised scans' tissue. Each scan weighs the same."""
    pooled = [np.zeros(0)]
    for image in images:
        if len(tissue := np.sort(image[image != 0].cpu().numpy())):
            pooled.append(tissue[np.linspace(0, len(tissue) - 1, SAMPLE).astype(int)])
    values = np.concatenate(pooled)
    return tuple(np.quantile(values, np.linspace(0, 1, QUANTILES)).round(5).tolist()) if len(values) else ()


def match_histogram(image: Tensor, quantiles: Sequence[float]) -> Tensor:
    """A normalised scan whose tissue has these quantiles. The background stays zero."""
    positions, tissue = unit_range(image, BINS), image != 0
    nearest = (positions + 1.5).int().mul_(tissue)
    counts = count_by(nearest, BINS + 2)[1:].cpu().numpy()
    ranks = (counts.cumsum() - counts / 2) / max(1, counts.sum())
    knots = np.interp(ranks, np.linspace(0, 1, len(quantiles)), quantiles)
    return torch.where(tissue, follow_(positions, send(knots, image)), 0)
