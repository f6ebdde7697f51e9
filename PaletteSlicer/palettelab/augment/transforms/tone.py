"""Brightness, contrast and gamma: one curve for the whole image."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from palettelab.augment.transform import Context, FactorRange, Intensity

TINY = 1e-8


class Brightness(Intensity):
    """Multiplies by a factor."""

    name = "brightness"
    factor: FactorRange = (0.75, 1.25)

    def draw(self, rng: np.random.Generator, ndim: int) -> float:
        return rng.uniform(*self.factor)

    def apply(self, image: Tensor, labels: Tensor | None, drawn: float, context: Context) -> Tensor:
        return image * drawn


class Contrast(Brightness):
    """Multiplies the distance from the mean by a factor."""

    name = "contrast"

    def apply(self, image: Tensor, labels: Tensor | None, drawn: float, context: Context) -> Tensor:
        return torch.add(image.mean() * (1 - drawn), image, alpha=drawn)


class Gamma(Intensity):
    """Raises the min-max image to a power, then restores its mean and standard deviation."""

    name = "gamma"
    exponent: FactorRange = (0.7, 1.5)
    inverted: bool = Field(False, description="Work on the negative image, and negate the result.")

    def draw(self, rng: np.random.Generator, ndim: int) -> float:
        return rng.uniform(*self.exponent)

    def apply(self, image: Tensor, labels: Tensor | None, drawn: float, context: Context) -> Tensor:
        low, high = image.aminmax()
        curved = (
            (high - image if self.inverted else image - low).div_((high - low).clamp(min=TINY)).pow_(drawn)
        )
        gain = image.std(correction=0) / curved.std(correction=0).clamp(min=TINY)
        return curved.sub_(curved.mean()).mul_(-gain if self.inverted else gain).add_(image.mean())
