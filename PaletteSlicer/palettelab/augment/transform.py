"""What a transform is: typed parameters, a draw of a few numbers on the host, and their application."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import AfterValidator, Field
from torch import Tensor

from palettelab.data.config import Settings


def _ordered(bounds: tuple[Any, Any]) -> tuple[Any, Any]:
    if bounds[0] > bounds[1]:
        raise ValueError("the lower bound must come first")
    return bounds


Ordered = AfterValidator(_ordered)
Probability = Annotated[float, Field(ge=0, le=1)]
Size = Annotated[float, Field(ge=0, le=100)]
Factor = Annotated[float, Field(ge=0.01, le=100)]
SizeRange = Annotated[tuple[Size, Size], Ordered]
FactorRange = Annotated[tuple[Factor, Factor], Ordered]


@dataclass(frozen=True)
class Context:
    """What transforms know of a sample besides its voxels. Axes are in RAS order.

    `pairs` are the labels that swap under a left-right mirror; None forbids that mirror. `label_count`, one
    more than the largest label, saves a GPU from being asked for it.
    """

    spacing: tuple[float, ...]
    pairs: tuple[tuple[int, int], ...] | None = ()
    label_count: int | None = None


class Transform(Settings):
    name: ClassVar[str]
    p: Probability = Field(1.0, description="Chance that a sample gets this step.")

    def without_blur(self) -> "Transform | None":
        """This step with all blur and loss of resolution off, or None if that leaves nothing."""
        return self


class Spatial(Transform):
    """Moves voxels. All the spatial steps of a recipe are composed into one resampling."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], context: Context) -> np.ndarray:
        """A matrix from offsets in the output to offsets in the input, in millimetres."""


class Intensity(Transform):
    """Changes the intensities of one channel at a time, each with a draw of its own."""

    synthesis: ClassVar[bool] = False
    channel_p: Probability = Field(1.0, description="Chance that a channel of that sample gets it.")

    @abstractmethod
    def draw(self, rng: np.random.Generator, ndim: int) -> Any:
        """All the random numbers that `apply` needs."""

    @abstractmethod
    def apply(self, image: Tensor, labels: Tensor | None, drawn: Any, context: Context) -> Tensor:
        """A new float image of the same shape. The inputs are not changed."""
