"""Voxels as the bytes of a file: their order, and gzip."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from io import BufferedIOBase
from pathlib import Path

import numpy as np

try:  # several times as fast as zlib
    from isal.igzip import GzipFile
    from isal.isal_zlib import error as DeflateError
except ImportError:  # Slicer ships without it, and Review needs no installation
    from gzip import GzipFile  # type: ignore[assignment]
    from zlib import error as DeflateError  # type: ignore[assignment]

__all__ = ["DeflateError", "created", "gzipping", "in_file_order", "is_gzip", "opened"]

_TILE_VOXELS = 2**16


def is_gzip(file: Path) -> bool:
    return file.suffix.lower() in (".gz", ".mgz")


def opened(file: Path) -> BufferedIOBase:
    return GzipFile(file) if is_gzip(file) else file.open("rb")


@contextmanager
def created(file: Path) -> Iterator[BufferedIOBase]:
    with file.open("wb") as plain, gzipping(plain) if is_gzip(file) else nullcontext(plain) as stream:
        yield stream


def gzipping(stream: BufferedIOBase) -> BufferedIOBase:
    """With no name or time in its header, so that the same voxels give the same file."""
    return GzipFile("", "wb", 1, stream, mtime=0)


def in_file_order(array: np.ndarray) -> np.ndarray:
    """`np.asfortranarray`, by tiles that fit the cache where the axes must be turned."""
    if array.ndim < 3 or np.argmin(np.abs(array.strides)) == 0:
        return np.asfortranarray(array)
    ordered = np.empty(array.shape, array.dtype, order="F")
    across = 1 if abs(array.strides[1]) > abs(array.strides[2]) else 2
    step = max(1, _TILE_VOXELS * array.shape[across] // array.size)
    for start in range(0, array.shape[across], step):
        tile = (*[slice(None)] * across, slice(start, start + step))
        ordered[tile] = array[tile].copy("K")
    return ordered
