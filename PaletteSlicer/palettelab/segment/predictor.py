"""Fuses the planes of one model, or of several, into a segmentation on the scan's own grid."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from palettelab.data.targets import Regions, nesting, region_values
from palettelab.data.volume import Volume
from palettelab.files.progress import Progress, silent
from palettelab.segment.limits import require_memory
from palettelab.segment.model import Model
from palettelab.segment.windows import sliding_window
from palettelab.tensors.device import reuse_freed_memory
from palettelab.tensors.primitives import send, sum_by
from palettelab.tensors.separable import resizing

SLAB_VALUES = 2**22
Output = int | str  # a label, or a region's name


@dataclass(frozen=True)
class Prediction:
    """`uncertainty` is one minus the Dice that the probabilities expect, for each output that was found.

    `doubt` is each voxel's chance of being wrong by those probabilities, in whole percent.
    """

    labels: Volume
    voxels: dict[Output, int]
    uncertainty: dict[Output, float]
    probabilities: dict[Output, np.ndarray]
    doubt: np.ndarray | None = None

    @property
    def case_uncertainty(self) -> float:
        """A case in which nothing was found is as doubtful as any."""
        return float(np.mean(list(self.uncertainty.values()) or 1))


@torch.inference_mode()
def segment(
    models: Sequence[Model],
    channels: Sequence[Volume],
    probabilities: bool = False,
    within: Volume | None = None,
    *,
    doubt: bool = False,
    progress: Progress = silent,
) -> Prediction:
    """Models of an ensemble weigh the same. They may differ in spacing, network and the labels they know.

    What is labelled in `within` replaces the outermost region.
    """
    reuse_freed_memory()
    regions, device = models[0].card.plan.regions, models[0].device
    values = region_values(regions) or sorted({0}.union(*(model.card.plan.labels for model in models)))
    outputs: list[Output] = [*(regions or values)]
    ras = channels[0].in_ras().array.shape
    maps = sum(name != 0 for name in outputs) * probabilities
    # Only whole volumes count: the network sees one patch at a time, and its outputs are fused in slabs.
    per_voxel = 1 + doubt + 2 * maps + sum(channel.array.itemsize for channel in channels)
    require_memory(per_voxel * math.prod(ras), channels[0].name, maps)
    prepared = [model.prepare(channels) for model in models]
    box = prepared[0].box
    shape = [side.stop - side.start for side in box]
    done, planes = 0.0, sum(len(model.card.plan.views) for model in models)

    def advance(share: float) -> None:
        nonlocal done
        done += share / planes
        progress("Segmenting", min(done, 1))

    views = [
        _View(
            sliding_window(model, one.image, axis, patch, advance),
            one.image,
            shape,
            model,
            outputs,
            share / len(models),
        )
        for model, one in zip(models, prepared, strict=True)
        for axis, patch, share in model.card.plan.views
    ]
    labels = np.zeros(ras, np.min_scalar_type(max(values)))
    kept = {name: np.zeros(ras, np.float16) for name in outputs if probabilities and name != 0}
    doubts = np.zeros(ras, np.uint8) if doubt else None
    found, confidence = torch.zeros((2, len(outputs)), dtype=torch.float64, device=device)
    thickness = max(1, SLAB_VALUES // (len(outputs) * shape[1] * shape[2]))
    for rows in (slice(start, start + thickness) for start in range(0, shape[0], thickness)):
        coarse = [view.rows(rows) for view in views]
        # An output that is this unlikely in every view cannot be chosen, and so need not be enlarged.
        least = -1 if probabilities or regions else 0.99 / len(outputs)
        likely = (torch.stack([part.amax((0, 2, 3)) for part in coarse]).amax(0) > least).nonzero()[:, 0]
        fused = sum(view.enlarged(part[:, likely]) for view, part in zip(views, coarse, strict=True))
        assert isinstance(fused, Tensor)
        mask = None if within is None else send(within.in_ras().array[box][rows] > 0, fused, torch.bool)
        chosen, counts, sums = _choose_regions(fused, regions, mask) if regions else _choose_labels(fused)
        found[likely] += counts
        confidence[likely] += sums
        table = np.array([0, *(values[index] for index in likely.tolist())], labels.dtype)
        table.take(chosen.cpu().numpy(), out=labels[box][rows], mode="clip")
        if doubts is not None:
            doubts[box][rows] = _doubt(fused, bool(regions))
        for name in kept:
            kept[name][box][rows] = fused[:, outputs.index(name)].half().cpu().numpy()

    expected = 2 * confidence / (found + sum(view.mass for view in views))
    named = [row for row in zip(outputs, found.tolist(), expected.tolist(), strict=True) if row[0] != 0]
    voxels = {name: round(count) for name, count, _ in named}
    for name, members in regions.items():  # a region also holds the voxels that only an inner one claimed
        voxels[name] = sum(int(np.count_nonzero(labels == value)) for value in {*members} & {*values})
    return Prediction(
        channels[0].with_ras_array(labels),
        voxels,
        {name: max(0.0, 1 - dice) for name, count, dice in named if count},
        {name: channels[0].with_ras_array(array).array for name, array in kept.items()},
        None if doubts is None else channels[0].with_ras_array(doubts).array,
    )


def segment_within(
    outer: Sequence[Model], models: Sequence[Model], channels: Sequence[Volume], probabilities: bool = False
) -> Prediction:
    """With the outermost region, and its probabilities, from the `outer` models if there are any."""
    if not outer:
        return segment(models, channels, probabilities)
    mask = segment(outer, channels, probabilities)
    inner = segment(models, channels, probabilities, mask.labels)
    [region, *_] = models[0].card.plan.regions
    uncertainty = {name: value for name, value in inner.uncertainty.items() if name != region}
    return replace(
        inner,
        uncertainty=mask.uncertainty | uncertainty,
        probabilities=inner.probabilities | mask.probabilities,
    )


class _View:
    """One model's probabilities in one plane, read at the scan's own rows from first to last."""

    def __init__(
        self,
        blocks: Iterator[Tensor],
        image: Tensor,
        shape: Sequence[int],
        model: Model,
        outputs: list[Output],
        share: float,
    ) -> None:
        plan = model.card.plan
        self._source = (row for block in blocks for row in block)
        self._held, self._read = deque[Tensor](), 0
        self._taps, self._shape, self._share = resizing(shape[0], image.shape[1]), tuple(shape[1:]), share
        self._scale = share * math.prod(shape[1:]) / math.prod(image.shape[2:])
        self._places = [outputs.index(name) for name in plan.regions or (0, *plan.labels)]
        self.mass = torch.zeros(len(outputs), dtype=torch.float64, device=image.device)

    def rows(self, rows: slice) -> Tensor:
        """[rows, outputs, Y, Z], still at the model's spacing within each row."""
        sources, weights = self._taps.sources[rows], self._taps.weights[rows]
        while self._read <= sources.max():
            self._held.append(next(self._source))
            self._read += 1
        while self._read - len(self._held) < sources.min():
            self._held.popleft()
        below, above = ([self._held[at - self._read] for at in side] for side in sources.T)
        values = torch.stack(below).float()
        if weights[:, 1].any():
            values.lerp_(torch.stack(above).float(), send(weights[:, 1], values)[:, None, None, None])
        if len(self._places) < len(self.mass):
            known, values = values, values.new_zeros((len(values), len(self.mass), *values.shape[2:]))
            values[:, self._places] = known
        self.mass += self._scale * values.sum((0, 2, 3))
        return values

    def enlarged(self, values: Tensor) -> Tensor:
        """Its share of the fusion."""
        values = values.mul_(self._share)
        same = values.shape[2:] == self._shape
        return values if same else functional.interpolate(values, self._shape, mode="bilinear")


