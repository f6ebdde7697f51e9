"""A rater's corrected segmentations, kept in the review folder as a cohort that `train` reads."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from palettelab.files.atomic import staged_files
from palettelab.files.tables import write_table
from palettelab.review.store import relative
from palettelab.review.verdicts import rater_name
from palettelab.review.worklist import Case

CORRECTIONS, COHORT = "corrections", "cohort.csv"


def correction_file(review: Path, rater: str, case: Case) -> Path:
    return review / CORRECTIONS / rater_name(rater) / f"{case.key}.nii.gz"


def scan_for_training(case: Case, correction: Path) -> Path:
    """`train` reads NIfTI, so a scan in another format needs a copy beside its correction."""
    is_nifti = case.image.name.lower().endswith((".nii", ".nii.gz"))
    return case.image if is_nifti else correction.parent / "scans" / correction.name


def write_cohort(folder: Path, corrections: Iterable[tuple[Case, Path]], names: Mapping[int, str]) -> Path:
    """List the corrections that exist. Of those of one scan, under several arms, the newest counts."""
    existing = sorted(
        (one for one in corrections if one[1].is_file()), key=lambda one: one[1].stat().st_mtime
    )
    rows = {}
    for case, labels in existing:
        images = [(case.own_contrast, scan_for_training(case, labels)), *case.others[: case.channels]]
        for source, (contrast, image) in zip(
            [case.image, *(one for _, one in images[1:])], images, strict=True
        ):
            rows[source] = {
                "subject": case.subject,
                "contrast": contrast,
                "image": relative(image, folder),
                "labels": relative(labels, folder),
            }
    with staged_files(folder) as stage:
        write_table(stage / COHORT, ("subject", "contrast", "image", "labels"), rows.values())
        write_table(
            stage / "dseg.tsv", ("index", "name"), [{"index": v, "name": n} for v, n in names.items()]
        )
    return folder / COHORT
