"""Building blocks that keep a CPU in its cache and never make a GPU wait for the host."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from palettelab.formats.streams import in_file_order

SLAB_VOXELS = 480_000
SAMPLE_VOXELS = 24_000


def from_array(array: np.ndarray) -> Tensor:
    """A contiguous float tensor, which may share the array's memory."""
    flat = in_file_order(array.T).ravel("F")  # torch takes no reversed axis, even of length 1
    return torch.from_numpy(np.require(flat, np.float32, "W")).view(array.shape)


def finite(image: Tensor) -> Tensor:
    """A scan whose NaN and infinite voxels have its lowest value, as background."""
    if image.is_cpu and math.isfinite(image.sum()):
        return image
    usable = image.isfinite()
    return image.where(usable, image.where(usable, torch.inf).amin().nan_to_num(posinf=0))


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


def flat_strides(shape: Sequence[int]) -> np.ndarray:
    """How far apart the flat positions of neighbours are, along each axis."""
    return np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


def coordinates(positions: Tensor, shape: Sequence[int]) -> list[Tensor]:
    """The index along each axis of flat positions."""
    found = []
    for length in reversed(shape[1:]):
        rows = positions // length
        found.append(positions.sub(rows, alpha=length))
        positions = rows
    return [positions, *reversed(found)]


def new_volume(shape: Sequence[int], like: Tensor, zeros: bool = False) -> Tensor:
    """A float volume. NumPy asks the system for huge pages, which are far quicker to first touch."""
    if like.is_cpu:
        return torch.from_numpy((np.zeros if zeros else np.empty)(shape, np.float32))
    return (like.new_zeros if zeros else like.new_empty)(shape, dtype=torch.float32)


def copy_of(image: Tensor) -> Tensor:
    return new_volume(image.shape, image).copy_(image)


def stack(images: Sequence[Tensor]) -> Tensor:
    """`torch.stack` for float images, without the copy if there is just one."""
    if len(images) == 1:
        return images[0][None]
    return torch.stack(list(images), out=new_volume((len(images), *images[0].shape), images[0]))


def look_up(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]` for a 1-D table. On a CPU, both routes are thrice as fast as `take`."""
    if index.ndim == 1:
        return table.index_select(0, index.long())
    return table.expand(*index.shape[:-1], -1).gather(-1, index.long())


def map_by(table: Tensor, index: Tensor, values: Tensor, out: Tensor) -> Tensor:
    """Each value through the affine map `table[index]`. As `offset + slope * 1j`, a map is one look-up."""
    maps = look_up(table, index)
    return torch.addcmul(maps.real, maps.imag, values, out=out)


def count_below(edges: Tensor, values: Tensor) -> Tensor:
    """How many of a few ascending edges lie below each value, in a byte."""
    if not values.is_cpu:
        return torch.bucketize(values, edges).byte()
    count = np.zeros(values.shape, np.uint8)
    for edge in edges.numpy():  # NumPy compares six times as fast as torch
        count += (values.numpy() > edge).view(np.uint8)
    return torch.from_numpy(count)


def worth_visiting(needed: Tensor) -> Tensor:
    """Places that cover a flat mask: its own on a CPU, and all on a GPU, which is not asked for them."""
    if needed.is_cpu:
        return torch.from_numpy(np.flatnonzero(needed.numpy()))
    return torch.arange(len(needed), device=needed.device)


def sum_by(index: Tensor, values: Tensor, size: int) -> Tensor:
    """The sum of `values` for each of `size` indices. Unlike `bincount`, it does not wait for a GPU."""
    return values.new_zeros(size).scatter_add_(0, index.long(), values)


def count_by(index: Tensor, size: int) -> Tensor:
    """How often each of `size` indices occurs."""
    flat = index.reshape(-1)
    return (
        flat.bincount(minlength=size)
        if flat.is_cpu
        else sum_by(flat, flat.new_ones((), dtype=torch.int64).expand(len(flat)), size)
    )


def gaussian_noise(like: Tensor, seed: int) -> Tensor:
    """Standard normal noise that a seed replays on the same kind of device."""
    generator = torch.Generator("cuda" if like.is_cuda else "cpu").manual_seed(seed)
    return new_volume(like.shape, like).normal_(generator=generator)
