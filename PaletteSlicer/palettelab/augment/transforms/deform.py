"""SynthSeg's deformation: a small affine map and a smooth, invertible warp."""

import math
from itertools import permutations

import numpy as np
from pydantic import Field

from palettelab.augment.resample import Movement
from palettelab.augment.transform import Context, Spatial
from palettelab.augment.transforms.geometric import Rotate, fine_axes
from palettelab.tensors.separable import stretching

NODES_PER_MM = 0.04
SQUARINGS = 7
FINER = 4  # the flow is integrated on a grid this much finer than the velocity's nodes


class Deform(Spatial):
    """SynthSeg's deformation: an affine map, and the flow of a random velocity with a node every 25 mm."""

    name = "deform"
    scale: float = Field(0.2, ge=0, le=0.9, description="Largest change of size, drawn per axis.")
    degrees: float = Field(15, ge=0, le=90, description="Largest angle about each axis.")
    shear: float = Field(0.012, ge=0, le=0.3, description="Largest slope between two axes.")
    velocity_sd: float = Field(4, ge=0, le=100, description="In mm; the SD is drawn between 0 and this.")

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], context: Context) -> Movement:
        axes, matrix = fine_axes(shape, context), np.eye(len(shape))
        for plane in permutations(axes, 2):
            matrix[plane] = rng.uniform(-self.shear, self.shear)
        matrix[axes] *= rng.uniform(1 - self.scale, 1 + self.scale, (len(axes), 1))
        matrix = matrix @ Rotate(degrees=self.degrees).draw(rng, shape, context).matrix

        extent = np.maximum(np.array(shape) - 1, 1) * context.spacing
        nodes = [
            min(length, max(2, math.ceil(NODES_PER_MM * mm)))
            for length, mm in zip(shape, extent, strict=True)
        ]
        velocity = np.zeros((len(shape), *nodes))
        velocity[axes] = rng.normal(0, rng.uniform(0, self.velocity_sd), (len(axes), *nodes))
        for length, count in zip(shape, nodes, strict=True):
            velocity = stretching(min(length, FINER * (count - 1) + 1), count).of(velocity)
        return Movement(matrix, warp=integrate(velocity, extent))


def integrate(velocity: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """Where a steady velocity [axis, *nodes] carries each node in unit time, by scaling and squaring."""
    from scipy import ndimage

    nodes = np.indices(velocity.shape[1:])
    per_mm = (np.array(velocity.shape[1:]) - 1) / extent
    flow = velocity / 2**SQUARINGS
    for _ in range(SQUARINGS):
        reached = nodes + (flow.T * per_mm).T
        flow = flow + [ndimage.map_coordinates(along, reached, order=1, mode="nearest") for along in flow]
    return flow
