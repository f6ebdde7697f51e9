"""Cross-validation folds, by subject."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable

from palettelab.data.cohort import Scan


def assign_folds(scans: Iterable[Scan], train_contrast: str, folds: int) -> dict[str, int]:
    """The fold in which each subject is tested, with all of their scans.

    Subjects are dealt out in turn, those with the training contrast first and then by the contrasts they
    have, so each fold gets its share of every kind. The shuffle depends on the subjects' names alone.
    """
    contrasts = defaultdict(set)
    for scan in scans:
        contrasts[scan.subject].add(scan.contrast)

    def place(subject: str) -> tuple[bool, list[str], bytes]:
        own = contrasts[subject]
        return train_contrast not in own, sorted(own), hashlib.sha256(subject.encode()).digest()

    return {subject: turn % folds for turn, subject in enumerate(sorted(contrasts, key=place))}
