"""A scan or label map in memory, and its file."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from os import PathLike
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel import orientations

from palettelab.files.images import is_segmentation
from palettelab.formats import open_image, read_image, read_label_image
from palettelab.formats.nifti import write_nifti
from palettelab.formats.seg_nrrd import write_segmentation
from palettelab.formats.segments import Segment
from palettelab.formats.streams import created, in_file_order

_RAS = orientations.axcodes2ornt("RAS")


@dataclass(frozen=True)
class Volume:
    """A 3-D array in its file's axis order; `affine` maps its indices to RAS millimetres.

    `header` is that of its NIfTI file, and `segments` are those of its .seg.nrrd.
    """

    array: np.ndarray
    affine: np.ndarray
    name: str = "the volume"
    header: bytes | None = field(default=None, repr=False)
    segments: tuple[Segment, ...] = field(default=(), repr=False)

    @property
    def spacing(self) -> tuple[float, ...]:
        return tuple(np.linalg.norm(self.affine[:3, :3], axis=0).tolist())

    def in_ras(self) -> "Volume":
        """A view whose axes run closest to right, anterior and superior."""
        order, to_own = _turn(tuple(self.affine.flat), self.array.shape)
        return Volume(orientations.apply_orientation(self.array, order), self.affine @ to_own, self.name)

    def with_ras_array(self, array: np.ndarray) -> "Volume":
        """An array laid out like `in_ras()`, put back on this volume's own grid."""
        order = orientations.ornt_transform(_RAS, orientations.io_orientation(self.affine))
        return replace(self, array=orientations.apply_orientation(array, order))


@lru_cache(maxsize=64)
def _turn(affine: tuple[float, ...], shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The orientation, and the map from indices in RAS order to the grid's own. It is asked for often."""
    order = orientations.io_orientation(np.reshape(affine, (4, 4)))
    return order, orientations.inv_ornt_aff(order, shape)


def read(path: str | PathLike[str]) -> Volume:
    """Read NIfTI, MGZ, NRRD, MetaImage or a DICOM series. A 2-D image gets a third axis of length 1.

    `scan.nii.gz@2` is one volume of a 4-D file, counted from 0.
    """
    return Volume(**vars(read_image(Path(path))), name=str(Path(path)))


def read_labels(path: Path) -> Volume:
    return Volume(**vars(read_label_image(path)), name=str(path))


def read_grid(path: Path) -> Volume:
    """Zeros that take no memory, on the grid that the image's header gives."""
    stored = open_image(path)
    return Volume(np.broadcast_to(np.uint8(0), stored.shape), stored.affine, str(path))


def count_volumes(path: Path) -> int:
    """How many a file holds, by its header."""
    return open_image(path).count


def write(path: Path, volume: Volume, description: bytes = b"") -> None:
    """Write a .seg.nrrd with the volume's segments, or NIfTI with the header that it was read with."""
    if is_segmentation(path):
        write_segmentation(path, volume.array, volume.affine, volume.segments)
    elif volume.header:
        with created(path) as stream:
            _with_header(volume, volume.header, description).to_stream(stream)
    else:
        write_nifti(path, volume.array, volume.affine, description)


def _with_header(volume: Volume, stored: bytes, description: bytes) -> nib.Nifti1Image:
    kind = nib.Nifti1Image if len(stored) == nib.Nifti1Header.sizeof_hdr else nib.Nifti2Image
    header = kind.header_class(stored, check=False)
    header["cal_min"] = header["cal_max"] = header["intent_code"] = header["vox_offset"] = 0
    header["magic"], header["descrip"] = header.single_magic, description
    array = in_file_order(volume.array).reshape(header.get_data_shape()[:3], order="F")
    return kind(array, None, header, dtype=array.dtype)
