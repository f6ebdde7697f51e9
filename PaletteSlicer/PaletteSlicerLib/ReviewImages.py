"""A review's images, read without the backend. A thread can run all of it."""

from dataclasses import dataclass
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from palettelab.files import UserError
from palettelab.formats import open_image, read_image, read_label_image
from palettelab.formats.nifti import same_places, write_nifti
from palettelab.formats.stored import LPS
from palettelab.metrics.labelmaps import bounding_box
from palettelab.review import overlays
from palettelab.review.overlays import Overlay
from palettelab.review.worklist import Case, Mask, Worklist

MOST_OTHERS = 3


@dataclass(frozen=True)
class Scan:
    """Voxels indexed (k, j, i), with their grid and nothing else of the file's header."""

    array: np.ndarray
    ijkToRas: np.ndarray

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.ijkToRas[:3, :3], axis=0)

    @property
    def sliceAxis(self) -> int:
        """Of i, j and k."""
        return overlays.slice_axis(self.array.shape[::-1], self.ijkToRas)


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
    """In at most 32 bits, since Slicer may crash when it draws 64-bit integers."""
    image = read_image(path)
    array = image.array.astype(np.float32) if image.array.itemsize > 4 else image.array
    return Scan(np.ascontiguousarray(array.T), image.affine)


def readGrid(path: Path) -> Scan:
    """From the header alone, with zeros for voxels."""
    stored = open_image(path)
    return Scan(np.broadcast_to(np.uint8(0), stored.shape[::-1]), stored.affine)


def readLabels(path: Path, onto: Scan) -> np.ndarray:
    """The labels on a scan's grid, matched in world space."""
    stored = read_label_image(path)
    labels = np.ascontiguousarray(stored.array.T)
    if labels.shape == onto.array.shape and same_places(stored.affine, onto.ijkToRas, stored.array.shape):
        return labels
    aligned = _resampled(Scan(labels, stored.affine), onto)
    if labels.any() and not aligned.any():
        raise UserError(f"{path}: its labels lie outside the scan.")
    return aligned


def _resampled(labels: Scan, onto: Scan) -> np.ndarray:
    sitk: Any = import_module("SimpleITK")  # it is slow to load, and seldom needed
    images = []
    for scan in (labels, Scan(np.zeros(onto.array.shape, np.uint8), onto.ijkToRas)):
        images.append(image := sitk.GetImageFromArray(scan.array, isVector=False))
        ijkToLps = LPS @ scan.ijkToRas
        image.SetOrigin(ijkToLps[:3, 3].tolist())
        image.SetSpacing(scan.spacing.tolist())
        image.SetDirection((ijkToLps[:3, :3] / scan.spacing).ravel().tolist())
    return sitk.GetArrayFromImage(sitk.Resample(*images, sitk.Transform(), sitk.sitkNearestNeighbor))


def readMask(mask: Mask, onto: Scan) -> np.ndarray:
    return overlays.mapped(readLabels(mask.file, onto), mask.mapping)


def readReference(case: Case, onto: Scan) -> np.ndarray | None:
    return overlays.mapped(readLabels(case.reference, onto), case.mapping) if case.reference else None


def loadCase(worklist: Worklist, case: Case) -> LoadedCase:
    scan = readScan(case.image)
    scans = [(case.own_contrast, scan), *((name, readScan(path)) for name, path in case.others[:MOST_OTHERS])]
    masks = [readMask(mask, scan) for mask in case.masks]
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
    write_nifti(path, array.T, grid.ijkToRas)


def rewriteCase(case: Case, coded: Case) -> None:
    """Every mask gets the scan's grid and one voxel type, so that its header says nothing of its maker."""
    scan = readGrid(case.image)
    sources, copies = ([one.image, *(path for _name, path in one.others)] for one in (case, coded))
    for path, copy in zip(sources, copies, strict=True):
        if not copy.exists():
            other = readScan(path)
            writeScan(copy, other, other.array)
    for mask, codedMask in zip(case.masks, coded.masks, strict=True):
        writeScan(codedMask.file, scan, readMask(mask, scan).astype(np.uint16))
    if coded.reference and (reference := readReference(case, scan)) is not None:
        writeScan(coded.reference, scan, reference)
