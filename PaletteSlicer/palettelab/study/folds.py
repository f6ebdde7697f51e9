"""Which fold tests each of a study's subjects, and whom it may learn from."""

import logging
from pathlib import Path

from palettelab.data.check import Inspection
from palettelab.data.cohort import Cohort
from palettelab.data.folds import assign_folds
from palettelab.data.splits import read_splits
from palettelab.files import UserError
from palettelab.study.config import Study
from palettelab.study.datasets import Dataset
from palettelab.study.manifest import Manifest

log = logging.getLogger(__name__)


class Folds:
    """Drawn, or given by `file`. Making them takes the subjects whom that file omits out of `cohort`."""

    def __init__(self, study: Study, cohort: Dataset, earlier: Manifest | None, path: Path) -> None:
        self.file, self._scans = _splits_file(study, cohort.source, earlier), cohort.scans
        self._given = read_splits(self.file, cohort.source) if self.file else []
        self._named = {subject for fold in self._given for subject in fold.training | fold.tested}
        self.count = len(self._given) or study.folds
        if "folds" in study.model_fields_set and study.folds != self.count:
            raise UserError(f"{path}: asks for {study.folds} folds, and {self.file} has {self.count}.")
        if self.count == 1 and study.test:
            raise UserError(f"{self.file}: has one fold, and a test set needs an ensemble of several.")
        self._fold_of = {contrast: self._deal(contrast, path) for contrast in cohort.scans}

    def testing(self, contrast: str, found: Inspection) -> int | None:
        return self._fold_of[contrast].get(found.scan.subject)

    def available(self, contrast: str, fold: int) -> list[Inspection]:
        """The scans, of any contrast, that a fold may learn from."""
        barred = self._named - self._given[fold].training if self._given else set()
        scans = self._scans[contrast].values()
        return [
            one for one in scans if self.testing(contrast, one) != fold and one.scan.subject not in barred
        ]

    def _deal(self, contrast: str, path: Path) -> dict[str, int]:
        """Of the subjects whom a file omits, those who could not be trained on anyway are still tested."""
        scans = self._scans[contrast]
        trainable = {found.scan.subject for found in scans.values() if found.scan.contrast == contrast}
        if not self._given and len(trainable) < self.count:
            raise UserError(
                f"{path}: {self.count} folds need as many subjects with {contrast}, not {len(trainable)}."
            )
        if self._given and (omitted := trainable - self._named):
            log.warning(
                "%s: omits %d of the subjects with %s, such as %s. They are left out.",
                *(self.file, len(omitted), contrast, min(omitted)),
            )
            for name in [name for name, found in scans.items() if found.scan.subject in omitted]:
                del scans[name]
        for number, fold in enumerate(self._given):
            if not fold.tested & trainable:
                raise UserError(f"{self.file}: fold {number} has no subject with {contrast} to test.")
        others = [found.scan for found in scans.values() if found.scan.subject not in self._named]
        given = {subject: number for number, fold in enumerate(self._given) for subject in fold.tested}
        return assign_folds(others, contrast, self.count) | given


def _splits_file(study: Study, cohort: Cohort, earlier: Manifest | None) -> Path | None:
    """The study's, or else the cohort's own if it suits the study and the folds that its results have."""
    if "splits" in study.model_fields_set or not cohort.splits:
        return study.splits
    if earlier and not earlier.splits:
        log.warning("%s: not used, as the results keep the folds that they began with.", cohort.splits)
    elif "folds" in study.model_fields_set and study.folds != len(read_splits(cohort.splits, cohort)):
        log.warning("%s: not used, as the study asks for %d folds.", cohort.splits, study.folds)
    else:
        log.info("The folds are those of %s", cohort.splits)
        return cohort.splits
    return None
