"""Opens every file of a cohort and lists all that is wrong with it."""

import hashlib
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from palettelab.data.alignment import misregistration
from palettelab.data.channels import channel_names, stack_channels
from palettelab.data.cohort import LABELS_MAY_LOSE, Cohort, Scan
from palettelab.data.grids import require_within, same_grid
from palettelab.data.layouts import read_cohort
from palettelab.data.repeats import Sketch, same_scans
from palettelab.data.splits import read_splits
from palettelab.data.volume import Volume, read, read_labels
from palettelab.files import UserError
from palettelab.files.images import image_files
from palettelab.formats.streams import in_file_order
from palettelab.metrics.labelmaps import is_label, label_values

log = logging.getLogger(__name__)
WARNINGS_SHOWN = 5
INTENSITIES_PER_SCAN = 5_000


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
    affine: tuple[float, ...] = ()
    stamps: dict[Path, tuple[int, int]] = field(default_factory=dict)
    ignore: int | None = None
    cohort: Path | None = None
    sketch: Sketch | None = field(default=None, compare=False, repr=False)

    def load(self) -> tuple[list[Volume], Volume]:
        """Every channel and the labels, provided that the files are still those that the digests are of."""
        image, labels = self.scan.load()
        channels = self.scan.with_channels(image)
        for path, stamp in self.stamps.items():
            if _stamp(path) != stamp:
                raise UserError(f"{path}: has changed since the command began. Run the command again.")
        return channels, labels

    def __getstate__(self) -> dict[str, Any]:
        """Workers get their plans ready-made, and so need no intensities."""
        unneeded = ("labelled_intensities", "sketch")
        return {name: value for name, value in vars(self).items() if name not in unneeded}

    @cached_property
    def labelled_intensities(self) -> np.ndarray:
        """A sample of the labelled voxels' values, of the same size for every scan that has any."""
        [image, *_], labels = self.load()
        marks = labels.in_ras().array
        values = image.in_ras().array[(marks > 0) & ~is_label(marks, self.ignore)]
        values = np.sort(values[np.isfinite(values)]).astype(float)
        ranks = (np.arange(INTENSITIES_PER_SCAN) + 0.5) * len(values) / INTENSITIES_PER_SCAN
        return values[ranks.astype(int)] if len(values) else values


@dataclass(frozen=True)
class CheckedCohort:
    cohort: Cohort
    inspections: list[Inspection]
    errors: list[str]
    warnings: list[str]

    @property
    def labels(self) -> list[int]:
        return sorted({label for found in self.inspections for label in found.labels} - {self.cohort.ignore})

    def cases(self, contrast: str | None) -> list[Inspection]:
        """The labelled scans of a contrast, or the cases with the channels that a name like `A+B` lists."""
        names = channel_names(self.cohort, contrast) if contrast and "+" in contrast else [contrast or ""]
        first = self.cohort.contrast(names[0] or None)
        if len(names) == 1:
            return self.labelled(first)
        by_image = {found.scan.image: found for found in self.inspections}
        return [
            _stacked(case, [by_image[path] for path in (case.image, *case.channels)])
            for case in stack_channels(self.cohort, names)
            if case.labels
        ]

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


def check_cohort(path: Path, ignore: int | None = None) -> CheckedCohort:
    cohort = read_cohort(path)
    return inspect_cohort(replace(cohort, ignore=ignore or cohort.ignore))


def inspect_cohort(cohort: Cohort, needs_labels: bool = True) -> CheckedCohort:
    """Unless labels are needed, a scan without them, or with empty ones, is no fault."""
    path = cohort.path
    inspections = [Inspection(scan, ignore=cohort.ignore, cohort=path) for scan in cohort.scans]
    sharing, has_labels = defaultdict(list), needs_labels and bool(cohort.labelled)
    for found in inspections:
        sharing[found.scan.subject, found.scan.labels or found.scan.image].append(found)
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        list(pool.map(lambda group: _inspect(group, has_labels), sharing.values()))
    errors = [*cohort.problems, *(error for i in inspections for error in i.errors), *repeats(inspections)]
    warnings = [*cohort.warnings, *(warning for i in inspections for warning in i.warnings)]
    if not cohort.scans:
        errors.append(f"{path}: no scans were found.")
    elif needs_labels and not cohort.labelled:
        place = " (in the column 'labels')" * path.is_file()
        errors.append(f"{path}: no scan has a label file{place}, which training needs.")
    elif needs_labels and not errors and not any(i.labels for i in inspections):
        errors.append(f"{path}: every label file is empty.")
    if cohort.splits and needs_labels and cohort.scans:
        try:
            read_splits(cohort.splits, cohort)
        except UserError as error:
            warnings.append(f"{error} A study that follows this file is refused.")
    if cohort.ignore and not any(cohort.ignore in i.labels for i in inspections):
        warnings.append(f"{path}: no label file has the ignore label, {cohort.ignore}.")
    named = {*cohort.label_names, cohort.ignore}.union(*cohort.regions.values())
    for i in inspections:
        if cohort.label_names and (unnamed := sorted(set(i.labels) - named)):
            warnings.append(f"{i.scan.labels}: holds values that the cohort does not name: {unnamed[:8]}.")
    return CheckedCohort(cohort, inspections, list(dict.fromkeys(errors)), list(dict.fromkeys(warnings)))


