"""AugLab's strong filters, each of which is sometimes blended with its input."""

from abc import abstractmethod
from functools import reduce
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import AfterValidator, Field
from torch import Tensor

from palettelab.augment.transform import Context, Intensity, Probability, SizeRange, pick
from palettelab.tensors.blur import blur_
from palettelab.tensors.convolve import convolve, filter_in_lanes
from palettelab.tensors.curves import restore_, unit_range
from palettelab.tensors.primitives import copy_of, count_by, look_up, slabs

EQUALISING_BINS = 256
_MIX = "Chance of a blend with the input, in a uniform share."


def _odd(width: int) -> int:
    if width % 2 == 0:
        raise ValueError("a kernel's width must be odd")
    return width


KernelWidths = Annotated[
    tuple[Annotated[int, Field(ge=1, le=15), AfterValidator(_odd)], ...], Field(min_length=1)
]


class Filter(Intensity):
    restores: ClassVar[bool] = True
    mix_p: Probability = Field(0.5, description=_MIX)

    def draw(self, rng: np.random.Generator, ndim: int) -> tuple[float, Any]:
        mixed, share = rng.random(2)
        return share * (mixed < self.mix_p), self.draw_filter(rng, ndim)

    def apply(
        self, image: Tensor, labels: Tensor | None, drawn: tuple[float, Any], context: Context
    ) -> Tensor:
        share, settings = drawn
        filtered = self.filter(image, settings)
        if share:
            filtered.lerp_(image, share)
        return restore_(filtered, image) if self.restores else filtered

    def draw_filter(self, rng: np.random.Generator, ndim: int) -> Any:
        return None

    @abstractmethod
    def filter(self, image: Tensor, drawn: Any) -> Tensor:
        """A new image."""


class Equalise(Filter):
    """Equalises the histogram in 256 bins, then restores the mean and standard deviation."""

    name = "equalise"
    mix_p: Probability = Field(0.6, description=_MIX)

    def filter(self, image: Tensor, drawn: None) -> Tensor:
        result = unit_range(image, EQUALISING_BINS).clamp_(max=EQUALISING_BINS - 1)
        below = count_by(result.to(torch.uint8), EQUALISING_BINS).cumsum(0)
        low, high = image.aminmax()
        levels = low + (high - low) * unit_range(below.float())
        for part in slabs(result):
            result[part] = look_up(levels, result[part])
        return result


class Scharr(Filter):
    """Sums the absolute Scharr gradients of the axes, then restores the mean and standard deviation."""

    name = "scharr"

    def filter(self, image: Tensor, drawn: None) -> Tensor:
        axes = range(image.ndim)
        kernels = [
            reduce(
                np.multiply.outer, [np.array([-1, 0, 1] if axis == along else [3, 10, 3]) for axis in axes]
            )
            for along in axes
        ]
        return filter_in_lanes(
            image,
            1,
            lambda lanes: reduce(Tensor.add_, (convolve(lanes, kernel[None]).abs_() for kernel in kernels)),
        )


class Unsharp(Filter):
    """Sharpens, by adding the difference from a Gaussian blur three voxels wide."""

    name = "unsharp"
    restores = False
    amount: SizeRange = Field((0.0, 1.5), description="How much of the difference is added.")
    sigma: SizeRange = Field((0.0, 1.0), description="Of the blur, in voxels, drawn per axis.")

    def draw_filter(self, rng: np.random.Generator, ndim: int) -> tuple[float, list[float]]:
        return rng.uniform(*self.amount), rng.uniform(*self.sigma, ndim).tolist()

    def filter(self, image: Tensor, drawn: tuple[float, list[float]]) -> Tensor:
        amount, sigmas = drawn
        return blur_(copy_of(image), sigmas, radius=1).lerp_(image, 1 + amount)


class RandomConvolution(Filter):
    """Convolves with a kernel of Gaussian weights, then restores the mean and standard deviation."""

    name = "random-convolution"
    widths: KernelWidths = Field((3, 5, 7), description="In voxels; one is picked.")

    def draw_filter(self, rng: np.random.Generator, ndim: int) -> np.ndarray:
        kernel = rng.standard_normal([pick(rng, self.widths)] * ndim)
        return kernel / np.sqrt(kernel.size)

    def filter(self, image: Tensor, drawn: np.ndarray) -> Tensor:
        return filter_in_lanes(image, len(drawn) // 2, lambda lanes: convolve(lanes, drawn[None]))
