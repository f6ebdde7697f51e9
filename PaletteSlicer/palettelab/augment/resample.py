"""Resizing, and cutting a moved patch out of a volume in one resampling."""

from collections.abc import Iterable, Sequence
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

    @property
    def zooms(self) -> np.ndarray | None:
        """Each axis's factor, if no axis is mixed with another."""
        zooms = np.diag(self.matrix)
        return zooms if self.warp is None and np.count_nonzero(self.matrix - np.diag(zooms)) == 0 else None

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
    if movement is None:
        return _crop(
            volume, corner, [at + length for at, length in zip(corner, shape, strict=True)], device, fill
        )
    size = np.array(shape)
    matrix, start = movement.matrix, np.array(corner) + movement.shift
    zooms, first = movement.zooms, np.rint(start).astype(int)
    if zooms is not None and max(np.abs(np.abs(zooms) - 1).max(), np.abs(start - first).max()) < 1e-8:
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
            nodes = send((movement.warp.T * row).sum(-1).T.copy(), self._first)
            self._warp = along_axes(nodes, list(map(stretching, size, nodes.shape)))

    def __getitem__(self, part: slice) -> Tensor:
        coordinates = self._first[part] + self._rest
        return coordinates if self._warp is None else coordinates.add_(self._warp[part])


def _zoomed(zooms: np.ndarray, centre: np.ndarray, size: np.ndarray) -> list[np.ndarray]:
    return [at + zoom * (np.arange(n) - (n - 1) / 2) for zoom, at, n in zip(zooms, centre, size, strict=True)]


def _nearest(source: Tensor, movement: Movement, centre: np.ndarray, size: np.ndarray) -> Tensor:
    if movement.zooms is not None:
        for axis, positions in enumerate(_zoomed(movement.zooms, centre + 0.5, size), 1):
            index = send(positions.clip(0, source.shape[axis] - 1).astype(int), source, torch.int64)
            last = axis == len(size)  # there `index_select` would use one core only
            source = (
                source.gather(-1, index.expand(*source.shape[:-1], -1))
                if last
                else source.index_select(axis, index)
            )
        return source
    axes = [_Coordinates(movement, axis, size, 1, at + 0.5, source) for axis, at in enumerate(centre)]
    moved = source.new_empty((len(source), *size))
    for part in slabs(moved[0]):
        index = moved.new_zeros((), dtype=torch.int32)
        for coordinates, length in zip(axes, source.shape[1:], strict=True):
            index = coordinates[part].clamp_(0, length - 1).int().add_(index, alpha=length)
        for channel, target in zip(source, moved, strict=True):
            target[part] = look_up(channel.reshape(-1), index)
    return moved


def _linear(source: Tensor, movement: Movement, centre: np.ndarray, size: np.ndarray) -> Tensor:
    extent = source.shape[1:]
    if movement.zooms is not None:
        taps = list(map(interpolation, _zoomed(movement.zooms, centre, size), extent))
        return stack([along_axes(channel, taps) for channel in source])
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


def _crop(
    volume: Tensor, low: Iterable[int], high: Iterable[int], device: torch.device, fill: float
) -> Tensor:
    box = [slice(None)]
    padding: list[int] = []
    for start, stop, length in zip(map(int, low), map(int, high), volume.shape[1:], strict=True):
        first, last = (min(max(end, 0), length) for end in (start, stop))
        before = min(max(-start, 0), stop - start)
        box.append(slice(first, last))
        padding[:0] = before, stop - start - before - (last - first)
    inside = volume[tuple(box)].to(device, non_blocking=True)
    return functional.pad(inside, padding, value=fill) if any(padding) else inside