def _inspect(group: list[Inspection], needs_labels: bool) -> None:
    """A subject's scans that share a label file, which is read once."""
    labels = first = None
    for found in group:
        scan, image = found.scan, None
        files = (file for path in (scan.image, scan.labels) if path for file in image_files(path))
        found.stamps = {file: _stamp(file) for file in files}
        with _noting(found):
            image = read(scan.image)
            _inspect_image(image, found)
        if scan.labels == scan.image:
            found.errors.append(f"{scan.image}: is listed as its own labels.")
        elif scan.labels:
            with _noting(found):
                labels = labels or read_labels(scan.labels)
                _inspect_labels(labels, image, found, needs_labels)
        elif needs_labels:
            found.warnings.append(f"{scan.image}: has no labels, so it is neither trained nor tested on.")
        if image and labels and needs_labels and not found.errors:
            if first and (warning := misregistration(first, image, labels)):
                found.warnings.append(warning)
            first = first or image


@contextmanager
def _noting(found: Inspection) -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        found.errors.append(str(error))


def _inspect_labels(labels: Volume, image: Volume | None, found: Inspection, needs_labels: bool) -> None:
    scan, found.labels = found.scan, label_values(labels.array)
    found.content_digest = _digest([found.image_digest, found.spacing], labels)
    if needs_labels and not found.labels:
        found.warnings.append(f"{scan.labels}: is empty, so only false positives are counted there.")
    if image and not same_grid(labels, image):
        require_within(labels, image, LABELS_MAY_LOSE)
        found.content_digest += _digest(image.affine.round(3).flat, labels)
        found.warnings.append(f"{scan.labels}: not on the grid of {scan.image}; aligned in world space.")


def _inspect_image(image: Volume, found: Inspection) -> None:
    ras = image.in_ras()
    found.shape, found.spacing = ras.array.shape, tuple(round(step, 5) for step in ras.spacing)
    found.affine = tuple(ras.affine.round(3).ravel().tolist())
    values = image.array
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        found.warnings.append(f"{image.name}: has NaN or infinite voxels, which are taken as background.")
        values = values[finite]
    if not values.size or values.min() == values.max():
        raise UserError(f"{image.name}: every voxel has the same value.")
    found.image_digest, found.sketch = _digest([], image), Sketch.of(ras.array)


def _stacked(case: Scan, parts: list[Inspection]) -> Inspection:
    facts = repr([parts[0].content_digest, *((part.image_digest, part.affine) for part in parts)])
    stamps = {path: stamp for part in parts for path, stamp in part.stamps.items()}
    digest = hashlib.sha256(facts.encode()).hexdigest()
    return replace(parts[0], scan=case, content_digest=digest, stamps=stamps)


def _stamp(path: Path) -> tuple[int, int]:
    """In whole seconds, on which the machines of a cluster agree."""
    status = path.stat()
    return status.st_size, int(status.st_mtime)


def _digest(facts: Iterable[object], volume: Volume) -> str:
    array = volume.in_ras().array
    digest = hashlib.sha256(repr((list(map(str, facts)), array.shape)).encode())
    digest.update(in_file_order(array).T.data)
    return digest.hexdigest()


def repeats(inspections: list[Inspection]) -> list[str]:
    """The same scan listed twice: under two subjects it would be trained on and tested on."""
    owners = [(found.cohort, found.scan.subject) for found in inspections]
    pairs = sorted(same_scans([found.sketch for found in inspections]), reverse=True)
    original = {later: earlier for earlier, later in pairs if owners[earlier] != owners[later]}
    first: dict[str, int] = {}
    for at, found in enumerate(inspections):
        if found.image_digest and first.setdefault(found.image_digest, at) != at:
            original[at] = first[found.image_digest]
    return [
        f"{scan.image} (subject {scan.subject}, {scan.contrast}): the same scan as {other.image} "
        f"(subject {other.subject}, {other.contrast}). List each scan once."
        for later, earlier in sorted(original.items())
        for scan, other in [(inspections[later].scan, inspections[earlier].scan)]
    ]
