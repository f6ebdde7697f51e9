"""The Review tab: a rater grades a worklist's segmentations. It needs no backend."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _
from slicer.parameterNodeWrapper import parameterNodeWrapper

from palettelab.files import UserError
from palettelab.metrics.labelmaps import label_values
from palettelab.review.overlays import label_name
from palettelab.review.studies import Selection
from palettelab.review.verdicts import GRADES, Mark, Verdict
from palettelab.review.worklist import WORKLIST
from PaletteSlicerLib.Controls import pathIn, reporting, say
from PaletteSlicerLib.Panel import Panel
from PaletteSlicerLib.ReviewEditor import ReviewEditor
from PaletteSlicerLib.ReviewForm import ReviewForm
from PaletteSlicerLib.ReviewImages import LoadedCase, loadCase, readLabels
from PaletteSlicerLib.ReviewLogic import Sitting
from PaletteSlicerLib.ReviewThread import ReviewThread
from PaletteSlicerLib.ReviewTools import ReviewTools
from PaletteSlicerLib.ReviewViews import ReviewViews

RATER_SETTING = "PaletteSlicer/Rater"


@parameterNodeWrapper
class ReviewParameters:
    folder: str = ""
    outline: bool = False
    compare: bool = True


class ReviewPanel(Panel):
    form = "Review"

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        ui = self.ui
        self.sitting: Sitting | None = None
        self.loaded: LoadedCase | None = None
        self.editor: ReviewEditor | None = None
        self.controls = ReviewForm(ui)
        self.views, self.thread = ReviewViews(self._onClick), ReviewThread(self._showWhenRead)
        self.tools = ReviewTools(ui, self.openReview)
        self._parameters: Any = None
        self._reads: dict[int, Future[LoadedCase]] = {}
        self._isWaiting, self._lesion = False, 0
        ui.raterEdit.text = qt.QSettings().value(RATER_SETTING, "")
        actions: list[tuple[Any, Callable[[], None]]] = [
            (ui.previousButton, partial(self._step, -1)),
            (ui.nextButton, partial(self._step, 1)),
            (ui.lesionButton, partial(self._stepLesion, 1)),
            (ui.windowButton, self.views.resetWindows),
            (ui.undoButton, self._undo),
            (ui.correctButton, self._correct),
            (ui.saveButton, partial(self._endCorrection, True)),
            (ui.discardButton, partial(self._endCorrection, False)),
            *((box, self._showMasks) for box in (ui.outlineCheckBox, ui.hideCheckBox, ui.compareCheckBox)),
            *((button, partial(self._prefer, name)) for name, button in self.controls.preferences.items()),
            *((button, partial(self.controls.armMark, kind)) for kind, button in self.controls.marks.items()),
        ]
        for side, buttons in enumerate(self.controls.grades):
            actions += [(one, partial(self._grade, GRADES[at], side)) for at, one in enumerate(buttons)]
        for button, action in actions:
            button.connect("clicked()", self._guarded(action))
        for edit in (ui.commentEdit, ui.raterEdit):
            edit.connect("returnPressed()", edit.clearFocus)
        ui.commentEdit.connect("editingFinished()", self._guarded(self._refresh))
        ui.raterEdit.connect("editingFinished()", self._onChosen)
        ui.folderEdit.connect("currentPathChanged(QString)", self._onChosen)
        say(ui.statusLabel, "")
        self._refresh()

    @property
    def isCorrecting(self) -> bool:
        return bool(self.editor and self.editor.segmentation)

    def openStudy(
        self,
        resultsFolder: Path | str,
        arm: str | None = None,
        trainContrast: str | None = None,
        contrast: str | None = None,
        dataset: str | None = None,
    ) -> None:
        """Review the cases behind a result, worst first. The same choices resume the same review."""
        self.ui.sourceEdit.currentPath = str(resultsFolder)
        if not self.isCorrecting:
            self.closeReview()
        self.tools.start(Selection(arm or "", trainContrast or "", contrast or "", dataset or ""))

    def openReview(self, folder: Path) -> None:
        if self.isCorrecting:
            raise UserError(_("Save or discard your correction first."))
        self.closeReview()
        self.ui.folderEdit.currentPath = str(folder)
        self.ui.worklistSection.collapsed = True

    def closeReview(self) -> None:
        self.ui.folderEdit.currentPath = ""
        self._onChosen()  # the field signals no empty path

    def enter(self) -> None:
        self._parameters = parameters = ReviewParameters(self.parameterNode())  # type: ignore[call-arg]
        self.ui.outlineCheckBox.checked, self.ui.compareCheckBox.checked = (
            parameters.outline,
            parameters.compare,
        )
        self.module.backendPanel.widget.visible = False
        if self.isCorrecting and self.sitting:
            self.views.takeLayout()
            self.sitting.runClock(True)
        elif parameters.folder and parameters.folder != self.ui.folderEdit.currentPath:
            self.ui.folderEdit.currentPath = parameters.folder
        elif self.sitting:
            self._go(self.sitting.index)
        else:
            self._onChosen()
        self._bindKeys()

    def exit(self) -> None:
        """The views stay up in other modules, such as Markups to measure, but not in other tabs."""
        with reporting(self.ui.statusLabel):
            self._saveComment()
        self._parameters, self._isWaiting = None, False
        self.module.backendPanel.widget.visible = True
        self._bindKeys()
        if self.sitting:
            self.sitting.runClock(False)
        if self.module.parent.isEntered and self.isCorrecting:
            self.views.restoreLayout()
        elif self.module.parent.isEntered:
            self.loaded = None
            self.views.close()

    def sceneClosing(self) -> None:
        self.tools.cancel()
        if self.editor:
            self.editor.close()
        self.closeReview()
        self.views.close()

    def cleanup(self) -> None:
        self.tools.cancel()
        for thread in (self.thread, self.tools.thread):
            thread.stop()
        if self.editor:
            self.editor.close()
        self.views.cleanup()

    def _guarded(self, action: Callable[[], None]) -> Callable[[], None]:
        """The action after the comment is saved, and with the buttons then showing what is on disk."""

        def run() -> None:
            with reporting(self.ui.statusLabel):
                self._saveComment()
                self.ui.commentEdit.clearFocus()
                action()
            self._refresh()

        return run

    def _bindKeys(self) -> None:
        """The review's keys, or the Segment Editor's, or none."""
        self.controls.setKeys({})
        if self.editor and self.isCorrecting:
            (self.editor.resume if self._parameters else self.editor.pause)()
        if not self._parameters or not self.sitting or self.isCorrecting:
            return
        ui = self.ui
        keys: dict[str, Callable[[], None]] = {
            "N": ui.nextButton.click,
            "P": ui.previousButton.click,
            "L": ui.lesionButton.click,
            "Shift+L": partial(self._stepLesion, -1),
            "O": ui.outlineCheckBox.click,
            "H": ui.hideCheckBox.click,
            "U": ui.undoButton.click,
            "X": partial(self._markAtPointer, "false"),
            "M": partial(self._markAtPointer, "missed"),
            **{str(at + 1): partial(self._gradeByKey, at) for at in range(len(GRADES))},
        }
        if self.sitting.worklist.is_paired:
            keys |= {
                key: one.click for key, one in zip("ABS", self.controls.preferences.values(), strict=True)
            }
        self.controls.setKeys({key: self._guarded(action) for key, action in keys.items()})

    def _onChosen(self, text: str = "") -> None:
        """The folder or the rater may have changed."""
        folder, rater = pathIn(self.ui.folderEdit), self.ui.raterEdit.text.strip()
        if self.sitting and (self.sitting.folder, self.sitting.verdicts.rater) == (folder, rater):
            return
        with reporting(self.ui.statusLabel):
            self._saveComment()
        qt.QSettings().setValue(RATER_SETTING, rater)
        self.sitting, self.loaded, self._isWaiting = None, None, False
        self._read([])
        self.views.clear()
        say(self.ui.statusLabel, "")
        if self._parameters:
            self._parameters.folder = self.ui.folderEdit.currentPath
            with reporting(self.ui.statusLabel):
                if folder:
                    self.sitting = Sitting(folder.parent if folder.name == WORKLIST else folder, rater)
                    self._go(self.sitting.index)
        self._bindKeys()
        self._refresh()

    def _read(self, indices: Sequence[int]) -> None:
        """Hold these cases in memory, and no others. One that failed is tried again."""
        for index, job in list(self._reads.items()):
            if index not in indices or (job.done() and job.exception()):
                self._reads.pop(index).cancel()
        for index in indices:
            if self.sitting and index not in self._reads and index < len(self.sitting.worklist.cases):
                worklist = self.sitting.worklist
                self._reads[index] = self.thread.submit(loadCase, worklist, worklist.cases[index])

    def _go(self, index: int) -> None:
        assert self.sitting
        self.sitting.moveTo(index)
        self.loaded, self._lesion, self._isWaiting = None, 0, True
        self.ui.commentEdit.text = self.sitting.verdict.comment
        self.ui.hideCheckBox.checked = False
        self.controls.armMark()
        say(self.ui.statusLabel, "")
        self.views.clear()
        if index in self._reads and not (self._reads[index].done() and self._reads[index].exception()):
            self._showWhenRead()
        self._read([index, index + 1, self.sitting.nextUnfinished() or index])
        self._refresh()

    def _showWhenRead(self) -> None:
        if (job := self._arrived()) and not job.exception():
            self.views.arrange(job.result())  # lets Qt run, so anything may have changed after it
        if self.sitting and (job := self._arrived()):
            self._isWaiting = False
            with reporting(self.ui.statusLabel):
                self.views.show(job.result())
                self.loaded = job.result()
                self._showMasks()
                self.sitting.runClock(True)
            self._refresh()

    def _arrived(self) -> Future[LoadedCase] | None:
        job = self._reads.get(self.sitting.index) if self.sitting and self._isWaiting else None
        return job if job and job.done() else None

    def _showMasks(self) -> None:
        ui = self.ui
        self._parameters.outline, self._parameters.compare = (
            ui.outlineCheckBox.checked,
            ui.compareCheckBox.checked,
        )
        if self.loaded:
            overlays = (ui.compareCheckBox.checked and self.loaded.byOutcome) or self.loaded.byLabel
            self.views.showMasks(overlays, ui.outlineCheckBox.checked, ui.hideCheckBox.checked)
            self.controls.showLegend(overlays[0])

    def _refresh(self) -> None:
        self.controls.showMode(bool(self.sitting), self.isCorrecting)
        if self.sitting:
            self.controls.showCase(self.sitting, self.loaded, self._lesion, self._isWaiting)
            self.views.showMarks(self.sitting.verdict.marks if self.loaded else ())

    def _step(self, step: int) -> None:
        assert self.sitting
        self._go(self.sitting.index + step)

    def _stepLesion(self, step: int) -> None:
        if self.loaded and self.loaded.lesions:
            self._lesion = (self._lesion + step) % len(self.loaded.lesions)
            self.views.centre(self.loaded.lesions[self._lesion])

    def _saveComment(self) -> None:
        if self.sitting and self.ui.commentEdit.text != self.sitting.verdict.comment:
            self.sitting.record(replace(self.sitting.verdict, comment=self.ui.commentEdit.text))

    def _gradeByKey(self, at: int) -> None:
        """The first key is for A and the second for B. A further one begins the case again."""
        assert self.sitting
        verdict = self.sitting.verdict
        if all(verdict.grades):
            verdict = replace(verdict, grades=("",) * len(verdict.grades), preference="")
        side = verdict.grades.index("")
        if self.controls.grades[side][at].enabled:
            self._decide(verdict.graded(GRADES[at], side))

    def _grade(self, grade: str, side: int) -> None:
        """A finished pair stays on show, since its other grade or its preference may change too."""
        assert self.sitting
        before, after = self.sitting.verdict, self.sitting.verdict.graded(grade, side)
        isRevised = before.is_complete and before.preference and after.preference
        (self.sitting.record if isRevised else self._decide)(after)

    def _prefer(self, preference: str) -> None:
        assert self.sitting
        self._decide(replace(self.sitting.verdict, preference=preference))

    def _decide(self, verdict: Verdict) -> None:
        assert self.sitting
        self.sitting.record(verdict)
        if verdict.is_complete and (index := self.sitting.nextUnfinished()) is not None:
            self._go(index)
        elif verdict.is_complete:
            message = _("All cases are graded, and saved in {folder}.")
            say(self.ui.statusLabel, message.format(folder=self.sitting.folder))

    def _undo(self) -> None:
        assert self.sitting
        index = self.sitting.undo()
        self.ui.commentEdit.text = self.sitting.verdict.comment
        if index is not None and index != self.sitting.index:
            self._go(index)

    def _onClick(self, side: int, point: Sequence[float]) -> None:
        for kind, button in self.controls.marks.items():
            if button.checked and self._parameters:
                self._guarded(partial(self._mark, kind, side, point))()

    def _markAtPointer(self, kind: str) -> None:
        """With the mouse elsewhere, the next click places the mark."""
        if pointer := self.views.pointer():
            self._mark(kind, *pointer)
        else:
            self.controls.marks[kind].click()

    def _mark(self, kind: str, side: int, point: Sequence[float]) -> None:
        self.controls.armMark()
        if self.sitting and self.loaded and side < len(self.loaded.masks):
            mark = Mark(kind, side, tuple(round(float(x), 2) for x in point))
            self.sitting.record(replace(self.sitting.verdict, marks=(*self.sitting.verdict.marks, mark)))

    def _correct(self) -> None:
        """Go on with an earlier correction, or begin from the mask: of two, from B if it is preferred."""
        assert self.sitting and self.loaded
        sitting, names = self.sitting, self.sitting.worklist.label_names
        labels = self.loaded.masks[sitting.verdict.preference == "B"]
        if sitting.correction.is_file():
            labels = readLabels(sitting.correction, self.loaded.scan)
        values = {*names, *label_values(labels), *(value for own in sitting.case.scored for value in own)}
        known = sorted(values - {sitting.worklist.ignore} | set(label_values(labels))) or [1]
        self.controls.armMark()
        self.views.showMasks(self.loaded.byLabel, isOutline=False, isHidden=True)
        self.editor = self.editor or ReviewEditor(self.ui.editorHolder.layout())
        self.editor.open(self.views.nodes["Review scan 1"], labels, {v: label_name(v, names) for v in known})
        self.views.correction = self.editor.segmentation
        self._bindKeys()

    def _endCorrection(self, isKept: bool) -> None:
        assert self.sitting and self.loaded and self.editor
        if isKept:
            cohort = self.sitting.saveCorrection(self.loaded.scan, self.editor.labels())
            self.sitting.record(self.sitting.verdict)  # for the time that it took
            say(self.ui.statusLabel, _("Saved. Your corrections are the cohort {path}.").format(path=cohort))
        self.editor.close()
        self._showMasks()
        self._bindKeys()
