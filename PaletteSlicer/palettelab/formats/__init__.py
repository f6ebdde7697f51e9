"""Image files, read in one way for the commands and for Slicer's own process.

That process has no nibabel, and its SimpleITK reads neither NIfTI-2 nor MGZ, so those headers are read here.
"""

from collections.abc import Iterable
from pathlib import Path

from palettelab.files.images import (
    DICOM,
    NIFTI,
    image_ending,
    is_image,
    is_segmentation,
    require_image,
    split_volume,
)
from palettelab.formats.dicom import open_dicom
from palettelab.formats.itk import open_itk
from palettelab.formats.mgh import open_mgh
from palettelab.formats.nifti import open_nifti
from palettelab.formats.seg_nrrd import is_segmented, read_segmentation, read_segments
from palettelab.formats.segments import Segment
from palettelab.formats.stored import Image, StoredImage, naming_damage

__all__ = ["open_image", "read_image", "require_sound_headers", "segments_in"]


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


def require_sound_headers(paths: Iterable[Path | None]) -> None:
    """For a command to call before it imports torch. Paths that are not named as images are passed over."""
    for path in paths:
        if path and is_image(path):
            open_image(path)


def read_image(path: Path) -> Image:
    """A segmentation's layers come as one label map."""
    stored = open_image(path)
    if is_segmented(stored) and split_volume(path)[1] is None:
        return read_segmentation(stored)
    return Image(stored.volume(path), stored.affine, header=stored.header)


def segments_in(path: Path) -> tuple[Segment, ...]:
    """Those of a .seg.nrrd; none for any other file, which is not opened."""
    return read_segments(open_image(path)) if is_segmentation(path) else ()
