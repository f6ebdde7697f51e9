"""A smooth change of brightness across the image."""

import numpy as np
from pydantic import Field
from torch import Tensor

from palettelab.augment.transform import Context, Intensity
from palettelab.tensors.curves import restore_
from palettelab.tensors.primitives import send
from palettelab.tensors.separable import Taps, along_axes


class Bias(Intensity):
    """Multiplies by the exponential of a random polynomial, then restores the mean and standard deviation."""

    name = "bias"
    coefficient: float = Field(0.2, ge=0, le=1, description="Largest size of each coefficient.")
    degree: int = Field(3, ge=1, le=4, description="Of the polynomial, on axes that run from −1 to 1.")

    def draw(self, rng: np.random.Generator, ndim: int) -> np.ndarray:
        """Coefficients, indexed by the power of each axis."""
        shape = [self.degree + 1] * ndim
        return rng.uniform(-self.coefficient, self.coefficient, shape) * (
            np.indices(shape).sum(0) <= self.degree
        )

    def apply(self, image: Tensor, labels: Tensor | None, drawn: np.ndarray, context: Context) -> Tensor:
        powers = [
            np.vander(np.linspace(-1, 1, n) * (n > 1), len(drawn), increasing=True) for n in image.shape
        ]
        taps = [Taps(np.indices(matrix.shape)[1], matrix) for matrix in powers]
        return restore_(along_axes(send(drawn, image), taps).exp_().mul_(image), image)
