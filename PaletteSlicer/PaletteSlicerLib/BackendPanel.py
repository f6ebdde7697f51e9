"""Below the tabs: the demo's data, the device, and which Python does the work."""

from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from PaletteSlicerLib import DemoData, Dependencies, SegmentViews
from PaletteSlicerLib.BackendClient import Message
from PaletteSlicerLib.Controls import onPathChanged, say, typedIn
from PaletteSlicerLib.Interpreter import Interpreter
from PaletteSlicerLib.Panel import Panel

TYPING_MILLISECONDS = 500


class BackendPanel(Panel):
    form = "Backend"

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.client, ui = module.client, self.ui
        self._pip: qt.QProcess | None = None
        self._pins = Path(slicer.app.temporaryPath, "PaletteSlicer-pins.txt")
        self._isDeviceAsked = False
        self._deviceTimer = qt.QTimer(self.widget)
        self._deviceTimer.setSingleShot(True)
        self._deviceTimer.interval = TYPING_MILLISECONDS
        self._deviceTimer.connect("timeout()", self._askDevice)
        ui.pythonPathEdit.currentPath = self.client.interpreter.path
        onPathChanged(ui.pythonPathEdit, self._onPathChanged)
        ui.installButton.connect("clicked()", self._offerInstall)
        ui.demoCaseButton.connect("clicked()", self.loadDemoCase)
        ui.demoCohortButton.connect("clicked()", self._onDemoCohortClicked)
        ui.installLog.hide()
        ui.demoLabel.hide()

    @property
    def isInstalling(self) -> bool:
        return self._pip is not None and self._pip.state() != qt.QProcess.NotRunning

    def refresh(self) -> bool:
        """Show what is missing, if anything, and return whether the backend can be tried."""
        outside = bool(self.client.interpreter.path)
        missing = [] if outside else Dependencies.missingPackages()
        if self.isInstalling:
            text = _("Installing. Slicer stays usable meanwhile.")
        elif outside:
            text = _("That Python needs the packages in {file}.")
        elif not missing:
            text = _("Slicer's Python is ready.")
        elif Dependencies.CAN_INSTALL:
            text = _("Slicer's Python lacks {names}. Install them, or choose another Python.")
        else:
            text = _(
                "On a Mac, Slicer's Python cannot run a recent PyTorch. Choose another Python, 3.11 or "
                "newer, that has the packages in {file}."
            )
        self.ui.backendStatusLabel.text = text.format(
            names=", ".join(missing), file=Dependencies.REQUIREMENTS
        )
        self.ui.installButton.visible = bool(missing) and Dependencies.CAN_INSTALL
        self.ui.installButton.enabled = self.ui.pythonPathEdit.enabled = not self.isInstalling
        if missing or self.isInstalling:
            self._deviceTimer.stop()
            self.ui.backendSection.collapsed = False
            self.ui.deviceLabel.text = _("The backend is not set up. Review works without it.")
            return False
        if not self._isDeviceAsked:
            self.ui.deviceLabel.text = _("Starting the backend…")
            self._deviceTimer.start()
        return True

    def require(self, label: Any) -> bool:
        """Whether the backend can be tried. If not, the label says so."""
        if not (isReady := self.refresh()):
            say(label, _("The backend is not ready. See the Backend section below."))
        return isReady

    def install(self) -> None:
        self.client.stop()
        self.ui.installLog.clear()
        self.ui.installLog.show()
        self._pip = Interpreter().process(Dependencies.pipArguments(self._pins))
        self._pip.setProcessChannelMode(qt.QProcess.MergedChannels)
        self._pip.connect("readyReadStandardOutput()", self._onPipOutput)
        self._pip.connect("finished(int,QProcess::ExitStatus)", self._onPipFinished)
        self._pip.start()
        self.refresh()

    def loadDemoCase(self) -> None:
        if self._beginDemo():
            DemoData.loadCase(self.client, self._onDemoCase)

    def saveDemoCohort(self, folder: Path) -> None:
        if self._beginDemo():
            DemoData.saveCohort(self.client, folder, lambda reply: self._onDemoCohort(folder, reply))

    def cleanup(self) -> None:
        self._deviceTimer.stop()
        if self._pip is not None:
            self._pip.blockSignals(True)
            self._pip.kill()
            self._pins.unlink(missing_ok=True)

    def _onPathChanged(self, changed: object) -> None:
        interpreter = Interpreter(typedIn(self.ui.pythonPathEdit))
        if interpreter != self.client.interpreter:
            self.client.stop(wait=False)
            self.client.interpreter, self._isDeviceAsked = interpreter, False
            interpreter.saveToSettings()
            self.refresh()

    def _askDevice(self) -> None:
        self._isDeviceAsked = True
        self.client.ask({"command": "device"}, self._onDevice)

    def _onDevice(self, reply: Message) -> None:
        if reply["event"] == "done":
            self.ui.deviceLabel.text = "\n".join([_("Device: {device}").format(**reply), *reply["cautions"]])
        else:
            self._isDeviceAsked = False
            self.ui.deviceLabel.text = reply["message"]

    def _offerInstall(self) -> None:
        missing = Dependencies.missingPackages()
        if "torch" in missing and hasattr(slicer.modules, "pytorchutils"):
            question = _(
                "Install PyTorch first, with the PyTorch extension, which picks the build for your GPU?"
            )
            if slicer.util.confirmYesNoDisplay(question):
                slicer.util.selectModule("PyTorchUtils")
                return
        question = _("Download {names} and install them into Slicer's Python?")
        size = [_("PyTorch can take several gigabytes.")] * ("torch" in missing)
        if slicer.util.confirmOkCancelDisplay(" ".join([question.format(names=", ".join(missing)), *size])):
            self.install()

    def _onPipOutput(self) -> None:
        if self._pip is not None:
            output = bytes(self._pip.readAllStandardOutput().data()).decode(errors="replace")
            self.ui.installLog.appendPlainText(output.rstrip())

    def _onPipFinished(self, code: int, status: int) -> None:
        self._pins.unlink(missing_ok=True)
        self._isDeviceAsked = False
        if self.refresh() and not code:
            self.ui.installLog.hide()
        else:
            self.ui.backendStatusLabel.text = _("The installation failed. The end of its log says why.")

    def _beginDemo(self) -> bool:
        if not self.require(self.ui.demoLabel):
            return False
        self._showDemo(_("Simulating…"), busy=True)
        return True

    def _showDemo(self, text: str, busy: bool = False) -> None:
        say(self.ui.demoLabel, text)
        self.ui.demoCaseButton.enabled = self.ui.demoCohortButton.enabled = not busy

    def _hasDemoArrived(self, reply: Message) -> bool:
        if reply["event"] == "progress":
            self._showDemo(_("Simulating… {done:.0%}").format(**reply), busy=True)
        else:
            self._showDemo(reply.get("message", ""))
        return reply["event"] == "done"

    def _onDemoCase(self, reply: Message) -> None:
        if self._hasDemoArrived(reply):
            preview = self.module.showTab("Preview")
            with slicer.util.RenderBlocker():
                SegmentViews.showVolume(reply["volumes"][0])
                SegmentViews.showSegmentation(reply["segmentation"])
                preview.useCase(reply["volumes"], reply["segmentation"])

    def _onDemoCohortClicked(self) -> None:
        title = _("Where should the folder {name} go?").format(name=DemoData.COHORT)
        if place := qt.QFileDialog.getExistingDirectory(self.widget, title, slicer.app.defaultScenePath):
            self.saveDemoCohort(Path(place, DemoData.COHORT))

    def _onDemoCohort(self, folder: Path, reply: Message) -> None:
        if self._hasDemoArrived(reply):
            self._showDemo(_("The simulated cohort is in {folder}.").format(folder=folder))
            study = self.module.showTab("Study")
            study.new()
            study.ui.cohortEdit.currentPath = str(folder)
