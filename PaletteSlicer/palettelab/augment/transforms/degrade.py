"""Noise, blur and low resolution."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from palettelab.augment.resample import resize
from palettelab.augment.transform import Context, Intensity, Ordered, SizeRange
from palettelab.tensors.blur import blur_
from palettelab.tensors.primitives import gaussian_noise

Shrink = Annotated[float, Field(gt=0, le=1)]


class Noise(Intensity):
    """Adds Gaussian noise."""

    name = "noise"
    sd: SizeRange = Field((0.0, 0.1), description="Standard deviation, in the units of a z-scored image.")

    def draw(self, rng: np.random.Generator, ndim: int) -> tuple[float, int]:
        return rng.uniform(*self.sd), int(rng.integers(2**63))

    def apply(
        self, image: Tensor, labels: Tensor | None, drawn: tuple[float, int], context: Context
    ) -> Tensor:
        sd, seed = drawn
        return gaussian_noise(image, seed).mul_(sd).add_(image)


class Blur(Intensity):
    """Gaussian blur."""

    name = "blur"
    sigma: SizeRange = Field((0.5, 1.0), description="In voxels, drawn per axis.")

    def without_blur(self) -> None:
        return None

    def draw(self, rng: np.random.Generator, ndim: int) -> list[float]:
        return rng.uniform(*self.sigma, ndim).tolist()

    def apply(self, image: Tensor, labels: Tensor | None, drawn: list[float], context: Context) -> Tensor:
        return blur_(image.clone(memory_format=torch.contiguous_format), drawn)


class LowResolution(Intensity):
    """Resamples down and up again, linearly."""

    name = "low-resolution"
    factor: Annotated[tuple[Shrink, Shrink], Ordered] = Field((0.5, 1.0), description="Drawn per axis.")

    def without_blur(self) -> None:
        return None

    def draw(self, rng: np.random.Generator, ndim: int) -> list[float]:
        return rng.uniform(*self.factor, ndim).tolist()

    def apply(self, image: Tensor, labels: Tensor | None, drawn: list[float], context: Context) -> Tensor:
        coarse = [max(1, round(length * factor)) for length, factor in zip(image.shape, drawn, strict=True)]
        return resize(resize(image, coarse), image.shape)
