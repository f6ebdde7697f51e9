"""The Review tab: a rater grades a worklist's segmentations. It needs no backend."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.parameterNodeWrapper import parameterNodeWrapper

from palettelab.files import UserError
from palettelab.review.studies import Selection
from palettelab.review.verdicts import GRADES, Mark, Verdict
from palettelab.review.worklist import WORKLIST
from PaletteSlicerLib.Controls import pathIn, reporting, say
from PaletteSlicerLib.Panel import Panel
from PaletteSlicerLib.ReviewCorrection import ReviewCorrection
from PaletteSlicerLib.ReviewForm import ReviewForm
from PaletteSlicerLib.ReviewImages import LoadedCase
from PaletteSlicerLib.ReviewLogic import Sitting
from PaletteSlicerLib.ReviewReader import ReviewReader
from PaletteSlicerLib.ReviewTools import ReviewTools
from PaletteSlicerLib.ReviewViews import ReviewViews
from PaletteSlicerLib.Steps import Steps, Work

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
        self.controls = ReviewForm(ui)
        self.views, self.reader = ReviewViews(self._onClick), ReviewReader()
        self.correction = ReviewCorrection(ui, self.views, self._onCorrection)
        self.tools = ReviewTools(ui, self.openReview)
        self._parameters: Any = None
        self._showing, self._lesion = Steps(), 0
        ui.raterEdit.text = qt.QSettings().value(RATER_SETTING, "")
        actions: list[tuple[Any, Callable[[], None]]] = [
            (ui.previousButton, partial(self._step, -1)),
            (ui.nextButton, partial(self._step, 1)),
            (ui.lesionButton, partial(self._stepLesion, 1)),
            (ui.windowButton, self.views.resetWindows),
            (ui.undoButton, self._undo),
            (ui.correctButton, partial(self._correct, self.correction.begin)),
            (ui.saveButton, partial(self._correct, self.correction.save)),
            (ui.discardButton, self._discard),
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
        return self.correction.isOpen

    @property
    def isBusy(self) -> bool:
        threads = self.reader.thread, self.tools.thread
        return any(one.isBusy for one in (*threads, self._showing, self.tools.listing, self.correction.steps))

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
        self._parameters = None
        self._showing.stop()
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
        self.correction.close()
        self.closeReview()
        self.views.close()

    def cleanup(self) -> None:
        self.tools.listing.stop()
        self.tools.cancel()
        for thread in (self.reader.thread, self.tools.thread, self.correction.thread):
            thread.stop()
        self.correction.close()
        self.views.cleanup()

    def _guarded(self, action: Callable[[], None]) -> Callable[[], None]:
        """The action after the comment is saved, and with the buttons then showing what is on disk."""

        def run() -> None:
            with reporting(self.ui.statusLabel), slicer.util.RenderBlocker():
                self._saveComment()
                self.ui.commentEdit.clearFocus()
                action()
            self._refresh()

        return run

    def _bindKeys(self) -> None:
        """The review's keys, or the Segment Editor's, or none."""
        self.controls.setKeys({})
        self.correction.bindKeys(bool(self._parameters))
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
        self.sitting = self.loaded = None
        self._showing.stop()
        self.reader.keepOnly(())
        self.views.clear()
        say(self.ui.statusLabel, "")
        if self._parameters:
            self._parameters.folder = self.ui.folderEdit.currentPath
            with reporting(self.ui.statusLabel):
                if folder and not rater:
                    self.ui.raterEdit.setFocus()
                if folder:
                    self.sitting = Sitting(folder.parent if folder.name == WORKLIST else folder, rater)
                    self._go(self.sitting.index)
        self._bindKeys()
        self._refresh()

    def _go(self, index: int) -> None:
        assert self.sitting
        self.sitting.moveTo(index)
        self.loaded, self._lesion = None, 0
        self.ui.commentEdit.text = self.sitting.verdict.comment
        self.ui.hideCheckBox.checked = False
        self.controls.armMark()
        say(self.ui.statusLabel, "")
        self.views.clear()
        self._showing.run(self._show(self.sitting))
        self._refresh()

    def _show(self, sitting: Sitting) -> Work:
        """Reading ahead starts afterwards, as it would slow the showing down."""
        wanted = sitting.index + 1, sitting.nextUnfinished()
        ahead = [at for at in wanted if at is not None and at < len(sitting.worklist.cases)]
        self.reader.keepOnly([sitting.index, *ahead])
        job = self.reader.read(sitting.worklist, sitting.index)
        while not job.done():
            yield
        with reporting(self.ui.statusLabel):
            yield from self.views.show(job.result())
            self.loaded = job.result()
            self._showMasks()
            sitting.runClock(True)
        self._showing.stop()
        self._refresh()
        for index in ahead:
            self.reader.read(sitting.worklist, index)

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
            self.controls.showCase(self.sitting, self.loaded, self._lesion, self._showing.isBusy)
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

    def _correct(self, step: Callable[[Sitting, LoadedCase], None]) -> None:
        assert self.sitting and self.loaded
        self.controls.armMark()
        step(self.sitting, self.loaded)
        self._bindKeys()

    def _discard(self) -> None:
        self.correction.close()
        self._onCorrection()

    def _onCorrection(self) -> None:
        if self._parameters and not self.isCorrecting:
            self._showMasks()
        self._bindKeys()
        self._refresh()
