"""From a researcher's choices to a review folder, and a rater's way through it. It needs no widget."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from palettelab.files import UserError
from palettelab.files.atomic import recover, staged_files
from palettelab.files.progress import Progress, silent
from palettelab.review.adapted import adaptation_worklist, is_adaptation
from palettelab.review.blinding import export
from palettelab.review.corrections import correction_file, write_cohort
from palettelab.review.folders import folder_worklist
from palettelab.review.overlays import mean_dice
from palettelab.review.studies import Selection, Study, is_study
from palettelab.review.verdicts import Verdict, Verdicts
from palettelab.review.worklist import WORKLIST, Case, Worklist, read_worklist, write_worklist
from PaletteSlicerLib.ReviewImages import Scan, readGrid, readMask, readReference, rewriteCase, writeScan


@dataclass(frozen=True)
class ReviewRequest:
    """`source` is a study's results, an adaptation, `predict`'s output or a folder of segmentations.

    Without an `order`, it is the worst first if there are references, or else the least certain, or random.
    But a `limit` then takes a random sample, since the worst cases would bias the rates that merging gives.
    """

    source: Path
    scans: Path | None = None
    references: Path | None = None
    selection: Selection = field(default_factory=Selection)
    order: str = ""
    limit: int | None = None
    showReferences: bool = True


def makeWorklist(request: ReviewRequest, progress: Progress = silent) -> Worklist:
    if request.limit and not request.order:
        request = replace(request, order="random")
    if is_study(request.source):
        worklist = Study(request.source).worklist(request.selection)
    elif request.selection != Selection():
        raise UserError(
            f"{request.source}: is not a study's results, so it has no arms or contrasts to choose."
        )
    else:
        listed = adaptation_worklist if is_adaptation(request.source) else folder_worklist
        worklist = listed(request.source, request.scans, request.references)
        if request.order in ("", "worst"):
            worklist = _withDice(worklist, progress)
    masks = [mask for case in worklist.cases for mask in case.masks]
    order = request.order or "random"
    if not request.order and any(mask.dice is not None for mask in masks):
        order = "worst"
    elif not request.order and any(mask.uncertainty is not None for mask in masks):
        order = "uncertain"
    worklist = worklist.arranged(order, request.limit)
    if request.showReferences:
        return worklist
    return replace(worklist, cases=tuple(replace(case, reference=None) for case in worklist.cases))


def createReview(request: ReviewRequest, progress: Progress = silent) -> Path:
    """The review's folder, beside the segmentations. An A/B review is coded even there."""
    worklist = makeWorklist(request, progress)
    folder = worklist.folder_in(request.source)
    recover(folder)
    if not worklist.is_paired:
        write_worklist(folder, worklist)  # again if it resumes, since the scans may have moved
    elif not (folder / WORKLIST).is_file():
        export(worklist, folder, rewriteCase, progress)
    return folder


def exportReview(request: ReviewRequest, folder: Path, progress: Progress = silent) -> Path:
    return export(makeWorklist(request, progress), folder, rewriteCase, progress)


def _withDice(worklist: Worklist, progress: Progress) -> Worklist:
    cases = []
    for done, case in enumerate(worklist.cases, 1):
        if case.reference:
            scan = readGrid(case.image)
            reference = readReference(case, scan)
            assert reference is not None
            scored = [replace(one, dice=mean_dice(readMask(one, scan), reference)) for one in case.masks]
            case = replace(case, masks=tuple(scored))
        cases.append(case)
        progress("Scoring", done / len(worklist.cases))
    return replace(worklist, cases=tuple(cases))


class Sitting:
    """A rater at a review folder, which opens at the first case that they have not finished."""

    def __init__(self, folder: Path, rater: str) -> None:
        self.folder, self.worklist = folder, read_worklist(folder)
        self.verdicts = Verdicts(folder, rater)
        self.index = next(iter(self.unfinished()), 0)
        self._unsaved: dict[int, float] = {}
        self._since: float | None = None

    @property
    def case(self) -> Case:
        return self.worklist.cases[self.index]

    @property
    def verdict(self) -> Verdict:
        return self.verdicts.of(self.case)

    @property
    def correction(self) -> Path:
        return correction_file(self.folder, self.verdicts.rater, self.case)

    def unfinished(self) -> list[int]:
        return [at for at, case in enumerate(self.worklist.cases) if not self.verdicts.of(case).is_complete]

    def nextUnfinished(self) -> int | None:
        others = [at for at in self.unfinished() if at != self.index]
        return min(others, key=lambda at: (at < self.index, at), default=None)

    def runClock(self, isRunning: bool) -> None:
        """A case's time counts only while it is on the screen."""
        if self._since is not None:
            self._unsaved[self.index] = self._unsaved.get(self.index, 0) + time.monotonic() - self._since
        self._since = time.monotonic() if isRunning else None

    def moveTo(self, index: int) -> None:
        self.runClock(False)
        self.index = index

    def record(self, verdict: Verdict) -> None:
        self.runClock(self._since is not None)
        seconds = round(verdict.seconds + self._unsaved.get(self.index, 0), 1)
        self.verdicts.record(self.case, replace(verdict, seconds=seconds))
        self._unsaved.pop(self.index, None)

    def undo(self) -> int | None:
        """The index of the case whose last change was taken back. The time spent on it still counts."""
        spent = [self.verdicts.of(case).seconds for case in self.worklist.cases]
        key = self.verdicts.undo()
        for at, case in enumerate(self.worklist.cases):
            if case.key == key:
                self._unsaved[at] = self._unsaved.get(at, 0) + spent[at] - self.verdicts.of(case).seconds
                return at
        return None

    def saveCorrection(self, scan: Scan, labels: np.ndarray) -> Path:
        """Return the rater's cohort, which now lists this case."""
        with staged_files(self.correction.parent) as stage:
            writeScan(stage / self.correction.name, scan, labels)
        rater = self.verdicts.rater
        files = [(case, correction_file(self.folder, rater, case)) for case in self.worklist.cases]
        return write_cohort(self.correction.parent, files, self.worklist.label_names)
