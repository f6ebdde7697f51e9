"""Opens every file of a cohort and lists all that is wrong with it."""

import hashlib
import logging
import os
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from palettelab.data.cohort import LABELS_MAY_LOSE, Cohort, Scan
from palettelab.data.grids import require_within, same_grid
from palettelab.data.layouts import read_cohort
from palettelab.data.volume import Volume, read, read_labels
from palettelab.files import UserError
from palettelab.metrics.labelmaps import label_values

log = logging.getLogger(__name__)
WARNINGS_SHOWN = 5


@dataclass
class Inspection:
    """What one scan's files hold. Shape and spacing are in RAS order; the digests ignore file names."""

    scan: Scan
    shape: tuple[int, ...] = ()
    spacing: tuple[float, ...] = ()
    labels: list[int] = field(default_factory=list)
    image_digest: str = ""
    content_digest: str = ""
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class CheckedCohort:
    cohort: Cohort
    inspections: list[Inspection]
    errors: list[str]
    warnings: list[str]

    @property
    def labels(self) -> list[int]:
        return sorted({label for found in self.inspections for label in found.labels})

    def labelled(self, contrast: str | None = None) -> list[Inspection]:
        return [i for i in self.inspections if i.scan.labels and contrast in (None, i.scan.contrast)]

    def summary(self) -> dict[str, Any]:
        scans = self.cohort.scans
        return {
            "ok": not self.errors,
            "subjects": len({scan.subject for scan in scans}),
            "scans": len(scans),
            "contrasts": dict(sorted(Counter(scan.contrast for scan in scans).items())),
            "labels": {label: self.cohort.label_names.get(label, "") for label in self.labels},
            "errors": self.errors,
            "warnings": self.warnings,
        }

    def log_warnings(self) -> None:
        for warning in self.warnings[:WARNINGS_SHOWN]:
            log.warning("%s", warning)
        if len(self.warnings) > WARNINGS_SHOWN:
            log.warning("`palettelab check` lists %d more.", len(self.warnings) - WARNINGS_SHOWN)

    def require_sound(self) -> "CheckedCohort":
        if len(self.errors) > 1:
            raise UserError(
                "\n  ".join([f"{self.cohort.path} has {len(self.errors)} problems:", *self.errors])
            )
        if self.errors:
            raise UserError(self.errors[0])
        return self


def check_cohort(path: Path) -> CheckedCohort:
    return inspect_cohort(read_cohort(path))


def inspect_cohort(cohort: Cohort, needs_labels: bool = True) -> CheckedCohort:
    """Unless labels are needed, a scan without them, or with empty ones, is no fault."""
    path = cohort.path
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        inspections = list(pool.map(lambda scan: _inspect(scan, needs_labels), cohort.scans))
    errors = [*cohort.problems, *(error for i in inspections for error in i.errors), *_repeats(inspections)]
    warnings = [*cohort.warnings, *(warning for i in inspections for warning in i.warnings)]
    if not cohort.scans:
        errors.append(f"{path}: no scans were found.")
    elif needs_labels and not cohort.labelled:
        errors.append(f"{path}: no scan has a label file (in a CSV, in the column 'labels').")
    elif needs_labels and not errors and not any(i.labels for i in inspections):
        errors.append(f"{path}: every label file is empty.")
    for i in inspections:
        if cohort.label_names and (unnamed := sorted(set(i.labels) - set(cohort.label_names))):
            warnings.append(f"{i.scan.labels}: holds values that the cohort does not name: {unnamed[:8]}.")
    return CheckedCohort(cohort, inspections, list(dict.fromkeys(errors)), list(dict.fromkeys(warnings)))


def _inspect(scan: Scan, needs_labels: bool) -> Inspection:
    found = Inspection(scan)
    image = labels = None
    try:
        image = read(scan.image)
        _inspect_image(image, found)
    except (UserError, OSError) as error:
        found.errors.append(str(error))
    if scan.labels is None:
        if needs_labels:
            found.warnings.append(f"{scan.image}: has no labels, so it is neither trained nor tested on.")
        return found
    if scan.labels == scan.image:
        found.errors.append(f"{scan.image}: is listed as its own labels.")
        return found
    try:
        labels = read_labels(scan.labels)
        found.labels = label_values(labels.array)
        found.content_digest = _digest([found.image_digest, found.spacing], labels)
        if needs_labels and not found.labels:
            found.warnings.append(f"{scan.labels}: is empty, so only false positives are counted there.")
        if image and not same_grid(labels, image):
            require_within(labels, image, LABELS_MAY_LOSE)
            found.content_digest += _digest(image.affine.round(3).flat, labels)
            found.warnings.append(f"{scan.labels}: not on the grid of {scan.image}; aligned in world space.")
    except (UserError, OSError) as error:
        found.errors.append(str(error))
    return found


def _inspect_image(image: Volume, found: Inspection) -> None:
    ras = image.in_ras()
    found.shape, found.spacing = ras.array.shape, tuple(round(step, 5) for step in ras.spacing)
    values = image.array
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        found.warnings.append(f"{image.name}: has NaN or infinite voxels, which are taken as background.")
        values = values[finite]
    if not values.size or values.min() == values.max():
        raise UserError(f"{image.name}: every voxel has the same value.")
    found.image_digest = _digest([], image)


def _digest(facts: Iterable[object], volume: Volume) -> str:
    array = volume.in_ras().array
    digest = hashlib.sha256(repr((list(map(str, facts)), array.shape)).encode())
    digest.update(np.ascontiguousarray(array.T).data)
    return digest.hexdigest()


def _repeats(inspections: list[Inspection]) -> list[str]:
    """The same voxels listed twice: under two subjects they would be trained on and tested on."""
    first: dict[str, Scan] = {}
    errors = []
    for found in inspections:
        scan = found.scan
        if found.image_digest and (other := first.setdefault(found.image_digest, scan)) is not scan:
            errors.append(
                f"{scan.image} (subject {scan.subject}, {scan.contrast}): the same scan as {other.image} "
                f"(subject {other.subject}, {other.contrast}). List each scan once."
            )
    return errors
