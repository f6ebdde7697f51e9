"""Cross-validation folds, by subject."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable

from palettelab.data.cohort import Scan


def assign_folds(scans: Iterable[Scan], train_contrast: str, folds: int) -> dict[str, int]:
    """The fold in which each subject is tested, with all of their scans.

    Subjects are dealt out in turn: first those with the training contrast, in an order that their other scans
    do not change, and then the rest by the contrasts they have. The shuffle depends on names alone.
    """
    contrasts = defaultdict(set)
    for scan in scans:
        contrasts[scan.subject].add(scan.contrast)

    def place(subject: str) -> tuple[list[str], bytes]:
        own = contrasts[subject]
        kind = [] if train_contrast in own else sorted(own)
        return kind, hashlib.sha256(subject.encode()).digest()

    return {subject: turn % folds for turn, subject in enumerate(sorted(contrasts, key=place))}
