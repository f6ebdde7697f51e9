"""The Segment tab."""

import logging
from pathlib import Path
from typing import Any

import slicer
from slicer import vtkMRMLScalarVolumeNode, vtkMRMLSegmentationNode, vtkMRMLTableNode
from slicer.i18n import tr as _
from slicer.parameterNodeWrapper import parameterNodeWrapper

from palettelab.files import UserError
from PaletteSlicerLib import SegmentViews
from PaletteSlicerLib.AdaptPanel import AdaptPanel
from PaletteSlicerLib.BackendClient import Message, failure
from PaletteSlicerLib.Controls import onPathChanged, pathIn, reporting, say, typedIn
from PaletteSlicerLib.Panel import Panel
from PaletteSlicerLib.Segmentations import sourceOf
from PaletteSlicerLib.SegmentInputs import SegmentInputs
from PaletteSlicerLib.SegmentLogic import SegmentLogic, SegmentRequest
from PaletteSlicerLib.SegmentModels import ModelChoice, matching, modelsIn
from PaletteSlicerLib.SegmentNodes import SegmentResult
from PaletteSlicerLib.Steps import Steps, Work


@parameterNodeWrapper
class SegmentParameters:
    """Saved with the scene, as are the inputs. The nodes are those of the last result."""

    model: str = ""
    arm: str = ""
    useGpu: bool = True
    showUncertainty: bool = False
    segmentation: vtkMRMLSegmentationNode
    table: vtkMRMLTableNode
    uncertainty: vtkMRMLScalarVolumeNode


