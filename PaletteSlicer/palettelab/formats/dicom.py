"""A DICOM series. SimpleITK reads the slices; their order and the grid come from their positions."""

import math
import re
import struct
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from palettelab.files import UserError
from palettelab.files.images import image_files
from palettelab.formats.itk import header_of, voxels_of
from palettelab.formats.stored import LPS, StoredImage, not_intensities, require_within_limit

# The classes of objects without voxels: presentation states, raw data, reports, documents, RT structures and
# plans; and of those that are not scans: segmentations and doses.
_NO_SCAN = re.compile(rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.(11|66|88|104|481)\b")
_SERIES, _INSTANCE, _POSITION, _IMAGE_TYPE = "0020|000e", "0020|0013", "0020|0032", "0008|0008"
_BITS = "0028|0100"
_PIXELS, _END_OF_FRAMES = b"\xe0\x7f\x10\x00(?:O[BW]\x00\x00)?", b"\xfe\xff\xdd\xe0"
MOST_DRIFT = 0.1  # of a slice from its place on the grid, in slice distances


@dataclass(frozen=True)
class _Slice:
    """One file, which may also hold a whole volume. `affine` is to LPS."""

    file: Path
    reader: Any
    affine: np.ndarray

    def tag(self, key: str) -> str:
        return self.reader.GetMetaData(key).strip() if self.reader.HasMetaDataKey(key) else ""

    def is_like(self, other: "_Slice") -> bool:
        same_plane = np.allclose(self.affine[:3, :2], other.affine[:3, :2], atol=1e-3)
        return same_plane and self.reader.GetSize() == other.reader.GetSize()


def open_dicom(path: Path) -> StoredImage:
    """`path` is a folder with one series, or a file of the series to read."""
    slices = _series(path)
    first, size = slices[0], slices[0].reader.GetSize()
    if first.reader.GetNumberOfComponents() > 1:
        raise not_intensities(path)
    if len(slices) > 1 and not all(one.tag(_POSITION) or size[2] > 1 for one in slices):
        raise UserError(f"{path}: its slices have no positions, so they make no volume.")
    normal = np.cross(first.affine[:3, 0], first.affine[:3, 1])
    normal /= np.linalg.norm(normal)
    slices.sort(key=lambda one: one.affine[:3, 3] @ normal)
    positions = np.array([one.affine[:3, 3] for one in slices])
    starts = [0, *(np.flatnonzero(np.diff(positions @ normal) > 1e-2) + 1), len(slices)]
    # Slices at one position are of several volumes, such as echoes or times.
    places = [sorted(slices[start:stop], key=_instance) for start, stop in pairwise(starts)]
    if len({len(place) for place in places}) > 1 or (len(places) > 1 and size[2] > 1):
        raise UserError(f"{path}: some of its slices are missing or are there twice.")
    affine = places[0][0].affine.copy()
    if len(places) > 1:
        affine[:3, 2] = _step(positions[starts[:-1]], path)

    def load(which: range) -> np.ndarray:
        # Each slice has its own rescaling, and so perhaps its own type.
        planes = [_voxels(place[index]) for index in which for place in places]
        return np.concatenate(planes).reshape(len(which), -1, size[1], size[0]).T

    return StoredImage(path, (*size[:2], size[2] * len(places)), len(places[0]), LPS @ affine, load)


def slice_files(path: Path) -> list[Path]:
    """Of every series in the folder, which together are held to the limit on voxels."""
    files = [file for file in image_files(path) if _is_scan(file)]
    if not files or not (path.is_dir() or path in files):
        raise UserError(f"{path}: this DICOM is not a scan. Export structures or segments as .seg.nrrd.")
    require_within_limit((*_slice(files[0]).reader.GetSize()[:2], len(files)), path)
    return files


def _series(path: Path) -> list[_Slice]:
    groups: dict[str, list[list[_Slice]]] = defaultdict(list)
    for one in map(_slice, slice_files(path)):
        stacks = groups[one.tag(_SERIES)]
        if stack := next((stack for stack in stacks if stack[0].is_like(one)), None):
            stack.append(one)
        else:
            stacks.append([one])
    stacks = [stack for stacks in groups.values() for stack in stacks]
    if not path.is_dir():
        return next(stack for stack in stacks if any(one.file == path for one in stack))
    stacks = [stack for stack in stacks if "LOCALIZER" not in stack[0].tag(_IMAGE_TYPE)] or stacks
    if len(stacks) > 1:
        offer = ", ".join(f"{stack[0].file.name} ({len(stack)} files)" for stack in stacks[:8])
        raise UserError(
            f"{path}: holds {len(stacks)} series or orientations. Put each in a folder of its own, or choose "
            f"one by any of its .dcm files: {offer}."
        )
    return stacks[0]


def _is_scan(file: Path) -> bool:
    with file.open("rb") as stream:
        return not _NO_SCAN.search(stream.read(256))


def _slice(file: Path) -> _Slice:
    try:
        reader = header_of(file, "GDCMImageIO")
    except (ValueError, EOFError):
        raise _damaged(file) from None
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(reader.GetDirection(), (3, 3)) * reader.GetSpacing()
    affine[:3, 3] = reader.GetOrigin()
    return _Slice(file, reader, affine)


def _voxels(one: _Slice) -> np.ndarray:
    try:
        _require_whole(one)
        return voxels_of(one.reader)
    except (ValueError, EOFError):
        raise _damaged(one.file) from None


def _require_whole(one: _Slice) -> None:
    """Before version 2.6, SimpleITK fills up pixel data that was cut short."""
    size = math.prod(one.reader.GetSize()) * int(one.tag(_BITS) or 0) // 8
    data, length = one.file.read_bytes(), re.escape(struct.pack("<I", size + size % 2))
    if found := re.search(_PIXELS + b"(" + length + b"|\xff{4})", data):
        is_compressed = found[1] == b"\xff" * 4
        rest = data[found.end() :]
        if not (_END_OF_FRAMES in rest if is_compressed else len(rest) >= size):
            raise EOFError


def _damaged(file: Path) -> UserError:
    return UserError(f"{file}: this DICOM file is cut short or damaged. Copy or export it again.")


def _instance(one: _Slice) -> int:
    return int(one.tag(_INSTANCE) or 0)


def _step(positions: np.ndarray, path: Path) -> np.ndarray:
    """From one slice to the next. Under a tilted gantry it shears the grid."""
    step = (positions[-1] - positions[0]) / (len(positions) - 1)
    drift = positions - positions[0] - np.outer(np.arange(len(positions)), step)
    if np.linalg.norm(drift, axis=1).max() > MOST_DRIFT * np.linalg.norm(step):
        gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
        raise UserError(
            f"{path}: its slices are from {gaps.min():.3g} to {gaps.max():.3g} mm apart, so some may be "
            "missing. If none is, load the series in Slicer and export it on a regular grid."
        )
    return step
