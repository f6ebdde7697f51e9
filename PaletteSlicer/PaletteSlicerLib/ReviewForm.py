"""The rater's controls: what they show, and the keys that press them."""

import html
from collections.abc import Callable, Mapping
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from palettelab.review.overlays import Overlay
from palettelab.review.verdicts import BAD_IMAGE, GRADES, MARKS, PREFERENCES
from PaletteSlicerLib.ReviewImages import LoadedCase
from PaletteSlicerLib.ReviewLogic import Sitting

LEGEND_ENTRIES = 12


class SingleClicks(qt.QObject):
    """The second half of a double click would judge the next case unseen."""

    def eventFilter(self, watched: Any, event: Any) -> bool:
        return bool(event.type() == qt.QEvent.MouseButtonDblClick)


class ReviewForm:
    def __init__(self, ui: Any) -> None:
        self.ui = ui
        self.grades = [[getattr(ui, f"grade{side}{at + 1}") for at in range(len(GRADES))] for side in "AB"]
        self.preferences = dict(zip(PREFERENCES, (ui.preferA, ui.preferB, ui.preferNeither), strict=True))
        self.marks = dict(zip(MARKS, (ui.falseButton, ui.missedButton), strict=True))
        self.shortcuts: list[Any] = []
        self._singleClicks = SingleClicks()
        for button in (*self.grades[0], *self.grades[1], *self.preferences.values()):
            button.installEventFilter(self._singleClicks)

    def setKeys(self, keys: Mapping[str, Callable[[], None]]) -> None:
        """In place of the earlier ones. Qt leaves a text field its own keys while it has the focus."""
        for shortcut in self.shortcuts:
            shortcut.setEnabled(False)
            shortcut.deleteLater()
        self.shortcuts = []
        for key, action in keys.items():
            shortcut = qt.QShortcut(qt.QKeySequence(key), slicer.util.mainWindow())
            shortcut.autoRepeat = False  # a held key would grade cases unseen
            shortcut.connect("activated()", action)
            self.shortcuts.append(shortcut)

    def armMark(self, kind: str = "") -> None:
        """Release the other buttons that wait for a click in a view."""
        for other, button in self.marks.items():
            button.checked = button.checked and other == kind

    def showMode(self, isOpen: bool, isCorrecting: bool) -> None:
        ui = self.ui
        ui.caseFrame.visible, ui.correctionFrame.visible = isOpen, isCorrecting
        ui.gradingFrame.visible = ui.previousButton.visible = ui.nextButton.visible = not isCorrecting
        ui.raterEdit.enabled = ui.folderEdit.enabled = not isCorrecting

    def showLegend(self, overlay: Overlay) -> None:
        self.ui.legendLabel.text = " &nbsp; ".join(
            f'<font color="#{bytes(colour).hex()}">■</font>&nbsp;{html.escape(name)}'
            for name, colour in overlay.legend[:LEGEND_ENTRIES]
        )

    def showCase(self, sitting: Sitting, loaded: LoadedCase | None, lesion: int, isWaiting: bool) -> None:
        """A case that cannot be shown can only be called a bad image."""
        ui, total, verdict = self.ui, len(sitting.worklist.cases), sitting.verdict
        ui.positionLabel.text = _("{place} of {total}").format(place=sitting.index + 1, total=total)
        ui.caseLabel.text = _("Loading…") if isWaiting else _describe(sitting)
        ui.previousButton.enabled, ui.nextButton.enabled = sitting.index > 0, sitting.index + 1 < total
        ui.undoButton.enabled = bool(sitting.verdicts.history)
        ui.compareCheckBox.visible = bool(sitting.case.reference)
        lesions = len(loaded.lesions) if loaded else 0
        ui.lesionButton.enabled = lesions > 0
        ui.lesionButton.text = _("Lesion {place} of {total} (L)").format(
            place=min(lesion + 1, lesions), total=lesions
        )
        for widget in (ui.headingA, ui.headingB, ui.preferenceFrame, *self.grades[1]):
            widget.visible = sitting.worklist.is_paired
        for buttons, given in zip(self.grades, verdict.grades, strict=False):
            for button, grade in zip(buttons, GRADES, strict=True):
                button.checked = grade == given
                button.enabled = bool(loaded) or (grade == BAD_IMAGE and not isWaiting)
        for name, button in self.preferences.items():
            button.checked = name == verdict.preference
        for widget in (ui.legendLabel, ui.preferenceFrame, ui.correctButton, *self.marks.values()):
            widget.enabled = bool(loaded)


def _describe(sitting: Sitting) -> str:
    """A coded worklist holds no arm and no score, so there is none to hide."""
    case, mask = sitting.case, sitting.case.masks[0]
    parts = [case.scan if sitting.worklist.code else case.subject, case.contrast, mask.arm]
    if mask.dice is not None and case.reference:
        parts.append(_("Dice {dice:.2f}").format(dice=mask.dice))
    if mask.uncertainty is not None:
        parts.append(_("uncertainty {value:.2f}").format(value=mask.uncertainty))
    if sitting.correction.is_file():
        parts.append(_("corrected"))
    return " · ".join([*filter(None, parts), _("{count} left").format(count=len(sitting.unfinished()))])
