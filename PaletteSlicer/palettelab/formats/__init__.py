"""Image files, read in one way for the commands and for Slicer's own process.

That process has no nibabel, and its SimpleITK reads neither NIfTI-2 nor MGZ, so those headers are read here.
"""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from palettelab.files.images import (
    DICOM,
    NIFTI,
    image_ending,
    is_segmentation,
    require_image,
    split_volume,
)
from palettelab.formats.dicom import open_dicom, slice_files
from palettelab.formats.itk import open_itk
from palettelab.formats.mgh import open_mgh
from palettelab.formats.nifti import open_nifti
from palettelab.formats.seg_nrrd import is_segmented, read_segmentation, read_segments, segments_named
from palettelab.formats.segments import Segment
from palettelab.formats.stored import Image, StoredImage, naming_damage
from palettelab.metrics.labelmaps import as_labels

log = logging.getLogger(__name__)
__all__ = ["judge_header", "open_image", "read_image", "read_label_image", "segments_in"]


def open_image(path: Path) -> StoredImage:
    """The header alone. What it shows to be past a limit or unusable is refused here."""
    require_image(path)
    file, ending = split_volume(path)[0], image_ending(path)
    with naming_damage(file):
        if file.is_dir() or ending == DICOM:
            return open_dicom(file)
        if ending in NIFTI:
            return open_nifti(file)
        return open_mgh(file) if ending in (".mgz", ".mgh") else open_itk(file)


def judge_header(path: Path) -> StoredImage | None:
    """As `open_image` does, but of a DICOM series only by the first slice, since each has a header."""
    file = split_volume(path)[0]
    if file.is_dir() or image_ending(path) == DICOM:
        slice_files(file)
        return None
    segments_named(stored := open_image(path))
    return stored


def read_image(path: Path) -> Image:
    """A segmentation's layers come as one label map."""
    stored = open_image(path)
    if is_segmented(stored) and split_volume(path)[1] is None:
        return read_segmentation(stored)
    return Image(stored.volume(path), stored.affine, header=stored.header)


def read_label_image(path: Path) -> Image:
    image = read_image(path)
    array = image.array
    if array.dtype.kind == "f" and np.isnan(array.min()):  # as SPM leaves them around a resliced mask
        log.warning("%s: has NaN voxels, which are taken as background.", path)
        array[np.isnan(array)] = 0
    return replace(image, array=as_labels(array, str(path)))


def segments_in(path: Path) -> tuple[Segment, ...]:
    """Those of a .seg.nrrd; none for any other file, which is not opened."""
    return read_segments(open_image(path)) if is_segmentation(path) else ()
