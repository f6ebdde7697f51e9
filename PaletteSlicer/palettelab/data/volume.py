"""A scan or label map in memory, and its file."""

import gzip
import math
import zlib
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel import orientations
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from palettelab.files import UserError, require_file
from palettelab.metrics.labelmaps import as_labels

IMAGE_ENDINGS = (".nii", ".nii.gz", ".mgz")
MOST_VOXELS = 2**30
_RAS = orientations.axcodes2ornt("RAS")
_MILLIMETRES = {1: 1000.0, 3: 0.001}  # by NIfTI's unit code: metres, microns
_DAMAGE = (ImageFileError, HeaderDataError, OSError, EOFError, ValueError, KeyError, TypeError, zlib.error)


@dataclass(frozen=True)
class Volume:
    """A 3-D array in its file's axis order; `affine` maps its indices to RAS millimetres."""

    array: np.ndarray
    affine: np.ndarray
    name: str = "the volume"
    header: Any = field(default=None, repr=False)

    @property
    def spacing(self) -> tuple[float, ...]:
        return tuple(np.linalg.norm(self.affine[:3, :3], axis=0).tolist())

    def in_ras(self) -> "Volume":
        """A view whose axes run closest to right, anterior and superior."""
        order = orientations.io_orientation(self.affine)
        affine = self.affine @ orientations.inv_ornt_aff(order, self.array.shape)
        return Volume(orientations.apply_orientation(self.array, order), affine, self.name)

    def with_ras_array(self, array: np.ndarray) -> "Volume":
        """An array laid out like `in_ras()`, put back on this volume's own grid."""
        order = orientations.ornt_transform(_RAS, orientations.io_orientation(self.affine))
        return replace(self, array=orientations.apply_orientation(array, order))


def read(path: str | PathLike[str]) -> Volume:
    """Read a NIfTI or MGZ file. A 2-D image gets a third axis of length 1."""
    path = Path(path)
    require_file(path)
    if not path.name.lower().endswith(IMAGE_ENDINGS):
        raise UserError(f"{path}: not a supported image. Use one of {', '.join(IMAGE_ENDINGS)}.")
    try:
        image: Any = nib.load(path, mmap=False)
        shape = _spatial_shape(image.shape, path)
        if path.suffix.lower() == ".gz":
            # nibabel stops short of the checksum, and so would accept some damaged files.
            image = type(image).from_bytes(gzip.decompress(path.read_bytes()))
        array = np.asarray(image.dataobj).reshape(shape, order="F")
    except (UserError, PermissionError):
        raise
    except _DAMAGE as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"{path}: the file is damaged or is not an image ({cause}).") from None
    if array.dtype.kind not in "iuf":
        raise UserError(f"{path}: the voxels are colours or complex numbers, not intensities.")
    header = image.header if isinstance(image, nib.Nifti1Image) else None
    affine = image.affine if header is None else _nifti_affine(header)
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise UserError(f"{path}: the header has no usable voxel size or orientation.")
    return Volume(array.astype(array.dtype.newbyteorder("="), copy=False), affine, str(path), header)


def read_labels(path: Path) -> Volume:
    volume = read(path)
    return replace(volume, array=as_labels(volume.array, volume.name))


def write(path: Path, volume: Volume) -> None:
    """Write a NIfTI file, with the geometry of the header that the volume was read with."""
    if volume.header is None:
        image = nib.Nifti1Image(volume.array, volume.affine)
        image.set_qform(volume.affine, code="scanner")
        image.set_sform(volume.affine, code="scanner")
        image.header.set_xyzt_units("mm")
    else:
        kind = nib.Nifti2Image if isinstance(volume.header, nib.Nifti2Header) else nib.Nifti1Image
        array = volume.array.reshape(volume.header.get_data_shape()[:3], order="F")
        image = kind(array, None, volume.header, dtype=array.dtype)
        image.header["cal_min"] = image.header["cal_max"] = 0
    nib.save(image, path)


def _spatial_shape(shape: tuple[int, ...], path: Path) -> tuple[int, ...]:
    size = " × ".join(map(str, shape))
    if math.prod(map(int, shape)) > MOST_VOXELS:
        raise UserError(f"{path}: {size} voxels is past the limit of {MOST_VOXELS:,}.")
    if math.prod(shape[3:]) != 1:
        raise UserError(f"{path}: this is a series ({size}). Save the one 3-D volume to use as its own file.")
    if min(shape) < 1 or sum(length > 1 for length in shape) < 2:
        raise UserError(f"{path}: {size} voxels is not a 2-D or 3-D image.")
    return (*shape, 1)[:3]


def _nifti_affine(header: Any) -> np.ndarray:
    """Where Slicer puts the image: by the qform, unless there is none or the sform is the scanner's."""
    use_qform = header["qform_code"] > 0 and header["sform_code"] != 1
    affine = np.array(header.get_qform() if use_qform else header.get_best_affine(), dtype=float)
    affine[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1.0)
    return affine
