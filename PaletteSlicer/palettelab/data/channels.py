"""Several contrasts of one subject as the channels of one case, spelled `FLAIR+T1w`."""

import logging
from collections import defaultdict
from collections.abc import Sequence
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

    Where a subject has several scans of another, the case takes the one in its folder or with its labels.
    """
    by_subject = defaultdict(list)
    for scan in cohort.scans:
        by_subject[scan.subject, scan.contrast].append(scan)
    cases = []
    for first in (scan for scan in cohort.scans if scan.contrast == names[0]):
        repeated = any(len(by_subject[first.subject, name]) > 1 for name in names)
        channels = []
        for name in names[1:]:
            scans = by_subject[first.subject, name]
            if repeated or len({scan.visit for scan in (first, *scans)} - {None}) > 1:
                sharing = [scan for scan in scans if scan.labels and scan.labels == first.labels]
                beside = [scan for scan in scans if scan.image.parent == first.image.parent]
                scans = [scan for scan in sharing if scan in beside] or beside or sharing
                scans = [scan for scan in scans if scan.visit == first.visit]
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
