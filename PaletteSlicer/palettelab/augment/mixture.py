"""Splits each label into sub-labels, by a 1-D Gaussian mixture fitted to the histogram of its intensities."""

from collections.abc import Iterator

import torch
from torch import Tensor

from palettelab.augment.foreground import robust_range
from palettelab.augment.label_map import LabelMap
from palettelab.tensors.primitives import count_by, look_up, slabs

BINS = 256
ITERATIONS = 20
RANGE_SAMPLES, FEWEST_SAMPLES = 24_000, 128


def binned(image: Tensor, regions: LabelMap) -> Iterator[Tensor]:
    """Slab by slab, `class * BINS + bin`, where each class's bins span its own intensities."""
    sample = look_up(image.view(-1), regions.sample(RANGE_SAMPLES, FEWEST_SAMPLES))
    low, high = robust_range(sample, sample)
    table = torch.complex(low, (BINS / (high - low)).where(high - low > 1e-30, 0))
    for part in slabs(image):
        classes = regions.classes(regions.labels[part])
        ranges = look_up(table, classes)
        bins = (image[part] - ranges.real).mul_(ranges.imag).clamp_(0, BINS - 1)
        yield bins.int().add_(classes.int(), alpha=BINS)


def histograms(indices: list[Tensor], classes: int) -> Tensor:
    return torch.stack([count_by(index, classes * BINS) for index in indices]).sum(0).view(classes, BINS)


def likeliest_components(counts: Tensor, components: int) -> Tensor:
    """For histograms [class, bin], the component with the highest posterior in each bin, after EM.

    It starts from evenly spaced means, the class's variance and equal weights.
    """
    shares = (counts / counts.sum(1, keepdim=True).clamp(min=1))[:, None]
    centres = (torch.arange(BINS, device=counts.device) + 0.5) / BINS
    powers = torch.stack([torch.ones_like(centres), centres, centres**2], 1).double()

    def moments(masses: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mass, first, second = (masses.double() @ powers).split(1, -1)
        mean = first / mass.clamp_(min=1e-20)
        # A bin's own width keeps a component from collapsing on a constant background.
        return mass.float(), mean.float(), (second / mass - mean**2).clamp_(min=0).float() + BINS**-2 / 12

    weight, _, variance = moments(shares)
    mean = torch.linspace(0, 1, components, device=counts.device)[:, None]
    for _ in range(ITERATIONS + 1):
        fit = torch.addcmul((weight * variance.rsqrt()).log(), (centres - mean).square_(), -0.5 / variance)
        posterior = (fit - fit.amax(1, keepdim=True)).clamp_(min=-40).exp_()
        weight, mean, variance = moments(posterior.mul_(shares / posterior.sum(1, keepdim=True)))
    return fit.max(1).indices
