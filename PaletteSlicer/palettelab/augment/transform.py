"""What a transform is: typed parameters, a draw of a few numbers on the host, and their application."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import AfterValidator, Field
from torch import Tensor

from palettelab.augment.resample import Movement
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
    more than the largest label, saves a GPU from being asked for it. `fill` is the intensity beyond the scan,
    and `hu_per_unit` the scanner's units in one of the image's. `on_stage` is shown PALETTE's stages.
    Intensity steps take the label `ignore` for background, so that they never draw its outline.
    """

    spacing: tuple[float, ...]
    pairs: tuple[tuple[int, int], ...] | None = ()
    label_count: int | None = None
    fill: float = 0.0
    hu_per_unit: float = 1.0
    on_stage: Callable[[str, Tensor], None] | None = None
    ignore: int | None = None


class Transform(Settings):
    name: ClassVar[str]
    p: Probability = Field(1.0, description="Chance that a sample gets this step.")

    @property
    def stream(self) -> str:
        """Steps that name the same stream get the same random numbers."""
        return self.name

    @property
    def moves_voxels(self) -> bool:
        return False

    def without_blur(self) -> "Transform | None":
        """This step with all blur and loss of resolution off, or None if that leaves nothing."""
        return self


class Spatial(Transform):
    """Moves voxels. All the spatial steps of a recipe are composed into one resampling."""

    @property
    def moves_voxels(self) -> bool:
        return True

    @abstractmethod
    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], context: Context) -> Movement:
        """Where in the input each voxel of the output lies, in millimetres."""


class Intensity(Transform):
    """Changes the intensities of one channel at a time, each with a draw of its own.

    A `synthesis` always applies in a recipe's variant form. One of `any_scale` needs no normalised input.
    """

    synthesis: ClassVar[bool] = False
    any_scale: ClassVar[bool] = False
    channel_p: Probability = Field(1.0, description="Chance that a channel of that sample gets it.")

    @abstractmethod
    def draw(self, rng: np.random.Generator, ndim: int) -> Any:
        """All the random numbers that `apply` needs."""

    @abstractmethod
    def apply(self, image: Tensor, labels: Tensor | None, drawn: Any, context: Context) -> Tensor:
        """A float image of the same shape. The inputs are contiguous, and are not changed."""


def pick(rng: np.random.Generator, choices: Sequence[Any]) -> Any:
    return choices[int(rng.random() * len(choices))]


def new_seed(rng: np.random.Generator) -> int:
    """For draws that must wait for `apply`: voxel noise, and a set of numbers for each label."""
    return int(rng.integers(2**63))
