"""A correction from its start to its file. Files are read and written behind the window's back."""

from collections.abc import Callable
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from palettelab.metrics.labelmaps import label_values
from palettelab.review.overlays import label_name
from PaletteSlicerLib.Controls import reporting, say
from PaletteSlicerLib.ReviewEditor import ReviewEditor
from PaletteSlicerLib.ReviewImages import LoadedCase, readLabels
from PaletteSlicerLib.ReviewLogic import Sitting
from PaletteSlicerLib.ReviewThread import ReviewThread
from PaletteSlicerLib.ReviewViews import ReviewViews
from PaletteSlicerLib.Steps import Steps, Work


class ReviewCorrection:
    """`onChanged` is called when it has begun or ended, or has failed to."""

    def __init__(self, ui: Any, views: ReviewViews, onChanged: Callable[[], None]) -> None:
        self.ui, self.views, self._onChanged = ui, views, onChanged
        self.editor: ReviewEditor | None = None
        self.steps, self.thread = Steps(), ReviewThread()

    @property
    def isOpen(self) -> bool:
        return self.steps.isBusy or bool(self.editor and self.editor.segmentation)

    def begin(self, sitting: Sitting, loaded: LoadedCase) -> None:
        self.steps.run(self._disabled(self._begin(sitting, loaded)))

    def save(self, sitting: Sitting, loaded: LoadedCase) -> None:
        self.steps.run(self._disabled(self._save(sitting, loaded)))

    def close(self) -> None:
        """A file that is being written is finished."""
        self.steps.stop()
        if self.editor:
            self.editor.close()

    def bindKeys(self, isShown: bool) -> None:
        if self.editor and self.editor.segmentation:
            (self.editor.resume if isShown and not self.steps.isBusy else self.editor.pause)()

    def _disabled(self, work: Work) -> Work:
        self.ui.correctionFrame.enabled = False
        self.bindKeys(False)
        with reporting(self.ui.statusLabel):
            yield from work
        self.steps.stop()
        self.ui.correctionFrame.enabled = True
        self._onChanged()

    def _begin(self, sitting: Sitting, loaded: LoadedCase) -> Work:
        labels, names = yield from self.thread.result(_startOf, sitting, loaded)
        self.editor = self.editor or ReviewEditor(self.ui.editorHolder.layout())
        yield
        self.views.hideMasks()
        for _step in self.editor.open(self.views.nodes["Review scan 1"], labels, names):
            self.views.correction = self.editor.segmentation
            yield

    def _save(self, sitting: Sitting, loaded: LoadedCase) -> Work:
        assert self.editor
        cohort = yield from self.thread.result(sitting.saveCorrection, loaded.scan, self.editor.labels())
        sitting.record(sitting.verdict)  # for the time that it took
        say(self.ui.statusLabel, _("Saved. Your corrections are the cohort {path}.").format(path=cohort))
        yield
        self.editor.close()
        yield


def _startOf(sitting: Sitting, loaded: LoadedCase) -> tuple[np.ndarray, dict[int, str]]:
    """An earlier correction, or else the mask: of two, B if it is preferred. And what may be painted."""
    labels, names = loaded.masks[sitting.verdict.preference == "B"], sitting.worklist.label_names
    if sitting.correction.is_file():
        labels = readLabels(sitting.correction, loaded.scan)
    known = {*names, *(value for own in sitting.case.scored for value in own)} - {sitting.worklist.ignore}
    return labels, {
        value: label_name(value, names) for value in sorted({*known, *label_values(labels)}) or [1]
    }
