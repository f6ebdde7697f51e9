"""Building blocks that keep a CPU in its cache and never make a GPU wait for the host."""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

SLAB_VOXELS = 200_000
SAMPLE_VOXELS = 24_000


def from_array(array: np.ndarray) -> Tensor:
    """A contiguous float tensor of a scan. NaN and infinite voxels get its lowest value, as background."""
    # torch reorders axes several times faster than NumPy, but takes no reversed ones.
    reversed_axes = tuple(axis for axis, stride in enumerate(array.strides) if stride < 0)
    stored = np.require(np.flip(array, reversed_axes), np.float32, "W")
    tensor = torch.from_numpy(stored).contiguous()
    if reversed_axes:
        tensor = tensor.flip(reversed_axes)
    if not tensor.sum().isfinite():
        finite = tensor.isfinite()
        tensor = tensor.where(finite, tensor[finite].min() if finite.any() else 0.0)
    return tensor


def send(values: ArrayLike, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """A few numbers from the host, on the device of `like` and by default in its type."""
    return torch.as_tensor(values, dtype=dtype or like.dtype).to(like.device, non_blocking=True)


def slabs(volume: Tensor, thinnest: int = 1) -> list[slice]:
    """Runs of the first axis to work on in turn: cache-sized on the CPU, the whole axis elsewhere."""
    length = len(volume)
    step = max(thinnest, SLAB_VOXELS * length // volume.numel()) if volume.is_cpu else length
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def sample_positions(volume: Tensor) -> Tensor:
    """Flat positions of a fixed random sample of voxels, in random order."""
    return send(_sample_positions(volume.numel()), volume, torch.int64)


@lru_cache(maxsize=32)
def _sample_positions(count: int) -> np.ndarray:
    return np.random.default_rng(0).choice(count, min(count, SAMPLE_VOXELS), replace=False)


def nonzero_positions(flat: Tensor) -> Tensor | slice:
    """An index that covers every non-zero value: just those on the CPU, everything elsewhere."""
    return torch.from_numpy(np.flatnonzero(flat.numpy() != 0)) if flat.is_cpu else slice(None)


def look_up(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]` for a 1-D table, by the fastest route."""
    return table.index_select(0, index.reshape(-1)).view(index.shape)


def sum_by(index: Tensor, values: Tensor, size: int) -> Tensor:
    """The sum of `values` for each of `size` indices. Unlike `bincount`, it does not wait for a GPU."""
    return values.new_zeros(size).scatter_add_(0, index, values)


def gaussian_noise(like: Tensor, seed: int) -> Tensor:
    """Standard normal noise that a seed replays on the same kind of device."""
    generator = torch.Generator("cuda" if like.is_cuda else "cpu").manual_seed(seed)
    return torch.empty_like(like).normal_(generator=generator)


def instance_norm(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """On the CPU, batch normalisation of each sample alone is the same thing, and fast in channels-last."""
    if not features.is_cpu:
        return functional.instance_norm(features, weight=weight, bias=bias)
    return torch.cat(
        [functional.batch_norm(one, None, None, weight, bias, True) for one in features.split(1)]
    )