class SegmentPanel(Panel):
    form = "Segment"

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.logic = SegmentLogic(module.client)
        self.parameters: Any = None
        self.choices: list[ModelChoice] = []
        self.inputs = SegmentInputs(self.ui.inputsLayout, self.parameterNode, self._updateButtons)
        self._guiTag, self._showing = None, Steps()
        self.adaptation = AdaptPanel(module, self)
        ui = self.ui
        self.widget.layout().insertWidget(self.widget.layout().count() - 1, self.adaptation.widget)
        onPathChanged(ui.modelPathEdit, self._onModelChanged)
        ui.armComboBox.connect("currentIndexChanged(int)", self._onArmChanged)
        ui.segmentButton.connect("clicked()", self.segment)
        ui.cancelButton.connect("clicked()", self.cancel)
        ui.uncertaintyCheckBox.connect("toggled(bool)", self._showUncertainty)
        ui.uncertaintyCheckBox.connect("clicked()", self._showResult)
        ui.editButton.connect("clicked()", self._edit)
        ui.tableView.connect("clicked(QModelIndex)", self._onRowClicked)
        ui.tableView.verticalHeader().hide()
        self._setBusy(False)

    @property
    def model(self) -> ModelChoice | None:
        return self.choices[self.ui.armComboBox.currentIndex] if self.choices else None

    @property
    def device(self) -> str:
        return "auto" if self.parameters.useGpu else "cpu"

    def enter(self) -> None:
        self.parameters = self._sceneParameters()
        self._guiTag = self.parameters.connectGui(self.widget)
        self._setModel(self.parameters.model)
        self._showTable(self.parameters.table)
        self.adaptation.enter()

    def exit(self) -> None:
        self.adaptation.exit()
        self.inputs.show(())  # as a scene's loading ends, only new selectors list its volumes yet
        if self.parameters:
            self.parameters.disconnectGui(self._guiTag)
            self.parameters = None

    def sceneClosing(self) -> None:
        self.cancel()
        self.logic.result = None
        self._showTable(None)

    def cleanup(self) -> None:
        self.logic.cancel()
        self._showing.stop()
        self.adaptation.cleanup()

    def useModel(self, folder: Path | str, arm: str | None = None, trainContrast: str | None = None) -> None:
        self._setModel(str(folder))
        if self.choices:
            try:
                chosen = matching(self.choices, arm, trainContrast)[0]
                self.ui.armComboBox.currentIndex = self.choices.index(chosen)
            except UserError as error:
                self.ui.statusLabel.text = str(error)

    def segment(self) -> None:
        with slicer.util.RenderBlocker():
            self._putAwayResult()
        if not self.module.backendPanel.require(self.ui.statusLabel):
            return
        assert self.model
        request = SegmentRequest(self.model, self.inputs.volumes, self.device)
        self.ui.statusLabel.text = _("Segmenting…")
        self._setBusy(True)
        try:
            self.logic.start(request, lambda reply: self._onReply(request, reply))
        except Exception as error:
            self._onReply(request, failure(error))

    def cancel(self) -> None:
        self.logic.cancel()
        self._showing.stop()
        self.ui.statusLabel.text = ""
        self._setBusy(False)

    def _sceneParameters(self) -> Any:
        """A result may arrive while another tab is shown."""
        return self.parameters or SegmentParameters(self.parameterNode())  # type: ignore[call-arg]

    def _setModel(self, path: str) -> None:
        blocked = self.ui.modelPathEdit.blockSignals(True)
        self.ui.modelPathEdit.currentPath = path
        self.ui.modelPathEdit.blockSignals(blocked)
        self._onModelChanged()

    def _onModelChanged(self, changed: object = None) -> None:
        parameters, path = self._sceneParameters(), pathIn(self.ui.modelPathEdit)
        parameters.model, self.choices = typedIn(self.ui.modelPathEdit), []
        say(self.ui.modelLabel, "")
        with reporting(self.ui.modelLabel):
            self.choices = modelsIn(path) if path else []
        combo = self.ui.armComboBox
        combo.blockSignals(True)
        combo.clear()
        for choice in self.choices:
            combo.addItem(_("{arm}, trained on {on}").format(arm=choice.name, on=choice.trainContrast))
        combo.currentIndex = max(0, combo.findText(parameters.arm))
        combo.blockSignals(False)
        combo.visible = self.ui.armLabel.visible = any(choice.arm for choice in self.choices)
        self._onArmChanged()

    def _onArmChanged(self, changed: int = 0) -> None:
        channels = self.model.channels if self.model else ("",)
        if self.choices:
            self._sceneParameters().arm = self.ui.armComboBox.currentText
        self.inputs.show(channels)
        self._updateButtons()

    def _onReply(self, request: SegmentRequest, reply: Message) -> None:
        if reply["event"] == "progress":
            self.ui.progressBar.setRange(0, 100)
            self.ui.progressBar.value = round(100 * reply["done"])
            return
        if result := self.logic.result:
            return self._showing.run(self._show(result, request.volumes[0], reply))
        self._setBusy(False)
        logging.info(reply.get("details", ""))
        self.ui.statusLabel.text = reply["message"]

    def _show(self, result: SegmentResult, volume: Any, reply: Message) -> Work:
        """In another tab it stays hidden, as those views may show another patient."""
        yield
        parameters = self._sceneParameters()
        parameters.segmentation, parameters.uncertainty = result.segmentation, result.uncertainty
        parameters.table = result.table
        self._showTable(result.table)
        notes = list(reply["cautions"])
        if not any(row["middle"] for row in reply["segments"]):
            notes.append(_("Nothing was found."))
        yield
        if self.parameters:
            SegmentViews.showVolume(volume)
            yield
        if self.parameters:
            SegmentViews.showSegmentation(result.segmentation)
            self._showUncertainty(parameters.showUncertainty)
            any(SegmentViews.jumpTo(result.segmentation, row) for row in range(len(reply["segments"]))[::-1])
            if others := SegmentViews.shownBeside(result.segmentation):
                notes.append(_("The views also show: {names}.").format(names=", ".join(others)))
        self._setBusy(False)
        made = (
            _("The mean of {models} models, on the {device}.")
            if reply["models"] > 1
            else _("On the {device}.")
        )
        self.ui.statusLabel.text = "\n".join([*notes, made.format(**reply)])

    def _putAwayResult(self) -> None:
        """It stays in the scene, hidden, so that it is never taken for the next one."""
        self._showUncertainty(False)
        if self.parameters.segmentation:
            self.parameters.segmentation.SetDisplayVisibility(False)
        self.parameters.segmentation = self.parameters.table = self.parameters.uncertainty = None
        self._showTable(None)

    def _showTable(self, table: Any) -> None:
        self.ui.tableView.setMRMLTableNode(table)
        self.ui.tableView.resizeColumnsToContents()
        self.ui.resultGroup.title = table.GetName().replace("&", "&&") if table else ""
        self.ui.resultGroup.visible = table is not None

    def _showUncertainty(self, shown: bool) -> None:
        if self.parameters and self.parameters.uncertainty:
            SegmentViews.showUncertainty(self.parameters.uncertainty, self.parameters.segmentation, shown)

    def _showResult(self) -> None:
        """Over its own scan, as the views may have moved on to another patient's."""
        if segmentation := self.parameters.segmentation:
            if volume := sourceOf(segmentation):
                SegmentViews.showVolume(volume)
            SegmentViews.showSegmentation(segmentation)
            self._showUncertainty(self.parameters.showUncertainty)

    def _onRowClicked(self, index: Any) -> None:
        if segmentation := self.parameters.segmentation:
            self._showResult()
            SegmentViews.jumpTo(segmentation, index.row())

    def _edit(self) -> None:
        if segmentation := self.parameters.segmentation:
            self._showResult()
            slicer.util.selectModule("SegmentEditor")
            editor = slicer.util.getModuleWidget("SegmentEditor").editor
            editor.setSegmentationNode(segmentation)
            editor.setSourceVolumeNode(sourceOf(segmentation))

    def _setBusy(self, busy: bool) -> None:
        self._isBusy = self.ui.progressBar.visible = self.ui.cancelButton.visible = busy
        self.ui.progressBar.setRange(0, 0)
        self._updateButtons()

    def _updateButtons(self) -> None:
        isChosen = bool(self.choices) and all(self.inputs.volumes)
        self.ui.segmentButton.enabled = isChosen and not self._isBusy
        self.adaptation.updateButtons()
