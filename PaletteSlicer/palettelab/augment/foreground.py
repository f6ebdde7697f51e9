"""What is tissue in an image, and the one normalisation that training, synthesis and prediction share."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from palettelab.tensors.primitives import (
    finite,
    flat_strides,
    from_array,
    look_up,
    new_volume,
    sample_positions,
    send,
    slabs,
    sum_by,
)

DARKEST = 0.01  # of the intensity range; what is darker is background
OUTLIERS = 2  # sampled voxels at each end that do not count towards the range
AIR = -1000.0  # in Hounsfield units
AIR_BIN, AIR_BINS = 16.0, 8  # air's noise is looked for in these bins above it
FLAT_SHARE = 0.6  # a constant background equals its neighbours at least this often; noise and tissue do not


@dataclass(frozen=True)
class Foreground:
    """A rule that tells tissue from background, and a sample of the image that it was fitted on.

    Background is what lies in the darkest hundredth of the range or, where a constant background sits
    inside the range (after masking or z-scoring), exactly that value. In CT it is the air, with its noise,
    and any padding.
    """

    background: Tensor
    is_inside: Tensor
    positions: Tensor
    values: Tensor

    @classmethod
    def of(cls, image: Tensor, ct_air: bool = True) -> "Foreground":
        """Without `ct_air`, a CT gets the rule of any other image, as it did when older models learnt."""
        positions = sample_positions(image)
        values = look_up(image.reshape(-1), positions)
        low, high = robust_range(values, values)
        threshold = low + DARKEST * (high - low)
        if ct_air and not (image.is_cpu and low > AIR + 100):  # on a CPU, asking costs nothing
            threshold = _above_air(values, low, high, threshold)
        constant, is_constant = _constant_border(image)
        inside = is_constant & (constant > threshold)
        return cls(constant.where(inside, threshold), inside, positions, values)

    def mask(self, values: Tensor) -> Tensor:
        """1 for tissue and 0 for background, in the type of `values`."""
        if values.is_cpu:  # where asking which rule holds costs nothing, and saves a pass
            return (torch.ne if self.is_inside else torch.gt)(
                values, self.background, out=torch.empty_like(values)
            )
        return torch.where(self.is_inside, values != self.background, values > self.background).to(
            values.dtype
        )

    def tissue_range(self) -> tuple[Tensor, Tensor]:
        """The lowest and highest tissue intensity, ignoring stray voxels. Equal if there is no spread."""
        outside = self.mask(self.values) == 0
        low, high = robust_range(
            self.values.masked_fill(outside, torch.inf), self.values.masked_fill(outside, -torch.inf)
        )
        spread = high >= low
        return low.where(spread, self.background), high.where(spread, self.background)

    def without_strays(self, image: Tensor) -> Tensor:
        """A copy in which no voxel is so far beyond the tissue's range that it decides a sum of squares."""
        low, high = self.tissue_range()
        margin = (2 * (high - low)).masked_fill(high == low, torch.inf)
        return torch.clamp(image, low - margin, high + margin, out=new_volume(image.shape, image))

    def above_background(self, image: Tensor) -> Tensor:
        """Each voxel's height above the darkest tissue, where the background is put.

        Normalising leaves the background at the tissue's mean, and this makes it dark again.
        """
        darkest, heights = self.tissue_range()[0], self.without_strays(image)
        for part in slabs(image):
            heights[part].sub_(darkest).clamp_(min=0).mul_(self.mask(image[part]))
        return heights

    def standardise_(self, target: Tensor, image: Tensor) -> Tensor:
        """Z-score `target` in place over the tissue of `image`, and zero the rest. Flat tissue becomes 1."""
        weights = self.mask(self.values)
        # Subtracting a rough mean first keeps the sum of squares accurate in single precision.
        rough = look_up(target.view(-1), self.positions).dot(weights) / weights.sum().clamp(min=1)
        sums = []
        for part in slabs(target):
            mask = self.mask(image[part])
            centred = target[part].sub_(rough).mul_(mask)
            sums += [mask.sum(), centred.sum(), centred.view(-1).dot(centred.view(-1))]
        count, total, squares = torch.stack(sums).view(-1, 3).double().sum(0)
        mean = total / count.clamp(min=1)
        variance = squares / count.clamp(min=1) - mean**2
        flat = variance <= 1e-12 * rough**2 + 1e-5 * mean**2
        scale = variance.rsqrt().masked_fill(flat, 0).float()
        shift = (-mean * scale).masked_fill(flat, 1).float()
        for part in slabs(target):
            target[part].mul_(scale).addcmul_(self.mask(image[part]), shift)
        return target


