"""The Study tab."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import qt
from slicer.i18n import tr as _
from slicer.parameterNodeWrapper import Choice, WithinRange, parameterNodeWrapper

from palettelab.files import UserError
from palettelab.files.atomic import staged_files
from palettelab.files.documents import file_name
from palettelab.files.job import STUDY_FILE, Standing, stop_job
from palettelab.files.text import read_text
from PaletteSlicerLib.BackendClient import Listener, Message
from PaletteSlicerLib.Controls import messageOf, onPathChanged, pathIn, say
from PaletteSlicerLib.Panel import Panel
from PaletteSlicerLib.StudyLogic import TEXTURE, StudyLogic, StudyRequest, holdsStudy, resultsIn
from PaletteSlicerLib.StudyResults import StudyResults
from PaletteSlicerLib.StudySetup import StudySetup
from PaletteSlicerLib.StudyWording import describeEstimate, describeExport, describeStanding, describeTask

POLL_MILLISECONDS, TYPING_MILLISECONDS = 1000, 400


@parameterNodeWrapper
class StudyParameters:
    """Saved with the scene. A length of 0 follows the preset."""

    folder: str
    cohort: str
    preset: str = "recipes"
    contrast: str
    arms: list[str]
    budget: Annotated[str, Choice(["auto", "brief", "quick", "full", "published"])] = "auto"
    steps: Annotated[int, WithinRange(0, 10_000_000)] = 0
    folds: Annotated[int, WithinRange(0, 100)] = 0
    seeds: Annotated[int, WithinRange(0, 100)] = 0
    variants: Annotated[int, WithinRange(1, 1000)] = 10
    device: str = "auto"
    jobs: Annotated[int, WithinRange(0, 256)] = 0


class StudyPanel(Panel):
    form = "Study"

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        ui = self.ui
        self.logic = StudyLogic(module.client)
        self.parameters: Any = None
        self.folder: Path | None = None
        self.standing = Standing("new")
        self._guiTag, self._hasBackend, self._isStopping = None, False, False
        self._isSet = False  # the folder holds a study, so the form no longer decides
        self.setup = StudySetup(ui, self.logic, lambda: self.parameters, self._onChoice)
        self.results = StudyResults(ui, self.logic, module)
        self._poll, self._typing = qt.QTimer(self.widget), qt.QTimer(self.widget)
        self._poll.interval, self._typing.interval = POLL_MILLISECONDS, TYPING_MILLISECONDS
        self._typing.setSingleShot(True)
        for timer in (self._poll, self._typing):
            timer.connect("timeout()", self.refresh)
        for edit in (ui.folderEdit, ui.cohortEdit):
            onPathChanged(edit, self._onTyped)
        for box in (ui.stepsSpinBox, ui.foldsSpinBox, ui.seedsSpinBox, ui.jobsSpinBox):
            box.connect("valueChanged(int)", self._onChoice)
        ui.budgetComboBox.connect("currentIndexChanged(int)", self._onChoice)
        for name in ("new", "estimate", "start", "cancel", "export", "edit"):
            getattr(ui, f"{name}Button").connect("clicked()", getattr(self, name))
        self._say("")

    def enter(self) -> None:
        if self.parameters is None or self.parameters.parameterNode is not self.parameterNode():
            self.parameters = StudyParameters(self.parameterNode())  # type: ignore[call-arg]
        note = self.ui.noteLabel.text
        self._guiTag = self.parameters.connectGui(self.widget)
        self.ui.folderEdit.currentPath = self.parameters.folder
        self.ui.cohortEdit.currentPath = self.parameters.cohort
        self.setup.fill()
        self._say(note)
        self._hasBackend = self.module.backendPanel.refresh()
        self._poll.start()
        self._typing.stop()
        self.refresh()

    def exit(self) -> None:
        self._poll.stop()
        self._typing.stop()
        self.parameters.disconnectGui(self._guiTag)
        self.results.leave()

    def sceneClosing(self) -> None:
        self.logic.forget()
        self.setup.forget()
        self._open(None)

    def cleanup(self) -> None:
        self.logic.forget()

    def useRecipe(self, recipe: Path | str) -> None:
        """Set up a new study of this recipe against the baseline. The tab must be shown."""
        self.new()
        self.parameters.preset, self.parameters.arms = (
            "recipes",
            list(dict.fromkeys(["baseline", str(recipe)])),
        )
        self.setup.fill()
        self._onChoice()

    def new(self) -> None:
        """Leave the folder's study, which carries on if it is running."""
        if self._isSet or self.standing.is_active:
            self.ui.folderEdit.currentPath = ""
        self._typing.stop()
        self.refresh()
        self.ui.setupSection.collapsed = False

    def refresh(self) -> None:
        """Catch up with the paths that were typed, and with the study's folder."""
        if self._typing.isActive() or not self._poll.isActive():
            return
        typed = pathIn(self.ui.folderEdit)
        try:
            if (folder := resultsIn(typed) if typed else None) != self.folder:
                self._open(folder)
            self.standing = self.logic.standing(folder) if folder else Standing("new")
            isSet = folder is not None and holdsStudy(folder)
        except (UserError, OSError) as error:
            self.standing, isSet = Standing("failed", message=messageOf(error)), False
        self._isSet = isSet
        self._isStopping &= self.standing.stoppable
        if not self._hasBackend and (typed or self.parameters.cohort):  # it may have been set up since
            self._hasBackend = self.module.backendPanel.refresh()
        if self._hasBackend and not isSet:
            self.setup.followCohort()
        self.results.follow(self.standing.is_active, self._hasBackend)
        self._showStanding()

    def estimate(self) -> None:
        self._act(_("Timing a few steps…"), self.logic.estimate, describeEstimate)

    def start(self) -> None:
        self._act(_("Checking the study…"), self.logic.start, lambda reply: "")

    def cancel(self) -> None:
        self.logic.forget("action")
        self._say("")
        try:
            self._isStopping = self.folder is not None and stop_job(self.folder)
        except OSError as error:
            self._say(messageOf(error))
        self._showStanding()

    def export(self) -> None:
        cohort = Path(self.setup.choices().cohort).name if not self._isSet else ""
        question = _("Where is the cohort on the cluster? A relative path starts in the study's folder.")
        there = _askForText(_("Export for a cluster"), question, f"../{cohort}" if cohort else "")
        if there and (parent := qt.QFileDialog.getExistingDirectory(None, _("Put the study's folder in"))):
            name = self.folder.name if self.folder else f"{file_name(cohort)}-study"
            self.exportTo(Path(parent, f"{name}-cluster"), there)

    def exportTo(self, target: Path, cohortThere: str) -> None:
        self._act(
            _("Checking the study…"),
            lambda request, listener: self.logic.export(request, target, cohortThere, listener),
            lambda reply: describeExport(target, reply["command"]),
        )

    def edit(self) -> None:
        """A new study's file is written first, after which the form no longer decides."""
        if self._isSet:
            self._say(self._editFile())
        else:
            self._act(_("Checking the study…"), self.logic.prepare, lambda reply: self._editFile())

    def _editFile(self) -> str:
        assert self.folder is not None
        path = self.folder / STUDY_FILE
        try:
            if text := _askForText(_("Study file"), str(path), read_text(path), multiline=True):
                with staged_files(path.parent) as stage:
                    (stage / path.name).write_bytes(text.encode())
        except (UserError, OSError) as error:
            return messageOf(error)
        return ""

    def _act(
        self, doing: str, call: Callable[[StudyRequest, Listener], None], done: Callable[[Message], str]
    ) -> None:
        self._typing.stop()
        self.refresh()
        self._hasBackend = self.module.backendPanel.require(self.ui.noteLabel)
        if not self._hasBackend:
            return
        try:
            choices, given = self.setup.choices(), self.parameters
            if not self._isSet and self.ui.armsList.count and not choices.arms:
                raise UserError(_("Tick at least one arm."))
            study = self.folder / STUDY_FILE if self.folder and self._isSet else choices
            self._say(doing)
            request = StudyRequest(self.folder, study, given.device.strip() or "auto", given.jobs or None)
            call(request, partial(self._onAnswer, done))
        except (UserError, OSError) as error:
            self._say(messageOf(error))
        self._showStanding()

    def _onAnswer(self, done: Callable[[Message], str], reply: Message) -> None:
        self._say(reply["message"] if reply["event"] == "error" else done(reply))
        self.refresh()

    def _onTyped(self, changed: object) -> None:
        if self._poll.isActive():
            self.parameters.folder = self.ui.folderEdit.currentPath
            self.parameters.cohort = self.ui.cohortEdit.currentPath
            self._typing.start()
            self._onChoice()

    def _onChoice(self, changed: object = None) -> None:
        """An estimate or a complaint about the earlier choices no longer holds."""
        if self._poll.isActive():
            self.logic.forget("action")
            self._say("")
            self._showStanding()

    def _open(self, folder: Path | None) -> None:
        self.folder, self._isStopping = folder, False
        self.results.open(folder)
        self._say("")

    def _say(self, text: str) -> None:
        say(self.ui.noteLabel, text)

    def _showStanding(self) -> None:
        ui, standing, isAsking = self.ui, self.standing, self.logic.isWaiting("action")
        hasFile = self.folder is not None and (self.folder / STUDY_FILE).is_file()
        canStart = (hasFile or not self._isSet) and standing.state != "running"
        trains = hasFile or self.parameters.preset != TEXTURE
        isTaken = self._isSet or standing.is_active
        ui.setupSection.visible, ui.newButton.visible = not isTaken, isTaken
        titles = {"new": _("Start"), "done": _("Run what is new")}
        ui.startButton.text = titles.get(standing.state if hasFile else "new", _("Resume"))
        ui.startButton.visible, ui.startButton.enabled = canStart, not isAsking
        for button in (ui.estimateButton, ui.exportButton):
            button.visible, button.enabled = canStart and trains, not isAsking
        ui.editButton.enabled = canStart and trains and not isAsking
        ui.cancelButton.visible = isAsking or standing.stoppable
        ui.cancelButton.enabled = not self._isStopping
        ui.progressBar.visible = isAsking or standing.is_active
        ui.progressBar.maximum = 100 if standing.share and not isAsking else 0
        ui.progressBar.value = round(100 * standing.share)
        say(ui.statusLabel, _("Stopping…") if self._isStopping else describeStanding(standing))
        ui.runsSection.visible = bool(standing.tasks)
        if (runs := "\n".join(map(describeTask, standing.tasks))) != ui.runsText.plainText:
            scrolled = ui.runsText.verticalScrollBar().value
            ui.runsText.plainText = runs
            ui.runsText.verticalScrollBar().value = scrolled


def _askForText(title: str, label: str, text: str, multiline: bool = False) -> str:
    """Empty if the user cancels."""
    dialog = qt.QInputDialog()
    dialog.setOption(qt.QInputDialog.UsePlainTextEditForTextInput, multiline)
    dialog.setWindowTitle(title)
    dialog.setLabelText(label)
    dialog.setTextValue(text)
    dialog.resize(700, 500 if multiline else 0)
    return dialog.textValue() if dialog.exec_() else ""
