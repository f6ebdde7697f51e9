"""The PaletteSlicer module: a shell around the panels in `PaletteSlicerLib`."""

from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleWidget
from slicer.util import VTKObservationMixin

from PaletteSlicerLib.BackendClient import BackendClient
from PaletteSlicerLib.BackendPanel import BackendPanel
from PaletteSlicerLib.PreviewLayout import registerLayouts
from PaletteSlicerLib.PreviewPanel import PreviewPanel


class PaletteSlicer(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("PaletteSlicer")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        parent.dependencies = ["Segmentations", "Volumes"]
        parent.contributors = ["The PaletteSlicer developers"]
        parent.helpText = _(
            "Segmentation that survives a change of scanner contrast. Preview shows the contrasts that a "
            "recipe synthesises from your scan, each with a map of the texture that it keeps (NGF)."
        )
        # Before any scene is loaded, since one may have been saved with a preview's layout.
        slicer.app.connect("startupCompleted()", registerLayouts)


class PaletteSlicerWidget(ScriptedLoadableModuleWidget, VTKObservationMixin):
    def __init__(self, parent: Any = None) -> None:
        ScriptedLoadableModuleWidget.__init__(self, parent)
        VTKObservationMixin.__init__(self)

    def setup(self) -> None:
        super().setup()
        form = slicer.util.loadUI(self.resourcePath("UI/PaletteSlicer.ui"))
        form.setMRMLScene(slicer.mrmlScene)
        self.layout.addWidget(form)
        self.ui = slicer.util.childWidgetVariables(form)
        self.client = BackendClient()
        self.backendPanel = BackendPanel(self.ui, self.client)
        self.previewPanel = PreviewPanel(self.ui, self.client, self.backendPanel)
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self._onSceneClosing)
        for event in (slicer.mrmlScene.EndCloseEvent, slicer.mrmlScene.EndImportEvent):
            self.addObserver(slicer.mrmlScene, event, self._onSceneChanged)

    def enter(self) -> None:
        self.backendPanel.refresh()
        self.previewPanel.connectParameters()

    def exit(self) -> None:
        self.previewPanel.disconnectParameters()

    def cleanup(self) -> None:
        self.removeObservers()
        self.previewPanel.disconnectParameters()
        self.previewPanel.cancel()
        self.previewPanel.views.cleanup()
        self.backendPanel.cancelInstall()
        self.client.stop()

    def _onSceneClosing(self, caller: Any, event: Any) -> None:
        self.previewPanel.cancel()
        self.previewPanel.views.forgetScene()
        self.previewPanel.disconnectParameters()

    def _onSceneChanged(self, caller: Any, event: Any) -> None:
        if self.parent.isEntered:
            self.previewPanel.connectParameters()
