"""Scans as Slicer sends them, and results as it takes them: indexed (i, j, k), with i fastest in the file."""

from pathlib import Path

import numpy as np

from palettelab.data.volume import Volume
from palettelab.tensors.primitives import from_array
from palettelab.worker.reporting import Message

SLICES_AT_ONCE = 16  # a cache line of floats


def load(description: Message) -> Volume:
    return Volume(np.load(description["file"]), np.array(description["affine"]), description["name"])


def save(array: np.ndarray, path: Path) -> str:
    """A few slices at a time, so that no reordered copy of the whole is made."""
    with path.open("wb") as file:
        header = {"descr": array.dtype.str, "fortran_order": True, "shape": array.shape}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, array.shape[2], SLICES_AT_ONCE):
            slab = array.T[start : start + SLICES_AT_ONCE]
            if slab.dtype == np.float32:  # two moves that each stay in the cache take a third of one's time
                slab = from_array(slab.transpose(1, 2, 0)).permute(2, 0, 1).contiguous().numpy()
            file.write(np.ascontiguousarray(slab).data)
    return str(path)
