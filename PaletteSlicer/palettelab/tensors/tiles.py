"""A volume as equal tiles with overlapping margins, so that each tile can be a lane with its own weights."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from palettelab.tensors.convolve import as_3d, reflect

SIDE = 16


class Tiles:
    """`grid` counts the tiles along each of three axes, and `sides` is their shape."""

    def __init__(self, image: Tensor, margin: int) -> None:
        volume = as_3d(image)
        self._shape, self._margin = image.shape, margin
        self.grid = [-(-length // SIDE) for length in volume.shape]
        self.sides = [-(-length // count) for length, count in zip(volume.shape, self.grid, strict=True)]
        self._lengths, spare = volume.shape, np.multiply(self.grid, self.sides) - volume.shape
        margins = margin * (np.array(volume.shape) > 1)
        self._padded = reflect(volume, np.column_stack([margins, margins + spare]).tolist())

    def windows(self, reach: int) -> Tensor:
        """A view [*grid, *window] of each tile with `reach` voxels around it."""
        return self._unfolded(reach, self.sides)

    def surroundings(self, reach: int, voxels: Sequence[Tensor]) -> Tensor:
        """The cubes [voxel, *cube] of `reach` voxels around single voxels."""
        return self._unfolded(reach, (1, 1, 1))[tuple(voxels)]

    def holding(self, mask: Tensor) -> Tensor:
        """Whether each tile holds some of a mask of the image."""
        found = as_3d(mask)
        for axis, side in enumerate(self.sides):
            found = torch.stack([layer.amax(axis) for layer in found.split(side, axis)], axis)
        return found.view(-1) > 0

    def join(self, tiles: Tensor) -> Tensor:
        """Tiles [tile, *sides] as one image again."""
        whole = tiles.unflatten(0, self.grid).permute(0, 3, 1, 4, 2, 5)
        whole = whole.reshape(np.multiply(self.grid, self.sides).tolist())
        return whole[tuple(map(slice, self._lengths))].reshape(self._shape).contiguous()

    def _unfolded(self, reach: int, sides: Sequence[int]) -> Tensor:
        view = self._padded
        for axis, (length, side) in enumerate(zip(self._lengths, sides, strict=True)):
            near, unused = (reach, self._margin - reach) if length > 1 else (0, 0)
            view = view.narrow(axis, unused, view.shape[axis] - 2 * unused).unfold(
                axis, side + 2 * near, side
            )
        return view
