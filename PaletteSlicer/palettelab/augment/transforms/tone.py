"""Steps that pass the whole image through one curve."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from palettelab.augment.transform import Context, FactorRange, Intensity
from palettelab.tensors.curves import moments, power_, restore_, standardise_, unit_range
from palettelab.tensors.primitives import new_volume

_CURVES: dict[str, Callable[[Tensor], Tensor]] = {
    "log": Tensor.log1p_,
    "sqrt": lambda unit: unit.clamp_(min=1e-30).sqrt_(),  # exact zeros take a slow path
    "sin": Tensor.sin_,
    "exp": Tensor.exp_,
    "logistic": Tensor.sigmoid_,
}


class Brightness(Intensity):
    """Multiplies by a factor."""

    name = "brightness"
    factor: FactorRange = Field((0.75, 1.25), description="Drawn uniformly.")

    def draw(self, rng: np.random.Generator, ndim: int) -> float:
        return rng.uniform(*self.factor)

    def apply(self, image: Tensor, labels: Tensor | None, drawn: float, context: Context) -> Tensor:
        return torch.mul(image, drawn, out=new_volume(image.shape, image))


class Contrast(Brightness):
    """Multiplies the distance from the mean by a factor."""

    name = "contrast"

    def apply(self, image: Tensor, labels: Tensor | None, drawn: float, context: Context) -> Tensor:
        return torch.add(image.mean() * (1 - drawn), image, alpha=drawn, out=new_volume(image.shape, image))


class Gamma(Intensity):
    """Raises the min-max image to a power, then restores its mean and standard deviation."""

    name = "gamma"
    exponent: FactorRange = Field((0.7, 1.5), description="Drawn uniformly.")
    inverted: bool = Field(False, description="Work on the negative image, and negate the result.")

    def draw(self, rng: np.random.Generator, ndim: int) -> float:
        return rng.uniform(*self.exponent)

    def apply(self, image: Tensor, labels: Tensor | None, drawn: float, context: Context) -> Tensor:
        mean, sd = moments(image)
        curved = power_(unit_range(image, inverted=self.inverted), drawn)
        return standardise_(curved, mean, -sd if self.inverted else sd)


class Invert(Intensity):
    """Swaps dark and bright, keeping the mean and standard deviation."""

    name = "invert"

    def draw(self, rng: np.random.Generator, ndim: int) -> None:
        return None

    def apply(self, image: Tensor, labels: Tensor | None, drawn: None, context: Context) -> Tensor:
        return torch.sub(2 * image.mean(), image, out=new_volume(image.shape, image))


class Function(Intensity):
    """Applies a fixed function to the min-max image u, then restores its mean and standard deviation."""

    name = "function"
    curve: Literal["log", "sqrt", "sin", "exp", "logistic"] = Field(
        "sqrt", description="`log` for log(1 + u), `sqrt`, `sin`, `exp` or `logistic`."
    )

    def draw(self, rng: np.random.Generator, ndim: int) -> None:
        return None

    def apply(self, image: Tensor, labels: Tensor | None, drawn: None, context: Context) -> Tensor:
        return restore_(_CURVES[self.curve](unit_range(image)), image)
