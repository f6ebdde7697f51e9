"""Cross-validation folds and held-out sets, by subject."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from palettelab.data.cohort import Scan


def assign_folds(scans: Iterable[Scan], train_contrast: str, folds: int) -> dict[str, int]:
    """The fold in which each subject is tested, with all of their scans.

    Subjects are dealt out in turn: first those with the training contrast, in an order that their other scans
    do not change, and then the rest by the contrasts they have. The shuffle depends on names alone.
    """
    contrasts = _contrasts_by_subject(scans)

    def place(subject: str) -> tuple[list[str], bytes]:
        own = contrasts[subject]
        kind = [] if train_contrast in own else sorted(own)
        return kind, _shuffled(subject)

    return {subject: turn % folds for turn, subject in enumerate(sorted(contrasts, key=place))}


def set_aside(scans: Iterable[Scan], share: float, purpose: str) -> set[str]:
    """That share of the subjects, at least one, spread evenly over the sets of contrasts that they have."""
    contrasts = _contrasts_by_subject(scans)
    order = sorted(contrasts, key=lambda name: (sorted(contrasts[name]), _shuffled(f"{purpose} {name}")))
    count = max(1, round(share * len(order)))
    return {order[(2 * turn + 1) * len(order) // (2 * count)] for turn in range(count)} if order else set()


def set_aside_again(scans: Sequence[Scan], share: float, kept: set[str], used: Collection[str]) -> set[str]:
    """A test set for a cohort that has changed: all of `kept`, filled up with subjects not yet `used`.

    Those who were used join only if the share cannot be reached without them.
    """
    chosen = set(kept)
    everyone = {scan.subject for scan in scans}
    for pool in (everyone.difference(used, kept), everyone.intersection(used) - kept):
        if pool and (lacking := max(1, round(share * len(everyone))) - len(chosen)) > 0:
            part = min(1, lacking / len(pool))
            chosen |= set_aside((scan for scan in scans if scan.subject in pool), part, "test")
    return chosen


def _contrasts_by_subject(scans: Iterable[Scan]) -> dict[str, set[str]]:
    contrasts = defaultdict(set)
    for scan in scans:
        contrasts[scan.subject].add(scan.contrast)
    return contrasts


def _shuffled(name: str) -> bytes:
    return hashlib.sha256(name.encode()).digest()
