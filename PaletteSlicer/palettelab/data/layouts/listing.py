"""A cohort listed in a table, one scan a row."""

from contextlib import suppress
from pathlib import Path

from palettelab.data.cohort import Cohort, Scan
from palettelab.data.label_names import add_label_names
from palettelab.files import UserError
from palettelab.files.predictions import VOLUMES
from palettelab.files.tables import NO_VALUE, read_table, spelling
from palettelab.files.text import typed_path

SUBJECT_ALIASES = dict.fromkeys(
    ("subject_id", "participant_id", "participant", "patient", "patient_id"), "subject"
)
_ALIASES = {
    **SUBJECT_ALIASES,
    **dict.fromkeys(("modality", "sequence"), "contrast"),
    **dict.fromkeys(("images", "image_path"), "image"),
    **dict.fromkeys(("label", "label_path", "mask", "seg", "segmentation"), "labels"),
}
_REQUIRED = ("subject", "contrast", "image")
_NO_FILE = (*NO_VALUE, "none", "-")


def listings_in(folder: Path) -> list[Path]:
    found = []
    for path in sorted(folder.glob("[!.]*.[ct]sv")):
        with suppress(UserError):
            found += [path] if path.name != VOLUMES and read_table(path, _REQUIRED, _ALIASES) else []
    return found


def read_listing(path: Path) -> Cohort:
    cohort = Cohort(path)
    for row in read_table(path, _REQUIRED, _ALIASES):
        try:
            subject, contrast, image = map(row.required, _REQUIRED)
            labels = None if spelling(row["labels"]) in _NO_FILE else typed_path(path.parent, row["labels"])
            cohort.scans.append(Scan(subject, contrast, typed_path(path.parent, image), labels))
        except UserError as error:
            cohort.problems.append(f"{row.where}: {str(error).removeprefix(f'{row.where}: ')}")
    add_label_names(cohort, [path.parent])
    return cohort
