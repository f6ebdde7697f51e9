"""The ways in which a cohort can be laid out on disk."""

from dataclasses import replace
from pathlib import Path

from palettelab.data.cohort import Cohort
from palettelab.data.layouts.bids import read_bids
from palettelab.data.layouts.listing import read_listing
from palettelab.data.layouts.nnunet import read_nnunet
from palettelab.data.volume import IMAGE_ENDINGS
from palettelab.files import UserError
from palettelab.files.tables import person, spelling


def read_cohort(path: Path) -> Cohort:
    """List a BIDS folder, an nnU-Net raw folder or a CSV, without opening any image."""
    if path.name == "dataset.json":
        cohort = read_nnunet(path.parent)
    elif path.name.lower().endswith(IMAGE_ENDINGS):
        raise UserError(f"{path}: this is one image, and a cohort is a folder or a CSV.")
    elif path.is_file():
        cohort = read_listing(path)
    elif not path.is_dir():
        raise UserError(f"{path}: no such file or folder.")
    elif (path / "dataset.json").is_file():
        cohort = read_nnunet(path)
    elif any(folder.is_dir() for folder in path.glob("sub-*")):
        cohort = read_bids(path)
    elif len(datasets := sorted(path.glob("*/dataset.json"))) == 1:
        cohort = read_nnunet(datasets[0].parent)
    elif datasets:
        raise UserError(f"{path}: holds several datasets. Name one, such as {datasets[0].parent}.")
    else:
        raise UserError(
            f"{path}: not a cohort. Expected sub-* folders (BIDS), dataset.json (nnU-Net) or a CSV."
        )
    # Two spellings of one subject would put that person in two folds.
    subjects: dict[str, str] = {}
    contrasts: dict[str, str] = {}
    for index, scan in enumerate(cohort.scans):
        subject = subjects.setdefault(person(scan.subject), scan.subject)
        contrast = contrasts.setdefault(spelling(scan.contrast), scan.contrast)
        cohort.scans[index] = replace(scan, subject=subject, contrast=contrast)
    cohort.scans.sort(key=lambda scan: (scan.subject, scan.contrast, scan.image))
    return cohort
