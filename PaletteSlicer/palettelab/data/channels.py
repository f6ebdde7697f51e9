"""Several contrasts of one subject as the channels of one case, spelled `FLAIR+T1w`."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from palettelab.data.cohort import Cohort, Scan
from palettelab.files import UserError

log = logging.getLogger(__name__)


def channel_names(cohort: Cohort, contrast: str) -> list[str]:
    """The cohort's spelling of each contrast in the name."""
    if any(scan.contrast.casefold() == contrast.casefold() for scan in cohort.scans):
        return [cohort.only([contrast]).scans[0].contrast]
    names = [cohort.only([part.strip()]).scans[0].contrast for part in contrast.split("+")]
    if len(set(names)) < len(names):
        raise UserError(f"{cohort.path}: '{contrast}' has a contrast twice.")
    return names


def stack_channels(cohort: Cohort, names: Sequence[str]) -> list[Scan]:
    """One case for each scan of the first contrast, on its grid and with its labels.

    Where a subject has several scans of a contrast, a case's are those of its visit, folder or label file.
    """
    by_subject = defaultdict(list)
    for scan in cohort.scans:
        by_subject[scan.subject, scan.contrast].append(scan)
    cases = []
    for first in (scan for scan in cohort.scans if scan.contrast == names[0]):
        channels = []
        for name in names[1:]:
            scans = _partners(first, by_subject[first.subject, names[0]], by_subject[first.subject, name])
            if len(scans) > 1:
                raise UserError(
                    f"{first.image}: {len(scans)} scans of {name} could go with it. "
                    "List the cohort in a CSV, with each case's scans in one folder or on one label file."
                )
            if not scans:
                log.warning("%s: left out, as no %s scan goes with it.", first.image, name)
                break
            channels.append(scans[0].image)
        else:
            cases.append(replace(first, contrast="+".join(names), channels=tuple(channels)))
    if not cases:
        raise UserError(f"{cohort.path}: no subject has all of {', '.join(names)}.")
    return cases


def _partners(first: Scan, its_kind: list[Scan], scans: list[Scan]) -> list[Scan]:
    """The scans that go with `first` by something that tells it from the others of its contrast."""
    scans = [scan for scan in scans if scan.visit == first.visit or None in (scan.visit, first.visit)]
    if len(its_kind) == 1 and len(scans) <= 1:
        return scans
    ties: list[Callable[[Scan], object]] = [lambda s: s.visit, lambda s: s.labels, lambda s: s.image.parent]
    telling = [tie for tie in ties if tie(first) and sum(tie(s) == tie(first) for s in its_kind) == 1]
    if not telling:
        return scans if len(scans) > 1 else []
    votes = [sum(tie(scan) == tie(first) for tie in telling) for scan in scans]
    return [scan for scan, count in zip(scans, votes, strict=True) if 0 < count == max(votes)]


def require_order(names: Sequence[str], expected: Sequence[str], source: object) -> None:
    """A cohort may have other names for a model's channels, but not their names in other places."""
    known = [name.casefold() for name in expected]
    if len(names) != len(known) or any(
        name.casefold() in set(known) - {own} for name, own in zip(names, known, strict=True)
    ):
        raise UserError(
            f"{source}: the model takes {'+'.join(expected)}, in that order, and not {'+'.join(names)}."
        )
