"""Resizing, and cutting a moved patch out of a volume in one resampling."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from palettelab.tensors.primitives import look_up, new_volume, send, slabs, stack
from palettelab.tensors.separable import along_axes, interpolation, stretching


@dataclass(frozen=True)
class Movement:
    """The offset x from the output's centre reads the input at `matrix @ (x + warp(x)) + shift`.

    `warp` is [axis, *nodes], on a coarse grid that spans the output.
    """

    matrix: np.ndarray
    shift: np.ndarray | float = 0.0
    warp: np.ndarray | None = None

    def then(self, later: "Movement") -> "Movement":
        """Both movements as one. Warps add up, and come last."""
        warps = [warp for warp in (self.warp, later.warp) if warp is not None]
        shift = self.shift + (self.matrix * later.shift).sum(1)
        return Movement(self.matrix @ later.matrix, shift, np.sum(warps, 0) if warps else None)

    def in_voxels(self, spacing: Sequence[float]) -> "Movement":
        steps = np.array(spacing)
        warp = None if self.warp is None else (self.warp.T / steps).T
        return Movement(self.matrix * steps / steps[:, None], self.shift / steps, warp)


def resize(image: Tensor, shape: Sequence[int]) -> Tensor:
    """One 2-D or 3-D channel, linearly resampled to another shape over the same field of view."""
    mode = "trilinear" if image.ndim == 3 else "bilinear"
    return functional.interpolate(image[None, None], size=tuple(shape), mode=mode, align_corners=False)[0, 0]


def cut_patch(
    volume: Tensor,
    corner: Sequence[int],
    shape: Sequence[int],
    movement: Movement | None,
    device: torch.device,
    nearest: bool = False,
    fill: float = 0,
) -> Tensor:
    """The patch of `volume` [C, *space] at `corner`, moved in voxels, on `device`, with `fill` beyond it.

    Only the part of the volume that the patch touches is converted or sent. The result may share its memory.
    """
    size = np.array(shape)
    movement = movement or Movement(np.eye(len(size)))
    matrix, start = movement.matrix, np.array(corner) + movement.shift
    rigid = movement.warp is None and np.allclose(start, first := np.rint(start).astype(int), rtol=0)
    if rigid and np.allclose(np.abs(matrix), np.eye(len(size))):
        patch = _crop(volume, first, first + size, device, fill)
        mirrored = [axis + 1 for axis in range(len(size)) if matrix[axis, axis] < 0]
        return patch.flip(mirrored) if mirrored else patch

    bend = 0 if movement.warp is None else np.abs(movement.warp).reshape(len(size), -1).max(1)
    centre, reach = start + (size - 1) / 2, np.abs(matrix) @ ((size - 1) / 2 + bend)
    extent = np.array(volume.shape[1:])
    low = np.clip(np.floor(centre - reach).astype(int), 0, extent - 1)
    high = np.clip(np.ceil(centre + reach).astype(int) + 1, low + 1, extent)
    if nearest:  # with a rim of background, on which all that lies beyond the volume lands
        return _nearest(_crop(volume, low - 1, high + 1, device, 0), movement, centre - low + 1, size)
    source = _crop(volume, low, high, device, fill)
    moved = _linear(source - fill if fill else source, movement, centre - low, size)
    return moved.add_(fill) if fill else moved


class _Coordinates:
    """One coordinate of where the patch's voxels lie in the source, times `scale` and plus `offset`."""

    def __init__(
        self, movement: Movement, axis: int, size: np.ndarray, scale: float, offset: float, like: Tensor
    ) -> None:
        row = movement.matrix[axis] * scale
        steps = np.ix_(*(step * (np.arange(n) - (n - 1) / 2) for step, n in zip(row, size, strict=True)))
        self._first = send(steps[0], like, torch.float32)
        self._rest = send(sum(steps[1:]) + offset, self._first)
        self._warp = None
        if movement.warp is not None:
            nodes = send(np.tensordot(row, movement.warp, 1), self._first)
            self._warp = along_axes(nodes, list(map(stretching, size, nodes.shape)))

    def __getitem__(self, part: slice) -> Tensor:
        coordinates = self._first[part] + self._rest
        return coordinates if self._warp is None else coordinates.add_(self._warp[part])


def _nearest(source: Tensor, movement: Movement, centre: np.ndarray, size: np.ndarray) -> Tensor:
    axes = [_Coordinates(movement, axis, size, 1, at + 0.5, source) for axis, at in enumerate(centre)]
    moved = source.new_empty((len(source), *size))
    for part in slabs(moved[0]):
        index = None
        for coordinates, length in zip(axes, source.shape[1:], strict=True):
            along = coordinates[part].clamp_(0, length - 1).int()
            index = along if index is None else along.add_(index, alpha=length)
        assert index is not None
        for channel, target in zip(source, moved, strict=True):
            target[part] = look_up(channel.reshape(-1), index.long())
    return moved


def _linear(source: Tensor, movement: Movement, centre: np.ndarray, size: np.ndarray) -> Tensor:
    extent, zooms = source.shape[1:], np.diag(movement.matrix)
    if movement.warp is None and np.allclose(movement.matrix, np.diag(zooms)):
        positions = (
            at + zoom * (np.arange(n) - (n - 1) / 2) for at, zoom, n in zip(centre, zooms, size, strict=True)
        )
        matrices = list(map(interpolation, positions, extent))
        return stack([along_axes(channel, matrices) for channel in source])
    # grid_sample wants positions from -1 to 1 across the source, with the last axis first.
    axes = [
        _Coordinates(movement, axis, size, 2 / length, (2 * centre[axis] + 1) / length - 1, source)
        for axis, length in reversed(list(enumerate(extent)))
    ]
    moved = new_volume((len(source), *size), source)
    for part in slabs(moved[0]):
        # It gives each sample of a batch to one thread, so every slice is a sample.
        grid = torch.stack([coordinates[part] for coordinates in axes]).movedim(0, -1)[:, None]
        sampled = functional.grid_sample(source.expand(len(grid), *source.shape), grid, align_corners=False)
        moved[:, part] = sampled[:, :, 0].movedim(0, 1)
    return moved


def _crop(volume: Tensor, low: np.ndarray, high: np.ndarray, device: torch.device, fill: float) -> Tensor:
    extent = np.array(volume.shape[1:])
    first, last = np.clip(low, 0, extent), np.clip(high, 0, extent)
    inside = volume[(slice(None), *map(slice, first.tolist(), last.tolist()))].to(device, non_blocking=True)
    before = np.clip(-low, 0, high - low)
    padding = np.column_stack([before, high - low - before - (last - first)])[::-1].ravel().tolist()
    return functional.pad(inside, padding, value=fill) if any(padding) else inside
