"""The ways in which a cohort can be laid out on disk."""

from dataclasses import replace
from pathlib import Path

from palettelab.data.case_names import doubt_about_visits
from palettelab.data.cohort import Cohort
from palettelab.data.label_names import add_segment_names
from palettelab.data.layouts.bids import read_bids
from palettelab.data.layouts.listing import listings_in, read_listing
from palettelab.data.layouts.nnunet import DESCRIPTION, read_nnunet
from palettelab.data.layouts.plain import read_plain
from palettelab.files import UserError
from palettelab.files.images import is_image, is_series
from palettelab.files.tables import person, spelling, unpadded


def read_cohort(path: Path) -> Cohort:
    """List the scans of a folder or a CSV, without reading their voxels."""
    cohort = _by_layout(path)
    # Two spellings of one subject would put that person in two folds.
    subjects: dict[str, str] = {}
    contrasts: dict[str, str] = {}
    for index, scan in enumerate(cohort.scans):
        subject = subjects.setdefault(person(scan.subject), scan.subject)
        contrast = contrasts.setdefault(spelling(scan.contrast), scan.contrast)
        cohort.scans[index] = replace(scan, subject=subject, contrast=contrast)
    cohort.scans.sort(key=lambda scan: (scan.subject, scan.contrast, scan.image))
    add_segment_names(cohort)
    numbers: dict[str, str] = {}
    for subject in subjects.values():
        if (other := numbers.setdefault(unpadded(subject), subject)) != subject:
            cohort.warnings.append(
                f"{path}: {other} and {subject} count as two subjects. If they are one, spell them alike."
            )
    cohort.warnings += [f"{path}: {doubt}" for doubt in doubt_about_visits(subjects.values())]
    return cohort


def _by_layout(path: Path) -> Cohort:
    if path.name == DESCRIPTION:
        return read_nnunet(path.parent)
    if is_image(path):
        raise UserError(f"{path}: this is one image, and a cohort is a folder of images or a CSV.")
    if path.is_file():
        return read_listing(path)
    if not path.is_dir():
        raise UserError(f"{path}: no such file or folder.")
    if (path / DESCRIPTION).is_file():
        return read_nnunet(path)
    if any(folder.is_dir() and not is_series(folder) for folder in path.glob("sub-*")):
        return read_bids(path)
    marks = (DESCRIPTION, f"*/{DESCRIPTION}", "dataset_description.json")
    inside = sorted({found.parent for mark in marks for found in path.glob(f"[!.]*/{mark}")})
    inside = listings_in(path) or inside  # a table knows better than file names whose a scan is
    if len(inside) > 1:
        raise UserError(f"{path}: holds several datasets. Name one, such as {inside[0]}.")
    cohort = _by_layout(inside[0]) if inside else read_plain(path)
    if not inside and not cohort.scans:
        found = "only label files" if cohort.warnings else "no image"
        raise UserError(f"{path}: not a cohort, as it holds {found}. Expected a folder of scans or a CSV.")
    return cohort
