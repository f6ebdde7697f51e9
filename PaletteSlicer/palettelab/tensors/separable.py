"""Resampling and filtering that acts on one axis after another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from palettelab.tensors.blur import gaussian_kernel
from palettelab.tensors.primitives import new_volume, send, slabs

BAND = 32  # outputs along the last axis that share one dense product
Band = tuple[slice, slice, Tensor]


@dataclass(frozen=True)
class Taps:
    """Each new position on an axis is a weighted sum of old ones. Both arrays are [new length, taps]."""

    sources: np.ndarray
    weights: np.ndarray

    def after(self, earlier: "Taps") -> "Taps":
        weights = self.weights[..., None] * earlier.weights[self.sources]
        return Taps(*(part.reshape(len(part), -1) for part in (earlier.sources[self.sources], weights)))

    def of(self, values: np.ndarray) -> np.ndarray:
        """Applied on the host to the second axis of an array, which then comes last."""
        return (np.moveaxis(values, 1, -1)[..., self.sources] * self.weights).sum(-1)


def along_axes(volume: Tensor, taps: Sequence[Taps]) -> Tensor:
    volume, bands, shape = volume.contiguous(), _bands(taps[-1], volume), [len(one.sources) for one in taps]
    # The last axis is the dearest, so it goes where the volume is smallest.
    if shape[-1] > volume.shape[-1]:
        volume = _mix_columns(volume, bands, new_volume((*volume.shape[:-1], shape[-1]), volume))
        for axis in reversed(range(volume.ndim - 1)):
            volume = _mix_rows(volume, axis, taps[axis])
        return volume
    result = new_volume(shape, volume)
    for part in slabs(result):
        slab = _mix_rows(volume, 0, Taps(taps[0].sources[part], taps[0].weights[part]))
        _mix_columns(_mix_rows(slab, 1, taps[1]) if volume.ndim == 3 else slab, bands, result[part])
    return result


def interpolation(positions: np.ndarray, length: int) -> Taps:
    """Reads an axis linearly at `positions`, with zero beyond its ends."""
    sources = np.floor(positions).astype(int)[:, None] + [0, 1]
    inside = sources.clip(0, length - 1)
    return Taps(inside, (1 - np.abs(sources - positions[:, None])) * (inside == sources))


def resizing(new: int, old: int) -> Taps:
    """A linear resize over the same field of view."""
    return interpolation(np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1), old)


def stretching(new: int, old: int) -> Taps:
    """Enlarges a grid of nodes whose first and last lie on the ends of the axis."""
    return interpolation(np.linspace(0, old - 1, new), old)


def blurring(positions: np.ndarray, length: int, sigma: float) -> Taps:
    """Reads a Gaussian blur of an axis at whole `positions`, reflecting at its ends."""
    kernel = gaussian_kernel(sigma)
    padded = np.pad(np.arange(length), len(kernel) // 2, "symmetric")
    return Taps(padded[positions[:, None] + np.arange(len(kernel))], np.tile(kernel, (len(positions), 1)))


def _mix_rows(volume: Tensor, axis: int, taps: Taps) -> Tensor:
    """Weighted sums of whole rows, which is what an embedding bag computes in one pass."""
    groups = torch.arange(volume.shape[:axis].numel(), device=volume.device)[:, None, None]
    mixed = functional.embedding_bag(
        (groups * volume.shape[axis] + send(taps.sources, groups)).flatten(0, 1),
        volume.view(-1, volume.shape[axis + 1 :].numel()),
        mode="sum",
        per_sample_weights=send(taps.weights, volume).repeat(len(groups), 1),
    )
    return mixed.view(*volume.shape[:axis], -1, *volume.shape[axis + 1 :])


def _bands(taps: Taps, like: Tensor) -> list[Band]:
    """Runs of outputs, each with the run of inputs that it reads and their dense matrix."""
    bands, width = [], BAND if like.is_cpu else len(taps.sources)
    for band in (slice(start, start + width) for start in range(0, len(taps.sources), width)):
        sources = taps.sources[band]
        first, last = int(sources.min()), int(sources.max())
        matrix = np.zeros((last + 1 - first, len(sources)))
        np.add.at(matrix, (sources - first, np.arange(len(sources))[:, None]), taps.weights[band])
        bands.append((band, slice(first, last + 1), send(matrix, like)))
    return bands


def _mix_columns(volume: Tensor, bands: list[Band], result: Tensor) -> Tensor:
    rows, mixed = volume.view(-1, volume.shape[-1]), result.view(-1, result.shape[-1])
    for outputs, inputs, matrix in bands:
        torch.mm(rows[:, inputs], matrix, out=mixed[:, outputs])
    return result
