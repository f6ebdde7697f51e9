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


def write_cohort(folder: Path, corrections: Iterable[tuple[Case, Path]], names: Mapping[int, str]) -> Path:
    """List the corrections that exist. Of those of one scan, under several arms, the newest counts."""
    existing = sorted(
        (one for one in corrections if one[1].is_file()), key=lambda one: one[1].stat().st_mtime
    )
    rows = {}
    for case, labels in existing:
        for contrast, image in [(case.own_contrast, case.image), *case.others[: case.channels]]:
            rows[image] = {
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
