"""Rotation, scaling, shift, shear and mirroring."""

from itertools import combinations

import numpy as np
from pydantic import Field

from palettelab.augment.resample import Movement
from palettelab.augment.transform import Context, FactorRange, Probability, Spatial

THICK = 3  # slices this many times thicker than the finest axis are not resampled across


def fine_axes(shape: tuple[int, ...], context: Context) -> list[int]:
    axes = [axis for axis, length in enumerate(shape) if length > 1]
    finest = min((context.spacing[axis] for axis in axes), default=1)
    return [axis for axis in axes if context.spacing[axis] < THICK * finest]


class Rotate(Spatial):
    """Rotates about every axis; thick slices in their plane only."""

    name = "rotate"
    degrees: float = Field(30, ge=0, le=180, description="Largest angle about each axis.")

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], context: Context) -> Movement:
        matrix = np.eye(len(shape))
        for plane in combinations(fine_axes(shape, context), 2):
            angle = np.radians(rng.uniform(-self.degrees, self.degrees))
            turn = np.eye(len(shape))
            turn[np.ix_(plane, plane)] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
            matrix = matrix @ turn
        return Movement(matrix)


class Scale(Spatial):
    """Zooms by one factor for all axes; thick slices in their plane only."""

    name = "scale"
    factor: FactorRange = Field((0.7, 1.4), description="Field of view of the output, relative to the input.")

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], context: Context) -> Movement:
        factors = np.ones(len(shape))
        factors[fine_axes(shape, context)] = rng.uniform(*self.factor)
        return Movement(np.diag(factors))


class Shift(Spatial):
    """Moves the image along each axis by whole voxels, which blurs nothing."""

    name = "shift"
    share: float = Field(0.1, ge=0, le=1, description="Largest shift, as a share of each axis.")

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], context: Context) -> Movement:
        voxels = np.rint(rng.uniform(-self.share, self.share, len(shape)) * (np.array(shape) - 1))
        return Movement(np.eye(len(shape)), voxels * context.spacing)


class Shear(Spatial):
    """Slants the image in each plane; thick slices in their own plane only."""

    name = "shear"
    degrees: float = Field(5, ge=0, le=60, description="Largest slant in each plane.")

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], context: Context) -> Movement:
        matrix = np.eye(len(shape))
        for plane in combinations(fine_axes(shape, context), 2):
            matrix[plane] = np.tan(np.radians(rng.uniform(-self.degrees, self.degrees)))
        return Movement(matrix)


class Flip(Spatial):
    """Mirrors left and right, and swaps the labels that have a side."""

    name = "flip"

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], context: Context) -> Movement:
        return Movement(np.diag([1.0 if context.pairs is None else -1.0, *np.ones(len(shape) - 1)]))


class Mirror(Spatial):
    """Mirrors each axis independently. Left and right labels swap with the first axis."""

    name = "mirror"
    axis_p: Probability = Field(0.5, description="Chance for each axis.")

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], context: Context) -> Movement:
        mirrored = rng.random(len(shape)) < self.axis_p
        mirrored[0] &= context.pairs is not None
        return Movement(np.diag(np.where(mirrored, -1.0, 1.0)))
