"""Between another library's axis order and the RAS order that recipes take."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from nibabel.affines import from_matvec
from nibabel.orientations import io_orientation
from torch import Tensor

from palettelab.files import UserError

Item = TypeVar("Item")
Pairs = tuple[tuple[int, int], ...] | None


@dataclass(frozen=True)
class Axes:
    """For each axis of a 2-D or 3-D array: its world axis, 0 being left-right, and if it runs backwards."""

    world: tuple[int, ...]
    backwards: tuple[bool, ...]

    @classmethod
    def of(cls, directions: np.ndarray) -> "Axes":
        """`directions` has a column for each axis of the array: one step along it, in RAS."""
        nearest = io_orientation(from_matvec(directions)) if np.isfinite(directions).all() else None
        if nearest is None or np.isnan(nearest).any():
            raise UserError(f"The affine does not give each axis a direction: {directions.tolist()}.")
        return cls(tuple(nearest[:, 0].astype(int).tolist()), tuple((nearest[:, 1] < 0).tolist()))

    @property
    def order(self) -> list[int]:
        """The array's axes, in RAS order."""
        return np.argsort(self.world).tolist()

    def in_order(self, per_axis: Sequence[Item]) -> tuple[Item, ...]:
        return tuple(per_axis[axis] for axis in self.order)

    def pairs(self, pairs: Pairs) -> Pairs:
        """No mirror of a sagittal slice changes a side."""
        return pairs if 0 in self.world else ()

    def to_ras(self, channels: Tensor) -> Tensor:
        return self._flip(channels).permute(0, *(axis + 1 for axis in self.order))

    def from_ras(self, channels: Tensor) -> Tensor:
        return self._flip(channels.permute(0, *(np.argsort(self.order) + 1).tolist())).contiguous()

    def _flip(self, channels: Tensor) -> Tensor:
        flipped = [axis + 1 for axis, backwards in enumerate(self.backwards) if backwards]
        return channels.flip(flipped) if flipped else channels