def normalise(image: Tensor | np.ndarray, ct_air: bool = True) -> Tensor:
    """One channel, z-scored over its foreground, on a background of zero."""
    image = finite(from_array(image) if isinstance(image, np.ndarray) else image.detach().float())
    foreground = Foreground.of(image, ct_air)
    return foreground.standardise_(foreground.without_strays(image), image)


def tissue_sd(image: Tensor) -> float:
    """About how many of a scan's own units make one of the normalised scan's."""
    foreground = Foreground.of(image)
    tissue = foreground.values[foreground.mask(foreground.values) > 0].clamp(*foreground.tissue_range())
    return (float(tissue.std(correction=0)) if len(tissue) else 0.0) or 1.0


def robust_range(for_low: Tensor, for_high: Tensor) -> tuple[Tensor, Tensor]:
    """The lowest and highest of samples along the last axis, stray voxels aside."""
    rank = 1 + (OUTLIERS if for_low.shape[-1] > 100 else 0)
    return for_low.topk(rank, largest=False).values[..., -1], for_high.topk(rank).values[..., -1]


def _above_air(values: Tensor, low: Tensor, high: Tensor, otherwise: Tensor) -> Tensor:
    """In a CT, the threshold that its air would have if it were constant or, if higher, where its noise ends.

    A CT shows by having far more air or padding than values halfway to water. Other signed images do not.
    """
    air = ((values - AIR).abs() < 100) | (values <= low)
    is_ct = (
        (low <= AIR + 100)
        & (high > AIR / 2)
        & (air.sum() > 10 + 2 * ((values - AIR * 0.6).abs() < 100).sum())
    )
    bins = ((values - AIR) / AIR_BIN).ceil().clamp(0, AIR_BINS + 1).long()
    counts = sum_by(bins, torch.ones_like(values), AIR_BINS + 2)[1:-1]
    # The noise ends where the counts have fallen to those of partial volumes, or to the valley before lung.
    noisy_bins = (counts > 1.5 * counts.amin() + 10).cumprod(0).sum()
    floor = low.clamp(min=AIR)
    return torch.maximum(floor + DARKEST * (high - floor), AIR + AIR_BIN * noisy_bins).where(is_ct, otherwise)


def _constant_border(image: Tensor) -> tuple[Tensor, Tensor]:
    """The commonest value in flat parts of the image's faces, and whether it is a constant background."""
    values = look_up(image.reshape(-1), send(_border_positions(image.shape), image, torch.int64))
    ring, flat = values[0], (values == values[0]).all(0)
    ordered = ring.masked_fill(~flat, torch.inf).sort().values
    votes = torch.searchsorted(ordered, ordered, right=True) - torch.arange(len(ordered), device=image.device)
    most, winner = votes.masked_fill(ordered == torch.inf, 0).max(0, keepdim=True)
    value = ordered[winner][0]
    return value, (most[0] > 0) & (most[0] >= FLAT_SHARE * (ring == value).sum())


@lru_cache(maxsize=32)
def _border_positions(shape: tuple[int, ...]) -> np.ndarray:
    """Flat positions of a grid on each face and, in further rows, of its neighbours within that face."""
    lengths = [length for length in shape if length > 1] or [1]
    strides, faces = flat_strides(lengths), []
    for axis, length in enumerate(lengths):
        picks = [np.arange(0, n - 1, max(1, n // 16)) for n in lengths]
        picks[axis] = np.unique([0, length - 1])
        grid = np.ravel_multi_index(np.ix_(*picks), lengths)
        faces.append(np.add.outer([0, *np.delete(strides, axis)], grid.ravel()))
    return np.hstack(faces)
