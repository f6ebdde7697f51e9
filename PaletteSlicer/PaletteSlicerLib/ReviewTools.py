"""The researcher's part of the Review tab: new worklists, exports and merging."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from palettelab.files import UserError
from palettelab.files.progress import Progress
from palettelab.review.locate import missing_scans, remember_cohort
from palettelab.review.merge import merge
from palettelab.review.studies import Selection, Study, is_study
from palettelab.review.worklist import ORDERS
from PaletteSlicerLib.Controls import pathIn, reporting, say
from PaletteSlicerLib.ReviewLogic import ReviewRequest, createReview, exportReview
from PaletteSlicerLib.ReviewThread import ReviewThread
from PaletteSlicerLib.Steps import Steps, Work

BOXES = {
    "arm": "armBox",
    "train_contrast": "trainContrastBox",
    "contrast": "contrastBox",
    "dataset": "datasetBox",
    "against": "againstBox",
    "seed": "seedBox",
}


class ReviewTools:
    def __init__(self, ui: Any, openReview: Callable[[Path], None]) -> None:
        self.ui, self._openReview = ui, openReview
        self.thread, self.listing = ReviewThread(self._onTick), Steps()
        self._job: tuple[Future[Any], Callable[[Any], None]] | None = None
        self._done = 0.0
        self._jobNumber = 0
        ui.sourceEdit.connect("currentPathChanged(QString)", self._onSourceChanged)
        ui.startButton.connect("clicked()", self.start)
        ui.exportButton.connect("clicked()", self._export)
        ui.mergeButton.connect("clicked()", self._merge)
        ui.cancelButton.connect("clicked()", self.cancel)
        self._onSourceChanged()
        self._onTick()

    def start(self, selection: Selection | None = None) -> None:
        """With a selection, the whole of it worst first; otherwise what the form says."""
        with reporting(self.ui.statusLabel):
            request = self._request()
            if selection:
                request = ReviewRequest(request.source, selection=selection)
            self._run(partial(createReview, request), self._openReview)

    def cancel(self) -> None:
        """The job stops at its next case, and takes its unfinished files with it."""
        self._job, self._jobNumber = None, self._jobNumber + 1
        self._onTick()

    def _export(self) -> None:
        with reporting(self.ui.statusLabel):
            if not (folder := pathIn(self.ui.exportEdit)):
                raise UserError(_("Choose a new folder under 'Export to'."))
            message = _("Send {folder} to each rater. Keep {key} to yourself: merging needs it.")
            self._run(
                partial(exportReview, self._request(), folder),
                lambda key: say(self.ui.statusLabel, message.format(folder=folder, key=key)),
            )

    def _merge(self) -> None:
        with reporting(self.ui.statusLabel):
            if not (returned := pathIn(self.ui.returnedEdit)) or not returned.is_dir():
                raise UserError(_("Choose the folder that holds the raters' folders under 'Returned'."))
            output = next(path for n in count(1) if not (path := returned / f"merged-{n}").exists())
            key = pathIn(self.ui.keyEdit)
            self._run(lambda progress: merge(returned, output, key), partial(self._onMerged, output))

    def _onMerged(self, output: Path, tables: dict[str, list[dict[str, Any]]]) -> None:
        lines = [_("Wrote {tables} to {folder}.").format(tables=", ".join(tables), folder=output)]
        line = _("{arm} on {contrast}: {acceptance:.0%} accepted ({ci_low:.0%} to {ci_high:.0%})")
        if len(tables["acceptance.csv"]) <= 8:
            lines += [line.format(**row) for row in tables["acceptance.csv"] if row["subjects"]]
            line = _("{arm} against {against} on {contrast}: {better} better, {same} the same, {worse} worse")
            lines += [line.format(**row) for row in tables.get("preference.csv", ())]
        say(self.ui.statusLabel, "\n".join(lines))

    def _request(self) -> ReviewRequest:
        ui = self.ui
        if not (source := pathIn(ui.sourceEdit)):
            raise UserError(_("Choose a study's results or a folder of segmentations under 'From'."))
        if is_study(source):
            self._findScans(source)
        boxes = {column: getattr(ui, name) for column, name in BOXES.items()}
        return ReviewRequest(
            source=source,
            scans=pathIn(ui.scansEdit),
            references=pathIn(ui.referencesEdit),
            selection=Selection(
                **{key: box.currentText for key, box in boxes.items() if box.currentIndex > 0}
            ),
            order=("", *ORDERS)[ui.orderBox.currentIndex],
            limit=ui.limitBox.value or None,
            showReferences=ui.referencesCheckBox.checked,
        )

    def _findScans(self, results: Path) -> None:
        """A case whose files stay missing says so when it comes up."""
        if (missing := missing_scans(results)) and (cohort := pathIn(self.ui.scansEdit)):
            remember_cohort(results, cohort)
        elif missing:
            title = _("Where is the cohort that has {name}?").format(name=missing[0].name)
            if cohort := qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title):
                remember_cohort(results, Path(cohort))

    def _onSourceChanged(self, text: str = "") -> None:
        self.listing.run(self._list(pathIn(self.ui.sourceEdit)))

    def _list(self, source: Path | None) -> Work:
        self._offer({})
        with reporting(self.ui.statusLabel):
            if source and is_study(source):
                yield  # a review that starts with this choice is read first
                self._offer((yield from self.thread.result(_choicesIn, source)))

    def _offer(self, offered: dict[str, list[str]]) -> None:
        for column, name in BOXES.items():
            box, choices = getattr(self.ui, name), offered.get(column, [])
            box.clear()
            box.addItems([{"against": _("None"), "seed": _("First")}.get(column, _("All")), *choices])
            box.visible = getattr(self.ui, f"{name}Label").visible = len(choices) > 1
        self.ui.referencesEdit.visible = self.ui.referencesEditLabel.visible = not offered

    def _run(self, work: Callable[[Progress], Any], onDone: Callable[[Any], None]) -> None:
        self.cancel()
        number, self._done = self._jobNumber, 0.0

        def progress(task: str, done: float) -> None:
            if number != self._jobNumber:
                raise CancelledError
            self._done = done

        say(self.ui.statusLabel, "")
        self._job = self.thread.submit(work, progress), onDone
        self._onTick()

    def _onTick(self) -> None:
        if self._job and self._job[0].done():
            (job, onDone), self._job = self._job, None
            with reporting(self.ui.statusLabel):
                onDone(job.result())
        self.ui.progressBar.visible = self.ui.cancelButton.visible = bool(self._job)
        self.ui.progressBar.value = round(100 * self._done)
        for button in (self.ui.startButton, self.ui.exportButton, self.ui.mergeButton):
            button.enabled = not self._job


def _choicesIn(results: Path) -> dict[str, list[str]]:
    study = Study(results)
    return {column: study.choices(column.replace("against", "arm")) for column in BOXES}
