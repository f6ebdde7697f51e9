"""The PaletteSlicer module: a shell around the panels in `PaletteSlicerLib`."""

from importlib import import_module
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)
from slicer.util import VTKObservationMixin

from PaletteSlicerLib.PreviewGrid import registerLayouts

# In the order shown. The tab "X" is the class XPanel in PaletteSlicerLib/XPanel.py, imported on first use.
TABS = {
    "Preview": translate("PaletteSlicer", "Preview"),
    "Study": translate("PaletteSlicer", "Study"),
    "Segment": translate("PaletteSlicer", "Segment"),
    "Review": translate("PaletteSlicer", "Review"),
}


class PaletteSlicer(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("PaletteSlicer")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        parent.dependencies = ["Segmentations", "Volumes"]
        parent.contributors = ["The PaletteSlicer developers"]
        parent.helpText = _(
            "Segmentation that survives a change of scanner contrast. Preview the contrasts that a recipe "
            "synthesises from your scan, run a study with it, segment new scans and review the results."
        )
        # Before any scene is loaded, since one may have been saved with a preview's layout.
        slicer.app.connect("startupCompleted()", registerLayouts)
        slicer.app.connect("startupCompleted()", self._registerSample)

    def _registerSample(self) -> None:
        if hasattr(slicer.modules, "sampledata"):
            import_module("SampleData").SampleDataLogic.registerCustomSampleDataSource(
                category="PaletteSlicer",
                sampleName="SimulatedBrain",
                uris=[],  # it is simulated on the spot
                fileNames=[],
                thumbnailFileName=self.resourcePath("Icons/PaletteSlicer.png"),
                customDownloader=self._loadSample,
            )

    def _loadSample(self, source: Any) -> None:
        slicer.util.selectModule("PaletteSlicer")
        slicer.util.getModuleWidget("PaletteSlicer").backendPanel.loadDemoCase()


class PaletteSlicerWidget(ScriptedLoadableModuleWidget, VTKObservationMixin):
    def __init__(self, parent: Any = None) -> None:
        ScriptedLoadableModuleWidget.__init__(self, parent)
        VTKObservationMixin.__init__(self)
        self._panels: dict[str, Any] = {}
        self._entered: Any = None

    def setup(self) -> None:
        from PaletteSlicerLib.BackendClient import BackendClient
        from PaletteSlicerLib.BackendPanel import BackendPanel

        super().setup()
        form = slicer.util.loadUI(self.resourcePath("UI/PaletteSlicer.ui"))
        self.layout.addWidget(form)
        self.ui = slicer.util.childWidgetVariables(form)
        self.client = BackendClient()
        self.backendPanel = BackendPanel(self)
        form.layout().insertWidget(1, self.backendPanel.widget)
        for title in TABS.values():
            page = qt.QWidget()
            qt.QVBoxLayout(page).setContentsMargins(0, 0, 0, 0)
            self.ui.tabs.addTab(page, title)
        self.ui.tabs.connect("currentChanged(int)", self._enterTab)
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self._onSceneClosing)
        for event in (slicer.mrmlScene.EndCloseEvent, slicer.mrmlScene.EndImportEvent):
            self.addObserver(slicer.mrmlScene, event, self._enterTab, priority=-1)  # after the node selectors

    def panel(self, name: str) -> Any:
        if name not in self._panels:
            panelClass = getattr(import_module(f"PaletteSlicerLib.{name}Panel"), f"{name}Panel")
            self._panels[name] = panel = panelClass(self)
            self.ui.tabs.widget(list(TABS).index(name)).layout().addWidget(panel.widget)
        return self._panels[name]

    def showTab(self, name: str) -> Any:
        self.ui.tabs.currentIndex = list(TABS).index(name)
        return self.panel(name)

    def enter(self) -> None:
        self.backendPanel.refresh()
        self._enterTab()

    def exit(self) -> None:
        panel, self._entered = self._entered, None
        if panel:
            panel.exit()

    def cleanup(self) -> None:
        self.removeObservers()
        self.exit()
        for panel in (*self._panels.values(), self.backendPanel):
            panel.cleanup()
        self.client.stop()

    def _enterTab(self, *signalled: Any) -> None:
        with slicer.util.RenderBlocker():
            self.exit()
            if self.parent.isEntered:
                self._entered = self.panel(list(TABS)[self.ui.tabs.currentIndex])
                for panel in self._panels.values():
                    panel.widget.visible = panel is self._entered  # or every tab is as large as the largest
                self._entered.enter()

    def _onSceneClosing(self, caller: Any, event: Any) -> None:
        for panel in self._panels.values():
            panel.sceneClosing()
        self.exit()


class PaletteSlicerTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        import_module("PaletteSlicerLib.SelfTest").run(self, list(TABS))
