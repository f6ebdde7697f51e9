"""Resizing, and cutting a rotated, scaled or mirrored patch out of a volume in one resampling."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from palettelab.tensors.primitives import send


def resize(image: Tensor, shape: Sequence[int]) -> Tensor:
    """One 2-D or 3-D channel, linearly resampled to another shape over the same field of view."""
    mode = "trilinear" if image.ndim == 3 else "bilinear"
    return functional.interpolate(image[None, None], size=tuple(shape), mode=mode, align_corners=False)[0, 0]


def cut_patch(
    volume: Tensor,
    corner: Sequence[int],
    shape: Sequence[int],
    matrix: np.ndarray,
    device: torch.device,
    nearest: bool = False,
) -> Tensor:
    """The patch of `volume` [C, *space] at `corner`, on `device`, with zero beyond the volume.

    `matrix` maps offsets from the patch's centre to offsets in the volume, in voxels. Only the part of the
    volume that the patch touches is converted or moved. The result may share the volume's memory.
    """
    start, size = np.array(corner), np.array(shape)
    if np.allclose(np.abs(matrix), np.eye(len(size))):
        patch = _crop(volume, start, start + size, device)
        mirrored = [axis + 1 for axis in range(len(size)) if matrix[axis, axis] < 0]
        return patch.flip(mirrored) if mirrored else patch

    centre, reach = start + (size - 1) / 2, np.abs(matrix) @ (size - 1) / 2
    extent = np.array(volume.shape[1:])
    low = np.clip(np.floor(centre - reach).astype(int), 0, extent - 1)
    high = np.clip(np.ceil(centre + reach).astype(int) + 1, low + 1, extent)
    source = _crop(volume, low, high, device).float()
    # grid_sample wants positions from -1 to 1 across the source, with the last axis first.
    unit = 2 / (high - low)
    grid = send(((centre - low + 0.5) * unit - 1)[::-1].copy(), source)
    for axis, length in enumerate(size):
        steps = np.outer(np.arange(length) - (length - 1) / 2, (matrix[:, axis] * unit)[::-1])
        grid = grid.unsqueeze(-2) + send(steps, source)
    mode = "nearest" if nearest else "bilinear"
    return functional.grid_sample(source[None], grid[None], mode=mode, align_corners=False)[0].to(
        volume.dtype
    )


def _crop(volume: Tensor, low: np.ndarray, high: np.ndarray, device: torch.device) -> Tensor:
    extent = np.array(volume.shape[1:])
    first, last = np.clip(low, 0, extent), np.clip(high, 0, extent)
    inside = volume[(slice(None), *map(slice, first.tolist(), last.tolist()))].to(device, non_blocking=True)
    padding = np.column_stack([first - low, high - last])[::-1].ravel().tolist()
    return functional.pad(inside, padding) if any(padding) else inside
