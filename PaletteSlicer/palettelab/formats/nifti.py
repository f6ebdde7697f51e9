"""NIfTI-1 and NIfTI-2, placed where Slicer places them."""

import logging
import math
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from palettelab.files import UserError
from palettelab.formats.stored import (
    StoredImage,
    first_bytes,
    not_intensities,
    read_block,
    require_within_limit,
)
from palettelab.formats.streams import created, in_file_order

log = logging.getLogger(__name__)
# Each field's offset and layout in NIfTI-1 and in NIfTI-2, by the size of the header.
_FIELDS = {
    "dim": {348: (40, "8h"), 540: (16, "8q")},
    "datatype": {348: (70, "h"), 540: (12, "h")},
    "pixdim": {348: (76, "4f"), 540: (104, "4d")},
    "start": {348: (108, "f"), 540: (168, "q")},
    "scaling": {348: (112, "2f"), 540: (176, "2d")},
    "units": {348: (123, "B"), 540: (500, "i")},
    "codes": {348: (252, "2h"), 540: (344, "2i")},
    "qform": {348: (256, "6f"), 540: (352, "6d")},
    "sform": {348: (280, "12f"), 540: (400, "12d")},
}
_TYPES = {
    2: "u1",
    4: "i2",
    8: "i4",
    16: "f4",
    64: "f8",
    256: "i1",
    512: "u2",
    768: "u4",
    1024: "i8",
    1280: "u8",
}
_COLOUR_OR_COMPLEX = (32, 128, 1792, 2048, 2304)
_MILLIMETRES = {1: 1000.0, 3: 0.001}  # by the unit's code: metres, microns
_SCANNER = 1


def open_nifti(file: Path) -> StoredImage:
    raw = first_bytes(file, 540)
    order = "<" if struct.unpack_from("<i", raw)[0] in (348, 540) else ">"
    if (size := struct.unpack_from(f"{order}i", raw)[0]) not in (348, 540):
        raise ValueError("it has no NIfTI header")
    if len(raw) < size:
        raise EOFError
    fields = {
        name: struct.unpack_from(order + places[size][1], raw, places[size][0])
        for name, places in _FIELDS.items()
    }
    [code], [start], (rank, *dim) = fields["datatype"], fields["start"], fields["dim"]
    if code in _COLOUR_OR_COMPLEX:
        raise not_intensities(file)
    if code not in _TYPES or not 1 <= rank <= 7 or not 0 <= start < 2**30:
        raise ValueError("its NIfTI header has impossible values")
    shape, count = (*dim[:rank], 1, 1)[:3], math.prod(dim[3:rank])
    require_within_limit(dim[:rank], file)  # before any warning about its placement
    slope, intercept = fields["scaling"]

    def load(which: range) -> np.ndarray:
        array = read_block(
            file, max(int(start), size + 4), np.dtype(order + _TYPES[code]), shape, count, which
        )
        if not slope or not math.isfinite(slope + intercept) or (slope, intercept) == (1, 0):
            return array
        scaled = array * np.float64(slope)
        return np.add(scaled, intercept, out=scaled) if intercept else scaled

    affine = _placement(fields, shape, float(np.finfo("f4" if size == 348 else "f8").eps), file)
    affine[:3] *= _MILLIMETRES.get(fields["units"][0] % 8, 1.0)
    return StoredImage(file, shape, count, affine, load, header=raw[:size])


def write_nifti(path: Path, array: np.ndarray, affine: np.ndarray, description: bytes = b"") -> None:
    """NIfTI-1 with only the grid and a description. A qform cannot hold a shear, and is then left out."""
    if max(array.shape) >= 2**15:
        raise UserError(f"{path.name}: NIfTI holds up to {2**15 - 1:,} voxels along an axis.")
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    third = -1 if np.linalg.det(affine[:3, :3]) < 0 else 1
    vector = _quaternion(affine[:3, :3] / (spacing * (1, 1, third)))
    qform = affine.astype(float)
    qform[:3, :3] = _rotation(vector, 0) * spacing * (1, 1, third)
    if not (fits := same_places(affine, qform, (*array.shape, 1)[:3])):
        log.warning("The grid is sheared. Slicer opens such a grid from a .seg.nrrd, but not from NIfTI.")
    fields = {
        "dim": (array.ndim, *array.shape, *[1] * (7 - array.ndim)),
        "datatype": [next(code for code, kind in _TYPES.items() if kind == array.dtype.str[1:])],
        "pixdim": (third, *spacing),
        "start": [352],
        "scaling": (1, 0),
        "units": [2],
        "codes": (_SCANNER * fits, _SCANNER),
        "qform": (*vector, *affine[:3, 3]),
        "sform": affine[:3].ravel(),
    }
    # The header's size, the bits of a voxel, the description and the magic.
    header = bytearray(struct.pack("<i68xh74x80s116x4s4x", 348, 8 * array.itemsize, description, b"n+1"))
    for name, values in fields.items():
        offset, layout = _FIELDS[name][348]
        struct.pack_into(f"<{layout}", header, offset, *values)
    with created(path) as stream:
        stream.write(header)
        stream.write(in_file_order(array.astype(array.dtype.newbyteorder("<"), copy=False)).ravel("F").data)


