"""The folder that "Adapt to my scans" fills: the new model, and both models' segmentations."""

from dataclasses import replace
from pathlib import Path

from palettelab.files import UserError
from palettelab.files.predictions import VOLUMES
from palettelab.review.folders import folder_worklist
from palettelab.review.worklist import Worklist

MODEL, ARMS = "adapted-model", ("original", "adapted")


def is_adaptation(folder: Path) -> bool:
    """Whether it is a finished one."""
    return all((folder / arm / VOLUMES).is_file() for arm in ARMS)


def adaptation_worklist(folder: Path, scans: Path | None = None, references: Path | None = None) -> Worklist:
    """Each scan with both masks."""
    before, after = (folder_worklist(folder / arm, scans, references) for arm in ARMS)
    rivals = {case.image: case.masks for case in after.cases}
    if {case.image for case in before.cases} != set(rivals):
        raise UserError(f"{folder}: '{ARMS[0]}' and '{ARMS[1]}' are not of the same scans.")
    cases = tuple(replace(case, masks=case.masks + rivals[case.image]) for case in before.cases)
    return replace(before, title=folder.resolve().name, cases=cases)
