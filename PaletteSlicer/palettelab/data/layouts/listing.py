"""A cohort listed in a table, one scan a row."""

from pathlib import Path

from palettelab.data.cohort import Cohort, Scan
from palettelab.data.label_names import add_label_names
from palettelab.files import UserError
from palettelab.files.tables import read_table, spelling

_ALIASES = {
    **dict.fromkeys(("subject_id", "participant_id", "participant", "patient", "patient_id"), "subject"),
    **dict.fromkeys(("modality", "sequence"), "contrast"),
    **dict.fromkeys(("images", "image_path"), "image"),
    **dict.fromkeys(("label", "label_path", "mask", "seg", "segmentation"), "labels"),
}


def read_listing(path: Path) -> Cohort:
    cohort = Cohort(path)
    # Two spellings of one subject would put that person in two folds.
    subjects: dict[str, str] = {}
    contrasts: dict[str, str] = {}
    for row in read_table(path, ("subject", "contrast", "image"), _ALIASES):
        try:
            subject, contrast, image = map(row.required, ("subject", "contrast", "image"))
        except UserError as error:
            cohort.problems.append(str(error))
            continue
        cohort.scans.append(
            Scan(
                subjects.setdefault(spelling(subject), subject),
                contrasts.setdefault(spelling(contrast), contrast),
                typed_path(path.parent, image),
                typed_path(path.parent, row["labels"]) if row["labels"] else None,
            )
        )
    add_label_names(cohort, [path.parent])
    return cohort


def typed_path(folder: Path, text: str) -> Path:
    """A path as typed in a file in `folder`, with either kind of slash."""
    return folder / Path(text.replace("\\", "/")).expanduser()
