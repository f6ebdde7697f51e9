"""Choosing and cutting the slices that pictures show."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Plane:
    """One slice of volumes in RAS order, drawn as Slicer does: right, or anterior, on the left."""

    axis: int
    index: int
    spacing: tuple[float, ...]

    @classmethod
    def through(cls, interest: np.ndarray, spacing: tuple[float, ...]) -> "Plane":
        """The slice with most of `interest`: in the acquired plane of thick slices, otherwise axial."""
        axis = int(np.argmax(spacing)) if max(spacing) > 1.5 * min(spacing) else 2
        if 1 in interest.shape:
            axis = interest.shape.index(1)
        counts = np.count_nonzero(interest, axis=tuple({0, 1, 2} - {axis}))
        return cls(axis, int(counts.argmax()) if counts.any() else len(counts) // 2, spacing)

    def cut(self, volume: np.ndarray) -> np.ndarray:
        return np.array(np.moveaxis(volume, self.axis, 0)[self.index, ::-1, ::-1].T)

    @property
    def aspect(self) -> float:
        across, up = np.delete(self.spacing, self.axis)
        return float(up / across)


@dataclass(frozen=True)
class Tile:
    """A slice in grey, or an NGF map in colour. `masks` are a prediction and its reference."""

    title: str
    pixels: np.ndarray
    aspect: float
    is_ngf: bool = False
    masks: tuple[np.ndarray, np.ndarray] | None = None
