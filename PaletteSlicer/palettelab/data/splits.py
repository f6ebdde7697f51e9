"""Folds that a user brings: nnU-Net's `splits_final.json`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from palettelab.data.cohort import Cohort
from palettelab.files import UserError
from palettelab.files.images import image_stem
from palettelab.files.tables import pair_subjects, spelling
from palettelab.files.text import LARGEST_TYPED_JSON, parse_json

_SIDES = {"train": "train", "training": "train", "val": "val", "validation": "val"}


@dataclass(frozen=True)
class Fold:
    training: frozenset[str]
    tested: frozenset[str]


def read_splits(path: Path, cohort: Cohort) -> list[Fold]:
    """The subjects of each fold, which the file names by subject or by case. `val` is what is tested."""
    content = parse_json(path, LARGEST_TYPED_JSON)
    listed = [_sides(entry) for entry in content] if isinstance(content, list) else []
    if not listed or not all(listed):
        raise UserError(f'{path}: expected a list of folds, each like {{"train": ["a", "b"], "val": ["c"]}}.')
    subject_of = _subjects(
        {name for fold in listed for names in fold.values() for name in names}, cohort, path
    )
    folds: list[Fold] = []
    tested_in: dict[str, int] = {}
    for number, fold in enumerate(listed):
        training, tested = ({subject_of[name]: name for name in fold[side]} for side in ("train", "val"))
        for subject, name in tested.items():
            if subject in training:
                cases = f", as {training[subject]} and {name}" * (training[subject] != name)
                raise UserError(
                    f"{path}: fold {number} has the subject {subject} in both train and val{cases}. "
                    "Its model would be tested on someone it has learnt from."
                )
            if (first := tested_in.setdefault(subject, number)) != number:
                raise UserError(
                    f"{path}: the folds {first} and {number} overlap: both have {subject} in val. "
                    "Each subject is tested once."
                )
        folds.append(Fold(frozenset(training), frozenset(tested)))
    return folds


def _sides(entry: Any) -> dict[str, list[str]]:
    """Nothing, unless both sides list names."""
    given = entry.items() if isinstance(entry, dict) else ()
    sides = {
        _SIDES[spelling(side)]: list(map(str, names))
        for side, names in given
        if spelling(side) in _SIDES and isinstance(names, list) and names
    }
    return sides if len(sides) == 2 else {}


def _subjects(names: Iterable[str], cohort: Cohort, path: Path) -> dict[str, str]:
    """A case is named after its label file, its folder, or its image without the channel."""
    cases = defaultdict(set)
    for scan in cohort.scans:
        image = image_stem(scan.image)
        labels = [image_stem(scan.labels)] if scan.labels else []
        for case in (image, re.sub(r"_\d{4}$", "", image), scan.image.parent.name, *labels):
            cases[spelling(case)].add(scan.subject)
    found = pair_subjects(names, (scan.subject for scan in cohort.scans))
    for name in sorted(set(names) - set(found)):
        if len(subjects := cases[spelling(name)]) != 1:
            cause = "is a case of several subjects in" if subjects else "is neither a subject nor a case of"
            raise UserError(f"{path}: '{name}' {cause} {cohort.path}.")
        [found[name]] = subjects
    return found