def is_sheared(affine: np.ndarray) -> bool:
    """By ITK's measure. Slicer then ignores a NIfTI file's sform."""
    directions = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return bool(np.abs(directions @ directions.T - np.eye(3)).max() > 1e-4)


def same_places(first: np.ndarray, second: np.ndarray, shape: Sequence[int]) -> bool:
    """Whether two affines put every voxel within a twentieth of a voxel of the same place."""
    corners = np.vstack([np.indices((2, 2, 2)).reshape(3, -1) * np.subtract(shape, 1)[:, None], np.ones(8)])
    return bool(np.abs((first - second) @ corners).max() < 0.05 * np.linalg.norm(first[:3, :3], axis=0).min())


def _placement(fields: dict[str, Any], shape: Sequence[int], precision: float, file: Path) -> np.ndarray:
    """By the sform if it is the scanner's or there is no qform, and otherwise by the qform."""
    qform_code, sform_code = (code if 0 < code <= 5 else 0 for code in fields["codes"])
    stated = np.abs(fields["pixdim"][1:])
    spacing = np.where(stated == 0, 1, stated)
    qform, sform = np.eye(4), np.eye(4)
    if not qform_code and not sform_code:
        log.warning("%s: has no orientation, and is taken as LAS. Slicer takes it as LPS.", file)
        qform[:3, :3] = np.diag(spacing * (-1, 1, 1))
        qform[:3, 3] = qform[:3, :3] @ (1 - np.array(shape)) / 2
        return qform
    third = -1 if fields["pixdim"][0] == -1 else 1
    qform[:3, :3] = _rotation(fields["qform"][:3], precision) @ np.diag(spacing * (1, 1, third))
    qform[:3, 3], sform[:3] = fields["qform"][3:], np.reshape(fields["sform"], (3, 4))
    if qform_code and sform_code != _SCANNER:
        return qform
    lengths = np.linalg.norm(sform[:3, :3], axis=0)
    if not np.isfinite(lengths).all() or not lengths.all():
        return qform if qform_code else sform
    if is_sheared(sform):
        if not qform_code or same_places(qform, sform, shape):
            return sform
        log.warning("%s: its sform is sheared, so it is placed by its qform, as in Slicer.", file)
        return qform
    if (differs := (stated > 0) & (np.abs(lengths - stated) > 1e-3) & (np.array(shape) > 1)).any():
        log.warning("%s: its sform has another voxel size than its pixdim, which counts, as in Slicer.", file)
        sform[:3, :3] *= np.where(differs, stated / lengths, 1)
    return sform


def _quaternion(rotation: np.ndarray) -> list[float]:
    """The vector part of the nearest rotation's, by Bar-Itzhack's eigenvector."""
    trace, skew = np.trace(rotation), (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]]
    matrix = np.block([[trace, skew], [skew[:, None], rotation + rotation.T - trace * np.eye(3)]])
    scalar, *vector = np.linalg.eigh(matrix)[1][:, -1].tolist()
    return [-part if scalar < 0 else part for part in vector]


def _rotation(vector: Sequence[float], precision: float) -> np.ndarray:
    """Of the unit quaternion with this vector part. A scalar part that is only rounding counts as zero."""
    v = np.array(vector, np.longdouble)
    rest = 1 - v @ v
    quaternion = np.array([np.sqrt(rest) if rest > 3 * precision else 0, *v])
    doubled = np.outer(quaternion, quaternion * (2 / (quaternion @ quaternion)))
    (x, y, z), products = doubled[0, 1:], np.triu(doubled[1:, 1:], 1)
    squares = np.diag(doubled)[1:]
    diagonal = np.diag(1 - (np.roll(squares, 1) + np.roll(squares, 2)))
    return diagonal + products + products.T + np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
