"""NRRD and MetaImage, through SimpleITK."""

import bz2
import math
import re
import tempfile
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from palettelab.files import UserError
from palettelab.files.images import data_files, image_ending
from palettelab.formats.stored import LPS, StoredImage

_CHUNK = 2**20
_ONE_AT_A_TIME = threading.Lock()  # ITK's NRRD library keeps its error messages in one place
_CUT_SHORT = re.compile(r"got only|but received|File cannot be read|hit end of header|EOF")
_BZIP2 = re.compile(rb"^encoding: *bz(ip)?2\s*$", re.M | re.I)


def open_itk(file: Path) -> StoredImage:
    for data in data_files(file):
        if not data.is_file():
            raise UserError(f"{file}: its voxels are in {data.name}, which is not there.")
    is_nrrd = image_ending(file).endswith(("nrrd", "nhdr"))
    reader = header_of(file, "NrrdImageIO" if is_nrrd else "MetaImageIO")
    size, rank = reader.GetSize(), reader.GetDimension()
    shape, count = (*size, 1, 1)[:3], math.prod(size[3:]) * reader.GetNumberOfComponents()
    space, affine = min(rank, 3), np.eye(4)
    matrix = np.reshape(reader.GetDirection(), (rank, rank)) * reader.GetSpacing()
    affine[:space, :space], affine[:space, 3] = matrix[:space, :space], reader.GetOrigin()[:space]

    def load(which: range) -> np.ndarray:
        with file.open("rb") as stream:
            start = stream.read(_CHUNK)
        if not is_nrrd:
            _require_intact(file, start)
        with _without_bzip2(file, start, 8 * count * math.prod(shape)) as plain:
            reader.SetFileName(str(plain))
            array = voxels_of(reader)
        # Components vary fastest, and a fourth axis slowest.
        array = np.moveaxis(array.reshape(-1, *shape[::-1], reader.GetNumberOfComponents()), -1, 0)
        return np.asfortranarray(array.reshape(count, *shape[::-1])[which.start : which.stop].T)

    fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys() if key.startswith("Segment")}
    return StoredImage(file, shape, count, LPS @ affine, load, fields)


def header_of(file: Path, kind: str) -> Any:
    """A reader that has read the header."""
    sitk = _simpleitk()
    reader = sitk.ImageFileReader()
    reader.SetImageIO(kind)
    reader.SetFileName(str(file))
    file.open("rb").close()  # so that a lack of permission is named as that
    with _itk_errors():
        reader.ReadImageInformation()
    return reader


def voxels_of(reader: Any) -> np.ndarray:
    with _itk_errors():
        return _simpleitk().GetArrayFromImage(reader.Execute())


def _simpleitk() -> Any:
    import SimpleITK

    return SimpleITK


@contextmanager
def _itk_errors() -> Iterator[None]:
    try:
        with _ONE_AT_A_TIME:
            yield
    except RuntimeError as error:
        if "allocate" in str(error) or "bad_alloc" in str(error):
            raise MemoryError from None
        if _CUT_SHORT.search(str(error)):
            raise EOFError from None
        raise ValueError(str(error).strip().splitlines()[-1].rpartition(": ")[2].rstrip(".")) from None


def _require_intact(file: Path, start: bytes) -> None:
    """ITK returns whatever a damaged, compressed MetaImage inflates to."""
    last = re.search(rb"^ElementDataFile *= *(.*?)\r?\n", start, re.M)
    if not last or not re.search(rb"^CompressedData *= *T", start[: last.end()], re.M | re.I):
        return
    sources = [(file, last.end())] if last[1].upper() == b"LOCAL" else [(one, 0) for one in data_files(file)]
    for source, offset in sources:
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        with source.open("rb") as stream:
            stream.seek(offset)
            while not inflater.eof and (data := stream.read(2**15)):
                inflater.decompress(data)
        if not inflater.eof:
            raise EOFError


@contextmanager
def _without_bzip2(file: Path, start: bytes, most_bytes: int) -> Iterator[Path]:
    """ITK is built without this encoding of NRRD, so it gets a raw copy."""
    header = re.split(rb"\r?\n\r?\n", start, maxsplit=1)[0]
    if not _BZIP2.search(header):
        yield file
        return
    lines = [line for line in header.splitlines() if not line.startswith((b"data file:", b"datafile:"))]
    source = next(iter(data_files(file)), file)
    with tempfile.TemporaryDirectory() as folder, source.open("rb") as stream:
        stream.seek(start.index(b"BZh", len(header)) if source == file else 0)
        try:
            data = bz2.BZ2File(stream).read(most_bytes + 1)
        except OSError as error:
            raise ValueError(error) from None
        copy = Path(folder, "raw.nrrd")
        copy.write_bytes(_BZIP2.sub(b"encoding: raw", b"\n".join(lines)) + b"\n\n" + data)
        yield copy
