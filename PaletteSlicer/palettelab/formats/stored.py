"""An image on disk: what its header says, the limits on that, and its voxels on demand."""

import gzip
import math
import struct
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from palettelab.files import UserError
from palettelab.files.images import split_volume
from palettelab.formats.segments import Segment
from palettelab.formats.streams import DeflateError, is_gzip, opened

MOST_VOXELS = 2**30
LPS = np.diag([-1.0, -1, 1, 1])  # to RAS, and back
_CHUNK, _MOST_TRAILING = 2**20, 2**26


class PastLimit(UserError):
    """A header that promises more than the product takes."""


@dataclass(frozen=True)
class Image:
    """One volume that has been read."""

    array: np.ndarray
    affine: np.ndarray
    segments: tuple[Segment, ...] = ()
    header: bytes | None = None


@dataclass(frozen=True)
class StoredImage:
    """`count` volumes of one `shape`, indexed (i, j, k); `affine` maps indices to RAS millimetres.

    `load` gives some of the volumes, along a fourth axis. `fields` are the text fields of a NRRD header, and
    `header` is a NIfTI file's own, for outputs to keep.
    """

    file: Path
    shape: tuple[int, ...]
    count: int
    affine: np.ndarray
    load: Callable[[range], np.ndarray]
    fields: Mapping[str, str] = field(default_factory=dict)
    header: bytes | None = None

    def __post_init__(self) -> None:
        sizes = (*self.shape, self.count) if self.count != 1 else self.shape
        require_within_limit(sizes, self.file)
        if min(sizes) < 1:
            raise UserError(f"{self.file}: the file is damaged: its header says {dimensions(sizes)} voxels.")
        if not np.isfinite(self.affine).all() or np.linalg.matrix_rank(self.affine[:3, :3]) < 3:
            raise UserError(f"{self.file}: the header has no usable voxel size or orientation.")

    def volumes(self, which: range) -> np.ndarray:
        with naming_damage(self.file):
            array = self.load(which)
        if array.dtype.kind not in "iuf":
            raise not_intensities(self.file)
        return array

    def volume(self, path: Path) -> np.ndarray:
        """The one that the path chooses, or the only one."""
        index = split_volume(path)[1]
        if sum(length > 1 for length in self.shape) < 2:
            raise UserError(f"{self.file}: {dimensions(self.shape)} voxels is not a 2-D or 3-D image.")
        if index is None and self.count > 1:
            raise UserError(
                f"{self.file}: this is a series of {self.count} volumes ({dimensions(self.shape)} each). "
                f"Choose one by its number, from {self.file.name}@0 to {self.file.name}@{self.count - 1}."
            )
        if (index := index or 0) >= self.count:
            raise UserError(f"{path}: the file's volumes are numbered from 0 to {self.count - 1}.")
        return self.volumes(range(index, index + 1))[..., 0]


def dimensions(sizes: Sequence[int]) -> str:
    return " × ".join(map(str, sizes))


def require_within_limit(sizes: Sequence[int], file: Path) -> None:
    if math.prod(sizes) > MOST_VOXELS:
        raise PastLimit(f"{file}: {dimensions(sizes)} voxels is past the limit of {MOST_VOXELS:,}.")


def not_intensities(file: Path) -> UserError:
    return UserError(f"{file}: the voxels are colours or complex numbers, not intensities.")


@contextmanager
def naming_damage(file: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (EOFError, struct.error):
        raise UserError(f"{file}: the file is damaged: it is cut short. Copy or export it again.") from None
    except (gzip.BadGzipFile, DeflateError, zlib.error, ValueError) as error:  # type: ignore[misc]
        raise UserError(f"{file}: the file is damaged or is not an image ({error}).") from None


def first_bytes(file: Path, count: int) -> bytes:
    with opened(file) as stream:
        return stream.read(count)


def read_block(
    file: Path, start: int, dtype: np.dtype, shape: Sequence[int], count: int, which: range
) -> np.ndarray:
    """Some of `count` volumes that follow each other from the byte `start` on, with i fastest."""
    size = math.prod(shape) * dtype.itemsize
    end = start + count * size
    # Deflate shrinks by a factor of 1032 at most, so a header that promises more needs no memory to refute.
    if file.stat().st_size * (1032 if is_gzip(file) else 1) < end:
        raise EOFError
    data = np.empty(size * len(which), np.uint8)
    with opened(file) as stream:
        stream.seek(start + which.start * size)
        for at in range(0, len(data), _CHUNK):
            stream.readinto(data[at : at + _CHUNK].data)
        if stream.seek(end) < end:
            raise EOFError
        stream.seek(end + _MOST_TRAILING)  # gzip checks its sum only at the very end
    array = data.view(dtype.newbyteorder("="))
    if not dtype.isnative:
        array.byteswap(inplace=True)
    return array.reshape((*shape, len(which)), order="F")
