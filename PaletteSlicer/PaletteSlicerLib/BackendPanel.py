"""The Backend section: which Python does the work, and installing its packages."""

from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from PaletteSlicerLib.Dependencies import REQUIREMENTS, missingRequirements, pipArguments
from PaletteSlicerLib.Interpreter import Interpreter
from PaletteSlicerLib.Panel import Panel


class BackendPanel(Panel):
    form = "Backend"

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.client, ui = module.client, self.ui
        self._pip: qt.QProcess | None = None
        ui.pythonPathEdit.currentPath = self.client.interpreter.path
        ui.pythonPathEdit.connect("currentPathChanged(QString)", self._onPathChanged)
        ui.pythonPathEdit.connect("validInputChanged(bool)", self._onPathChanged)  # the only sign of clearing
        ui.installButton.connect("clicked()", self._onInstallClicked)
        ui.installLog.hide()

    @property
    def isInstalling(self) -> bool:
        return self._pip is not None and self._pip.state() != qt.QProcess.NotRunning

    def refresh(self) -> bool:
        """Show what is missing, if anything, and return whether the backend can be tried."""
        outside = bool(self.client.interpreter.path)
        missing = [] if outside else [requirement.name for requirement in missingRequirements()]
        if self.isInstalling:
            text = _("Installing. Slicer stays usable meanwhile.")
        elif missing:
            text = _("Slicer's Python lacks {names}. Install them, or choose another Python.")
            self.ui.backendSection.collapsed = False
        else:
            text = (
                _("That Python needs the packages in {file}.") if outside else _("Slicer's Python is ready.")
            )
        self.ui.backendStatusLabel.text = text.format(names=", ".join(missing), file=REQUIREMENTS)
        self.ui.installButton.visible = bool(missing)
        self.ui.installButton.enabled = self.ui.pythonPathEdit.enabled = not self.isInstalling
        return not missing and not self.isInstalling

    def install(self) -> None:
        self.client.stop()
        self.ui.installLog.clear()
        self.ui.installLog.show()
        self._pip = Interpreter().process(
            pipArguments(Path(slicer.app.temporaryPath, "PaletteSlicer-pins.txt"))
        )
        self._pip.setProcessChannelMode(qt.QProcess.MergedChannels)
        self._pip.connect("readyReadStandardOutput()", self._onPipOutput)
        self._pip.connect("finished(int,QProcess::ExitStatus)", self._onPipFinished)
        self._pip.start()
        self.refresh()

    def cleanup(self) -> None:
        if self._pip is not None:
            self._pip.blockSignals(True)
            self._pip.kill()

    def _onPathChanged(self, changed: object) -> None:
        self.client.stop()
        self.client.interpreter = Interpreter(self.ui.pythonPathEdit.currentPath.strip().strip('"'))
        self.client.interpreter.saveToSettings()
        self.refresh()

    def _onInstallClicked(self) -> None:
        missing = [requirement.name for requirement in missingRequirements()]
        if "torch" in missing and hasattr(slicer.modules, "pytorchutils"):
            question = _(
                "Install PyTorch first, with the PyTorch extension, which picks the build for your GPU?"
            )
            if slicer.util.confirmYesNoDisplay(question):
                slicer.util.selectModule("PyTorchUtils")
                return
        question = _(
            "Download {names} and install them into Slicer's Python? PyTorch can take several gigabytes."
        )
        if slicer.util.confirmOkCancelDisplay(question.format(names=", ".join(missing))):
            self.install()

    def _onPipOutput(self) -> None:
        if self._pip is not None:
            output = bytes(self._pip.readAllStandardOutput().data()).decode(errors="replace")
            self.ui.installLog.appendPlainText(output.rstrip())

    def _onPipFinished(self, code: int, status: int) -> None:
        if self.refresh() and not code:
            self.ui.installLog.hide()
        else:
            self.ui.backendStatusLabel.text = _("The installation failed. The end of its log says why.")
