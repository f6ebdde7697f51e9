"""Which paths are images, what they are called, and which files they are made of.

An image is a file with one of `IMAGE_ENDINGS`, a folder with a DICOM series, or one `.dcm` file standing for
its series. `scan.nii.gz@2` is one volume of a 4-D file, counted from 0.
"""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from palettelab.files.errors import UserError, require_file

NIFTI, SEGMENTATION, DICOM = (".nii", ".nii.gz"), ".seg.nrrd", ".dcm"
IMAGE_ENDINGS = (*NIFTI, ".mgz", ".mgh", SEGMENTATION, ".seg.nhdr", ".nrrd", ".nhdr", ".mha", ".mhd")
_ENDINGS = "|".join(map(re.escape, (*IMAGE_ENDINGS, DICOM)))
_NAME = re.compile(rf"(.*?)({_ENDINGS})(?:@([0-9]{{1,9}}))?", re.I | re.S)
_DATA_FILE = re.compile(r"^(?:data ?file:|ElementDataFile *=) *(.+?)\s*$", re.I | re.M)


def image_ending(path: Path) -> str:
    """In lower case; empty if the name has none, as that of a DICOM folder."""
    return found[2].lower() if (found := _NAME.fullmatch(path.name)) else ""


def image_stem(path: Path) -> str:
    """An image's name without its ending. A volume of a 4-D file is numbered as nnU-Net's channels are."""
    if not (found := _NAME.fullmatch(path.name)):
        return Path(os.path.abspath(path)).name  # noqa: PTH100 (a link keeps its own name)
    return f"{found[1]}_{int(found[3]):04}" if found[3] else found[1]


def volume_path(file: Path, index: int) -> Path:
    """The path of one volume of a 4-D file."""
    return file.with_name(f"{file.name}@{index}")


def split_volume(path: Path) -> tuple[Path, int | None]:
    """The file or folder on disk, and the volume of it that the path chooses, if any."""
    found = _NAME.fullmatch(path.name)
    return (path.with_name(found[1] + found[2]), int(found[3])) if found and found[3] else (path, None)


def is_segmentation(path: Path) -> bool:
    """Whether this is Slicer's own format, which has names, colours and layers."""
    return image_ending(path).startswith(".seg.")


def is_image(path: Path) -> bool:
    """A file is judged by its name alone, and so need not exist."""
    return is_series(path) if path.is_dir() else bool(image_ending(path))


def is_series(folder: Path) -> bool:
    """Whether the folder is one DICOM scan: it has such files, and no subfolder or table of a cohort."""
    entries = _visible(folder) if folder.is_dir() else []
    if any(path.is_dir() or path.name == "dataset.json" for path in entries):
        return False
    dicom = len(list(islice(filter(_is_dicom, entries), 2)))
    # A lone DICOM file among other images is their structure set, say.
    return dicom > any(image_ending(path) in IMAGE_ENDINGS for path in entries)


def find_images(folder: Path, recursive: bool = False) -> list[Path]:
    """The images in a folder, in order, with each DICOM series as its folder. Hidden names are left out."""
    return list(_found(folder, recursive, {folder.resolve()}))


def image_exists(path: Path) -> bool:
    file = split_volume(path)[0]
    return file.is_file() or is_series(file)


def require_image(path: Path) -> None:
    file = split_volume(path)[0]
    if file.is_dir():
        if not is_series(file):
            raise UserError(f"{file}: this is a folder, and not that of one DICOM series.")
        return
    require_file(file)
    if not image_ending(file):
        raise UserError(
            f"{file}: not a supported image. Use a DICOM folder or one of {', '.join(IMAGE_ENDINGS)}."
        )


def image_files(path: Path) -> list[Path]:
    """Every existing file that the image is read from: to protect, or to see whether it has changed."""
    file, ending = split_volume(path)[0], image_ending(path)
    if file.is_dir() or (ending == DICOM and file.is_file()):
        return list(filter(_is_dicom, _visible(file if file.is_dir() else file.parent)))
    return list(filter(Path.is_file, [file, *data_files(file)])) if file.is_file() else []


def data_files(file: Path) -> list[Path]:
    """The file in which a detached header says its voxels are, unless it names a list or pattern of them."""
    if not image_ending(file).endswith((".nhdr", ".mhd")):
        return []
    with file.open(encoding="utf-8", errors="replace") as header:
        names = _DATA_FILE.findall(header.read(2**20))
    return [file.parent / name for name in names if not re.match(r"(LOCAL|LIST)\b|.*%\d*d", name, re.I)]


def _found(folder: Path, recursive: bool, above: set[Path]) -> Iterator[Path]:
    for path in _visible(folder):
        if not path.is_dir():
            if image_ending(path) in IMAGE_ENDINGS:
                yield path
            continue
        if not os.access(path, os.R_OK | os.X_OK):
            continue
        if is_series(path):
            yield path
        if recursive and path.resolve() not in above:
            yield from _found(path, recursive, above | {path.resolve()})


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _is_dicom(path: Path) -> bool:
    """By the mark after the preamble, since scanners give these files any name."""
    if image_ending(path) in IMAGE_ENDINGS or path.name.upper() == "DICOMDIR" or not path.is_file():
        return False
    if image_ending(path) == DICOM:
        return True
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"
