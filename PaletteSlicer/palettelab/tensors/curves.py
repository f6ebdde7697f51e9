"""Pointwise work: ranges, powers, moments and tabulated curves."""

import math

import torch
from torch import Tensor

from palettelab.tensors.primitives import map_by, new_volume, slabs

TINY = 1e-8


def unit_range(image: Tensor, top: float = 1.0, inverted: bool = False) -> Tensor:
    """A new image that runs from 0 to `top`, or from `top` to 0. A constant one becomes 0."""
    low, high = image.aminmax()
    unit = torch.sub(image, high if inverted else low, out=new_volume(image.shape, image))
    return unit.mul_((-top if inverted else top) / (high - low).clamp(min=TINY))


def power_(unit: Tensor, exponent: float) -> Tensor:
    """Raise values in [0, 1] to a power. This is thrice as fast as `pow`, as long as none is exactly 0."""
    return unit.clamp_(min=1e-37).log_().mul_(exponent / math.log(2)).exp2_()


def moments(image: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and standard deviation, in half of the time of `std`."""
    mean = image.mean()
    centred = ((image[part] - mean).view(-1) for part in slabs(image))
    return mean, (torch.stack([values.dot(values) for values in centred]).sum() / image.numel()).sqrt()


def standardise_(image: Tensor, mean: Tensor | float = 0.0, sd: Tensor | float = 1.0) -> Tensor:
    """Give an image this mean and standard deviation. A negative one also inverts it."""
    own_mean, own_sd = moments(image)
    return image.sub_(own_mean).mul_(sd / own_sd.clamp(min=TINY)).add_(mean)


def restore_(changed: Tensor, image: Tensor) -> Tensor:
    return standardise_(changed, *moments(image))


def segments(knots: Tensor) -> Tensor:
    """Curves through `knots` [..., n] at 0, 1, 2..., as the flat table that `follow` reads."""
    return torch.complex(knots, knots.diff(append=knots[..., -1:])).view(-1)


def follow(table: Tensor, positions: Tensor, out: Tensor, first: Tensor | None = None) -> Tensor:
    """A curve's values at `positions`. In a table of several, `first` is where each voxel's starts."""
    index = positions.long()
    return map_by(table, index if first is None else index.add_(first), positions.frac(), out)


def follow_(positions: Tensor, knots: Tensor) -> Tensor:
    """Replace a volume of positions along one curve by the curve's values."""
    table = segments(knots)
    for part in slabs(positions):
        follow(table, positions[part], positions[part])
    return positions
