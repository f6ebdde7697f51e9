"""A cohort listed in a table, one scan a row."""

from pathlib import Path

from palettelab.data.cohort import Cohort, Scan
from palettelab.data.label_names import add_label_names
from palettelab.files import UserError
from palettelab.files.tables import read_table

SUBJECT_ALIASES = dict.fromkeys(
    ("subject_id", "participant_id", "participant", "patient", "patient_id"), "subject"
)
_ALIASES = {
    **SUBJECT_ALIASES,
    **dict.fromkeys(("modality", "sequence"), "contrast"),
    **dict.fromkeys(("images", "image_path"), "image"),
    **dict.fromkeys(("label", "label_path", "mask", "seg", "segmentation"), "labels"),
}


def read_listing(path: Path) -> Cohort:
    cohort = Cohort(path)
    for row in read_table(path, ("subject", "contrast", "image"), _ALIASES):
        try:
            subject, contrast, image = map(row.required, ("subject", "contrast", "image"))
        except UserError as error:
            cohort.problems.append(str(error))
            continue
        labels = typed_path(path.parent, row["labels"]) if row["labels"] else None
        cohort.scans.append(Scan(subject, contrast, typed_path(path.parent, image), labels))
    add_label_names(cohort, [path.parent])
    return cohort


def typed_path(folder: Path, text: str) -> Path:
    """A path as typed in a file in `folder`, with either kind of slash."""
    return folder / Path(text.replace("\\", "/")).expanduser()
