"""A review's images, through the SimpleITK that Slicer ships with. A thread can run all of it."""

import gzip
import math
import zlib
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK

from palettelab.files import UserError, require_file
from palettelab.files.atomic import staged_files
from palettelab.metrics.labelmaps import as_labels, bounding_box
from palettelab.review import overlays
from palettelab.review.overlays import Overlay
from palettelab.review.worklist import Case, Worklist

sitk: Any = SimpleITK
MOST_OTHERS = 3


@dataclass(frozen=True)
class Scan:
    """Voxels indexed (k, j, i), with ITK's geometry and nothing else of the file's header."""

    array: np.ndarray
    origin: tuple[float, ...]
    spacing: tuple[float, ...]
    direction: tuple[float, ...]

    @property
    def ijkToRas(self) -> np.ndarray:
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = np.reshape(self.direction, (3, 3)) * self.spacing, self.origin
        return np.diag([-1, -1, 1, 1]) @ matrix

    @property
    def sliceAxis(self) -> int:
        """Of i, j and k: the one across the plane in which thick slices were acquired, or else the axial."""
        thickness = np.where(np.array(self.array.shape[::-1]) == 1, np.inf, self.spacing)
        isThick = thickness.max() > 1.5 * thickness.min()
        return int(thickness.argmax() if isThick else np.abs(self.direction[6:]).argmax())

    def image(self, array: np.ndarray) -> Any:
        image = sitk.GetImageFromArray(array, isVector=False)
        image.SetOrigin(self.origin)
        image.SetSpacing(self.spacing)
        image.SetDirection(self.direction)
        return image


@dataclass(frozen=True)
class LoadedCase:
    """`scans` and `windows` start with the case's own contrast. `lesions` are points in RAS.

    `corners` are those of the box around every labelled voxel, in RAS too.
    """

    case: Case
    scans: list[tuple[str, Scan]]
    windows: list[tuple[float, float]]
    masks: list[np.ndarray]
    byLabel: list[Overlay]
    byOutcome: list[Overlay]
    lesions: list[np.ndarray]
    corners: list[np.ndarray]

    @property
    def scan(self) -> Scan:
        return self.scans[0][1]


def readScan(path: Path) -> Scan:
    require_file(path)
    try:
        image = sitk.ReadImage(str(path))
        if image.HasMetaDataKey("vox_offset"):
            _requireWhole(path, image)
    except (RuntimeError, EOFError, gzip.BadGzipFile, zlib.error):
        raise UserError(f"{path}: the file is damaged, or is not a NIfTI, NRRD or MetaImage file.") from None
    if image.GetDimension() == 2:
        image = sitk.JoinSeries(image)
    if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise UserError(f"{path}: has several values in each voxel, as a series or overlapping segments do.")
    return Scan(sitk.GetArrayFromImage(image), image.GetOrigin(), image.GetSpacing(), image.GetDirection())


def _requireWhole(path: Path, image: Any) -> None:
    """ITK reads a NIfTI that was cut short without a word."""
    size = len(gzip.decompress(path.read_bytes())) if path.suffix.lower() == ".gz" else path.stat().st_size
    voxelBytes = math.prod(image.GetSize()) * int(image.GetMetaData("bitpix")) // 8
    if size < float(image.GetMetaData("vox_offset")) + voxelBytes:
        raise EOFError


def readLabels(path: Path, onto: Scan) -> np.ndarray:
    """The labels on a scan's grid, matched in world space."""
    found = readScan(path)
    labels = as_labels(found.array, str(path))
    if labels.shape == onto.array.shape and np.allclose(found.ijkToRas, onto.ijkToRas, rtol=0, atol=1e-4):
        return labels
    grid = onto.image(np.zeros(onto.array.shape, np.uint8))
    moved = sitk.Resample(found.image(labels), grid, sitk.Transform(), sitk.sitkNearestNeighbor)
    aligned = sitk.GetArrayFromImage(moved)
    if labels.any() and not aligned.any():
        raise UserError(f"{path}: its labels lie outside the scan.")
    return aligned


def readReference(case: Case, onto: Scan) -> np.ndarray | None:
    return overlays.mapped(readLabels(case.reference, onto), case.mapping) if case.reference else None


def loadCase(worklist: Worklist, case: Case) -> LoadedCase:
    scan = readScan(case.image)
    scans = [(case.own_contrast, scan), *((name, readScan(path)) for name, path in case.others[:MOST_OTHERS])]
    masks = [readLabels(mask.file, scan) for mask in case.masks]
    byOutcome, wanted = [], None
    if (reference := readReference(case, scan)) is not None:
        byOutcome = [overlays.by_outcome(mask, reference, case.scored, worklist.ignore) for mask in masks]
        wanted = (overlays.comparable(reference, case.scored) != 0) & (reference != (worklist.ignore or 0))
    centres = overlays.lesion_centres(masks, wanted, 2 - scan.sliceAxis)
    box = bounding_box(np.logical_or.reduce([one for one in (*masks, wanted) if one is not None]))
    corners = product(*((side.start - 1, side.stop) for side in box)) if box else ()
    return LoadedCase(
        case=case,
        scans=scans,
        windows=[overlays.window(one.array) for _name, one in scans],
        masks=masks,
        byLabel=overlays.by_label(masks, worklist.label_names),
        byOutcome=byOutcome,
        lesions=[(scan.ijkToRas @ (*centre[::-1], 1))[:3] for centre in centres],
        corners=[(scan.ijkToRas @ (*corner[::-1], 1))[:3] for corner in corners],
    )


def writeScan(path: Path, grid: Scan, array: np.ndarray) -> None:
    with staged_files(path.parent) as stage:
        try:
            sitk.WriteImage(grid.image(array), str(stage / path.name))
            readScan(stage / path.name)  # ITK does not always notice a full disk
        except (RuntimeError, UserError):
            raise UserError(f"{path}: this file could not be written. Is the disk full?") from None


def rewriteCase(case: Case, coded: Case) -> None:
    """Every mask gets the scan's grid and one voxel type, so that its header says nothing of its maker."""
    scan = readScan(case.image)
    if not coded.image.exists():
        writeScan(coded.image, scan, scan.array)
    for (_name, path), (_name, copy) in zip(case.others, coded.others, strict=True):
        if not copy.exists():
            other = readScan(path)
            writeScan(copy, other, other.array)
    for mask, codedMask in zip(case.masks, coded.masks, strict=True):
        writeScan(codedMask.file, scan, readLabels(mask.file, scan).astype(np.uint16))
    if coded.reference and (reference := readReference(case, scan)) is not None:
        writeScan(coded.reference, scan, reference)
