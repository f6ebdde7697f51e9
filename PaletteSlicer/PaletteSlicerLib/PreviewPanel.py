"""The Preview tab."""

import logging
from typing import Annotated, Any

from slicer import vtkMRMLScalarVolumeNode, vtkMRMLSegmentationNode
from slicer.i18n import tr as _
from slicer.parameterNodeWrapper import Choice, WithinRange, parameterNodeWrapper

from palettelab.files.errors import explain
from PaletteSlicerLib.BackendClient import Message
from PaletteSlicerLib.Panel import Panel
from PaletteSlicerLib.PreviewGrid import MOST_VARIANTS
from PaletteSlicerLib.PreviewLayout import PreviewViews
from PaletteSlicerLib.PreviewLogic import PreviewLogic, PreviewRequest

LAST_SEED = 1_000_000_000
RECIPES = [
    *("palette", "auglab+palette", "auglab", "baseline", "synthseg-em", "synthseg", "gin", "srcsm"),
    *("flat-fill", "noise-fill", "noise-fill-v2", "kmeans-labels", "kmeans"),
]


@parameterNodeWrapper
class PreviewParameters:
    """Saved with the scene."""

    volume: vtkMRMLScalarVolumeNode
    segmentation: vtkMRMLSegmentationNode
    recipe: Annotated[str, Choice(RECIPES)] = "palette"
    count: Annotated[int, WithinRange(1, MOST_VARIANTS)] = 3
    seed: Annotated[int, WithinRange(0, LAST_SEED)] = 0
    blur: bool = True
    asTrained: bool = False


class PreviewPanel(Panel):
    form = "Preview"

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        ui, self.backendPanel = self.ui, module.backendPanel
        self.logic, self.views = PreviewLogic(module.client), PreviewViews()
        self.parameters: Any = None
        self._guiTag = None
        ui.volumeSelector.connect("currentNodeChanged(bool)", self._updateButtons)
        ui.previewButton.connect("clicked()", self.preview)
        ui.rerollButton.connect("clicked()", self.reroll)
        ui.cancelButton.connect("clicked()", self.cancel)
        self._setBusy(False)

    def enter(self) -> None:
        self.parameters = PreviewParameters(self.parameterNode())  # type: ignore[call-arg]
        if not self.parameters.volume:
            self.parameters.volume = self.ui.volumeSelector.nodeFromIndex(0)
        self._guiTag = self.parameters.connectGui(self.widget)
        self._updateButtons()
        if self.backendPanel.refresh():
            self.logic.client.start()  # it loads torch while the user is still choosing

    def exit(self) -> None:
        if self.parameters:
            self.parameters.disconnectGui(self._guiTag)
            self.parameters = None

    def sceneClosing(self) -> None:
        self.cancel()
        self.views.forgetScene()

    def cleanup(self) -> None:
        self.cancel()
        self.views.cleanup()

    def preview(self) -> None:
        if not self.backendPanel.refresh():
            self.ui.statusLabel.text = _("The backend is not ready. See the Backend section below.")
            return
        given = self.parameters
        request = PreviewRequest(
            given.volume,
            given.segmentation,
            given.recipe,
            given.count,
            given.seed,
            given.blur,
            given.asTrained,
        )
        self.logic.cancel()
        self.views.open(request.volume, request.segmentation, request.count)
        self.ui.progressBar.setRange(0, request.count)
        self.ui.progressBar.value = 0
        self.ui.statusLabel.text = _("Making variants…")
        self._setBusy(True)
        try:
            self.logic.start(request, self._onReply)
        except Exception as error:
            self._onReply({"event": "error", "message": explain(error) or repr(error)})

    def reroll(self) -> None:
        self.parameters.seed = (self.parameters.seed + self.parameters.count) % LAST_SEED
        self.preview()

    def cancel(self) -> None:
        self.logic.cancel()
        self.ui.statusLabel.text = ""
        self._setBusy(False)

    def _onReply(self, reply: Message) -> None:
        variants = self.logic.variants
        if reply["event"] == "variant":
            self.views.showVariant(len(variants) - 1, variants[-1])
            self.ui.progressBar.value = len(variants)
            return
        self._setBusy(False)
        if reply["event"] == "error":
            logging.info(reply.get("details", ""))
            self.views.clear(self.ui.progressBar.maximum)
            self.ui.statusLabel.text = reply["message"]
            return
        means = [variant.ngf for variant in variants if variant.ngf is not None]
        text = (
            _("Mean NGF {mean:.2f}; chance is {chance:.2f}.")
            if means
            else _("Too little tissue for a mean NGF.")
        )
        text += " " + _("Maps run from 0 (purple) to 1 (yellow: the source's edges are kept).") + "\n"
        self.ui.statusLabel.text = (text + _("Device: {device}")).format(
            mean=sum(means) / max(1, len(means)),
            chance=reply["summary"]["ngf_chance"],
            device=reply["device"],
        )
        self.ui.statusLabel.text = "\n".join([*reply["cautions"], self.ui.statusLabel.text])

    def _setBusy(self, busy: bool) -> None:
        self.ui.progressBar.visible = self.ui.cancelButton.visible = busy

    def _updateButtons(self, hasVolume: bool = False) -> None:
        self.ui.previewButton.enabled = self.ui.rerollButton.enabled = bool(
            self.ui.volumeSelector.currentNode()
        )
