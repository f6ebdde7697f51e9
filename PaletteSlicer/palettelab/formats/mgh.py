"""FreeSurfer's MGH and MGZ."""

import struct
from functools import partial
from pathlib import Path

import numpy as np

from palettelab.formats.stored import StoredImage, first_bytes, read_block

_TYPES = {0: ">u1", 1: ">i4", 3: ">f4", 4: ">i2", 10: ">u2"}
_START = 284
# Without a geometry, a volume is coronal, with voxels of 1 mm around the origin.
_DEFAULT = (1, 1, 1, -1, 0, 0, 0, 0, -1, 0, 1, 0, 0, 0, 0)


def open_mgh(file: Path) -> StoredImage:
    raw = first_bytes(file, _START)
    version, *shape, count, code, _, is_placed = struct.unpack_from(">7ih", raw)
    if version % 256 != 1 or code not in _TYPES:  # FreeSurfer 8 keeps an intent in the version's upper bytes
        raise ValueError("it has no MGH header")
    geometry = struct.unpack_from(">15f", raw, 30) if is_placed > 0 else _DEFAULT
    spacing, *directions, centre = np.array(geometry, np.float32).reshape(5, 3)
    affine = np.eye(4, dtype=np.float32)
    affine[:3, :3] = np.transpose(directions) * spacing
    affine[:3, 3] = centre - affine[:3, :3] @ np.array(shape, float) / 2
    load = partial(read_block, file, _START, np.dtype(_TYPES[code]), shape, count)
    return StoredImage(file, tuple(shape), count, affine.astype(float), load)
