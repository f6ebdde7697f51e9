"""Sliding-window prediction that never holds more of a scan's probabilities than one window's depth."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from palettelab.augment.resample import cut_patch
from palettelab.segment.model import Model
from palettelab.tensors.primitives import slabs

OVERLAP = 0.5
WINDOW_SIGMA = 1 / 8  # of the patch
BATCH_VOXELS, GPU_BATCH_VOXELS = 200_000, 2**22
HALF_PRECISION_FROM = 2**27  # probabilities held at once


class _Span(NamedTuple):
    """A window along one axis: where it starts, the part inside the scan, and that part's weights."""

    corner: int
    inside: slice
    weights: Tensor


def sliding_window(
    model: Model,
    image: Tensor,
    across: int | None,
    patch: Sequence[int],
    advance: Callable[[float], None] = lambda share: None,
    overlap: float = OVERLAP,
) -> Iterator[Tensor]:
    """The probabilities of image [C, X, Y, Z], in consecutive blocks [x, outputs, Y, Z].

    They are the Gaussian-weighted mean of overlapping windows. A 2-D network sees slices `across` an axis.
    `advance` is told each window's share of the work.
    """
    plan, shape = model.card.plan, image.shape[1:]
    axes = [_spans(length, side, overlap, image.device) for length, side in zip(shape, patch, strict=True)]
    edges = sorted({edge for span in axes[0] for edge in (span.inside.start, span.inside.stop)})
    large = plan.outputs * min(patch[0], shape[0]) * shape[1] * shape[2] >= HALF_PRECISION_FROM
    ahead, blocks = deque(pairwise(edges)), deque[tuple[int, int, Tensor]]()
    windows = list(product(*axes))
    for (first, second, third), features in _windows(model, image, windows, across, patch):
        advance(1 / len(windows))
        while blocks and blocks[0][1] <= first.inside.start:
            yield blocks.popleft()[2]
        while ahead and ahead[0][0] < first.inside.stop:
            start, stop = ahead.popleft()
            size, kind = (stop - start, plan.outputs, *shape[1:]), torch.half if large else torch.float
            blocks.append((start, stop, image.new_zeros(size, dtype=kind)))
        within = (slice(s.inside.start - s.corner, s.inside.stop - s.corner) for s in (first, second, third))
        features = features[(slice(None), *within)]
        weights = first.weights[:, None, None] * second.weights[:, None] * third.weights
        for start, _, block in blocks:
            sums, offset = block[:, :, second.inside, third.inside], start - first.inside.start
            for part in slabs(sums):  # with many labels, a window's outputs are far larger than the cache
                rows = slice(part.start + offset, part.stop + offset)
                logits = model.head(features[:, rows])
                probabilities = logits.sigmoid_() if plan.regions else logits.softmax(0)
                sums[part].addcmul_(probabilities.transpose(0, 1), weights[rows, None])
    while blocks:
        yield blocks.popleft()[2]


def _windows(
    model: Model, image: Tensor, windows: list[tuple[_Span, ...]], across: int | None, patch: Sequence[int]
) -> Iterator[tuple[tuple[_Span, ...], Tensor]]:
    plan = model.card.plan
    batch = max(1, (BATCH_VOXELS if image.is_cpu else GPU_BATCH_VOXELS) // math.prod(patch))
    for group in (windows[first : first + batch] for first in range(0, len(windows), batch)):
        corners = ([span.corner for span in window] for window in group)
        images = torch.stack(
            [cut_patch(image, at, patch, None, image.device, fill=plan.fill) for at in corners]
        )
        features = model.features(images if across is None else images.squeeze(across + 2))
        yield from zip(group, features if across is None else features.unsqueeze(across + 2), strict=True)


def _spans(length: int, side: int, overlap: float, device: torch.device) -> list[_Span]:
    """The weights at each position sum to one, so those of whole windows, their products, do too."""
    if length <= side or side == 1:
        corners = range(length) if side == 1 else [-((side - length) // 2)]
        parts = [slice(max(0, corner), min(length, corner + side)) for corner in corners]
        ones = torch.ones(min(length, side), device=device)
        return [_Span(corner, part, ones) for corner, part in zip(corners, parts, strict=True)]
    count = math.ceil((length - side) / (side * (1 - overlap))) + 1
    parts = [
        slice(at, at + side) for at in np.rint(np.linspace(0, length - side, count)).astype(int).tolist()
    ]
    bell = torch.exp(-0.5 * ((torch.arange(side) - (side - 1) / 2) / (WINDOW_SIGMA * side)) ** 2)
    total = torch.zeros(length)
    for part in parts:
        total[part] += bell
    return [_Span(part.start, part, (bell / total[part]).to(device)) for part in parts]
