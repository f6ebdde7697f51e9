"""Resampling and filtering that is one small matrix per axis."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from palettelab.tensors.blur import REACH
from palettelab.tensors.primitives import new_volume, send

BAND = 32  # outputs along the last axis that share one dense product


def along_axes(volume: Tensor, matrices: Sequence[np.ndarray]) -> Tensor:
    """Apply to each axis its matrix [new length, old length], at a cost set by the nonzero weights."""
    # The last axis is the dearest, so it goes where the volume is smallest.
    order = list(range(volume.ndim))
    for axis in reversed(order) if len(matrices[-1]) > volume.shape[-1] else order:
        apply = _mix_columns if axis == volume.ndim - 1 else _mix_rows
        volume = apply(volume.contiguous(), axis, matrices[axis])
    return volume


def interpolation(positions: np.ndarray, length: int) -> np.ndarray:
    """The matrix that reads an axis linearly at `positions`, with zero beyond its ends."""
    return np.maximum(0, 1 - np.abs(positions[:, None] - np.arange(length)))


def resizing(new: int, old: int) -> np.ndarray:
    """The matrix of a linear resize over the same field of view."""
    return interpolation(np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1), old)


def stretching(new: int, old: int) -> np.ndarray:
    """The matrix that enlarges a grid of nodes whose first and last lie on the ends of the axis."""
    return interpolation(np.linspace(0, old - 1, new), old)


def blurring(positions: np.ndarray, length: int, sigma: float) -> np.ndarray:
    """The matrix that reads a Gaussian blur of an axis at whole `positions`, reflecting at its ends."""
    radius = int(REACH * sigma)
    shifts = np.arange(-radius, radius + 1)
    taps = np.exp(-0.5 * (shifts / sigma) ** 2)
    reflected = np.pad(np.arange(length), radius, "symmetric")
    matrix = np.zeros((len(positions), length))
    np.add.at(
        matrix, (np.arange(len(matrix))[:, None], reflected[positions[:, None] + shifts + radius]), taps
    )
    return matrix / taps.sum()


def _mix_rows(volume: Tensor, axis: int, matrix: np.ndarray) -> Tensor:
    """Weighted sums of whole rows, which is what an embedding bag computes in one pass."""
    targets, sources = np.nonzero(matrix)
    groups = torch.arange(volume.shape[:axis].numel(), device=volume.device)[:, None]
    firsts = np.searchsorted(targets, np.arange(len(matrix)))
    mixed = functional.embedding_bag(
        (groups * volume.shape[axis] + send(sources, groups)).view(-1),
        volume.view(-1, volume.shape[axis + 1 :].numel()),
        (groups * len(sources) + send(firsts, groups)).view(-1),
        mode="sum",
        per_sample_weights=send(matrix[targets, sources], volume).repeat(len(groups)),
    )
    return mixed.view(*volume.shape[:axis], len(matrix), *volume.shape[axis + 1 :])


def _mix_columns(volume: Tensor, axis: int, matrix: np.ndarray) -> Tensor:
    result = new_volume((*volume.shape[:axis], len(matrix)), volume)
    rows, mixed = volume.view(-1, volume.shape[axis]), result.view(-1, len(matrix))
    weights = send(matrix.T.copy(), volume)
    width = BAND if volume.is_cpu else len(matrix)
    for start in range(0, len(matrix), width):
        band = slice(start, start + width)
        used = np.flatnonzero(matrix[band].any(0))
        span = slice(used[0], used[-1] + 1) if len(used) else slice(0, 1)
        torch.mm(rows[:, span], weights[span, band], out=mixed[:, band])
    return result