def _doubt(fused: Tensor, are_regions: bool) -> np.ndarray:
    """Regions are decided one by one, so the closest call among them counts."""
    sure = (fused - 0.5).abs_().amin(1).add_(0.5) if are_regions else fused.amax(1)
    return sure.neg_().add_(1).clamp_(min=0).mul_(100).round_().byte().cpu().numpy()


def _choose_labels(fused: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each voxel's likeliest output, counted from 1; each output's voxels; and their summed probability."""
    best = fused[:, 0].clone()
    chosen = torch.ones_like(best, dtype=torch.int64)
    for index in range(1, fused.shape[1]):
        chosen.masked_fill_(fused[:, index] > best, index + 1)
        torch.maximum(best, fused[:, index], out=best)
    flat, size = chosen.view(-1), fused.shape[1] + 1
    return chosen, flat.bincount(minlength=size)[1:], sum_by(flat, best.view(-1).double(), size)[1:]


def _choose_regions(fused: Tensor, regions: Regions, mask: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """The same for regions, with 0 for none. From the outside in, a voxel goes to the likeliest region that
    claims it, itself or through an inner one. A region that its inner ones fill keeps no voxel."""
    above, tree = fused > 0.5, nesting(regions)
    claims = above.clone()
    for index in reversed(range(len(regions))):
        claims[:, index] |= claims[:, tree[index + 1][0]].any(1)
    if mask is not None:
        claims[:, 0] = mask
    chosen = torch.zeros_like(fused[:, 0], dtype=torch.int64)
    for outer, (inner, filled) in enumerate(tree):
        here, best = chosen == outer, torch.full_like(fused[:, 0], -1)
        for index in inner:
            wins = here & (fused[:, index] > best) & (claims[:, index] | filled)
            chosen.masked_fill_(wins, index + 1)
            best = fused[:, index].where(wins, best)
    return chosen, above.sum((0, 2, 3)), (fused * above).sum((0, 2, 3))
