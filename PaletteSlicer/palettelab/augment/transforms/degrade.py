"""Noise, blur and low resolution."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from palettelab.augment.transform import Context, Intensity, Ordered, SizeRange, new_seed
from palettelab.tensors.blur import blur_
from palettelab.tensors.primitives import copy_of, gaussian_noise
from palettelab.tensors.separable import along_axes, resizing

Shrink = Annotated[float, Field(gt=0, le=1)]


class Noise(Intensity):
    """Adds Gaussian noise."""

    name = "noise"
    sd: SizeRange = Field((0.0, 0.1), description="Standard deviation, in the units of a z-scored image.")

    def draw(self, rng: np.random.Generator, ndim: int) -> tuple[float, int]:
        return rng.uniform(*self.sd), new_seed(rng)

    def apply(
        self, image: Tensor, labels: Tensor | None, drawn: tuple[float, int], context: Context
    ) -> Tensor:
        sd, seed = drawn
        noise = gaussian_noise(image, seed)
        return torch.add(image, noise, alpha=sd, out=noise)


class NoiseInHounsfield(Noise):
    """Adds Gaussian noise of a size given in Hounsfield units, however the scan was normalised."""

    name = "noise-hu"
    sd: SizeRange = Field((9.0, 9.0), description="Standard deviation, in the scanner's units.")

    def apply(
        self, image: Tensor, labels: Tensor | None, drawn: tuple[float, int], context: Context
    ) -> Tensor:
        return super().apply(image, labels, (drawn[0] / context.hu_per_unit, drawn[1]), context)


class Blur(Intensity):
    """Gaussian blur."""

    name = "blur"
    sigma: SizeRange = Field((0.5, 1.0), description="In voxels, drawn per axis.")

    def without_blur(self) -> None:
        return None

    def draw(self, rng: np.random.Generator, ndim: int) -> list[float]:
        return rng.uniform(*self.sigma, ndim).tolist()

    def apply(self, image: Tensor, labels: Tensor | None, drawn: list[float], context: Context) -> Tensor:
        return blur_(copy_of(image), drawn)


class Smooth(Blur):
    """Gaussian blur with a kernel three voxels wide."""

    name = "smooth"
    sigma: SizeRange = Field((0.0, 1.0), description="In voxels, drawn per axis.")

    def apply(self, image: Tensor, labels: Tensor | None, drawn: list[float], context: Context) -> Tensor:
        return blur_(copy_of(image), drawn, radius=1)


class LowResolution(Intensity):
    """Resamples down and up again, linearly."""

    name = "low-resolution"
    factor: Annotated[tuple[Shrink, Shrink], Ordered] = Field(
        (0.5, 1.0), description="Share of the voxels kept, per axis."
    )

    def without_blur(self) -> None:
        return None

    def draw(self, rng: np.random.Generator, ndim: int) -> list[float]:
        return rng.uniform(*self.factor, ndim).tolist()

    def apply(self, image: Tensor, labels: Tensor | None, drawn: list[float], context: Context) -> Tensor:
        coarse = [max(1, round(length * factor)) for length, factor in zip(image.shape, drawn, strict=True)]
        trips = [
            resizing(old, new).after(resizing(new, old)) for old, new in zip(image.shape, coarse, strict=True)
        ]
        return along_axes(image, trips)
