"""The Preview tab."""

import logging
from dataclasses import replace
from typing import Any

import qt
import slicer
import vtk
from slicer.i18n import tr as _

from PaletteSlicerLib.BackendClient import Message
from PaletteSlicerLib.Panel import Panel
from PaletteSlicerLib.PreviewGrid import MOST_VARIANTS
from PaletteSlicerLib.PreviewLogic import PreviewLogic, PreviewRequest, PreviewVariant
from PaletteSlicerLib.PreviewParameters import LAST_SEED, PreviewParameters, Show, requestOf
from PaletteSlicerLib.PreviewRecipes import PreviewRecipes
from PaletteSlicerLib.PreviewViews import PreviewViews
from PaletteSlicerLib.Segmentations import sourceOf
from PaletteSlicerLib.Steps import Steps, Work

SETTLE_MILLISECONDS = 120


class PreviewPanel(Panel):
    form = "Preview"

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.parameters: Any = None
        self.logic, self.views = PreviewLogic(module.client), PreviewViews()
        self.recipes = PreviewRecipes(self)
        self._request: PreviewRequest | None = None
        self._opening = Steps()
        self._volume: Any = None
        self._labelsOf: dict[str, str] = {}  # by node ids, the segmentation last chosen with each volume
        self._guiTag = self._observerTag = None
        self._settling = qt.QTimer()
        self._settling.setSingleShot(True)
        self._settling.connect("timeout()", self.preview)
        self.ui.previewButton.connect("clicked()", self.preview)
        self.ui.rerollButton.connect("clicked()", self.reroll)
        self.ui.cancelButton.connect("clicked()", self.cancel)
        self.ui.keepButton.connect("clicked()", self.keep)
        self.ui.segmentationSelector.connect("nodeActivated(vtkMRMLNode*)", lambda _node: self.refresh())
        self._showProgress()

    @property
    def isBusy(self) -> bool:
        return self.logic.isBusy or self._settling.active or self._opening.isBusy

    def enter(self) -> None:
        self.parameters = PreviewParameters(self.parameterNode())  # type: ignore[call-arg]
        if not self.parameters.volume:
            self.parameters.volume = self.ui.volumeSelector.nodeFromIndex(0)
            self.parameters.segmentation = None
        self._volume = None
        self._followVolume()
        self._guiTag = self.parameters.connectGui(self.widget)
        self._observerTag = self.parameters.AddObserver(vtk.vtkCommand.ModifiedEvent, self._onChanged)
        self._showSettings()
        self.recipes.enter()

    def exit(self) -> None:
        if self._opening.isBusy:
            self.cancel()
        self._settling.stop()
        self.parameters.RemoveObserver(self._observerTag)
        self.parameters.disconnectGui(self._guiTag)
        self.parameters = None

    def sceneClosing(self) -> None:
        self.logic.variants = []
        self.cancel()
        self._request, self._volume, self._labelsOf = None, None, {}
        self.views.forgetScene()

    def cleanup(self) -> None:
        self._opening.stop()
        self.logic.cancel()
        self.views.cleanup()

    def useCase(self, volumes: list[Any], segmentation: Any) -> None:
        """Choose the first of some volumes that share their labels. The tab must be shown."""
        self._labelsOf |= {volume.GetID(): segmentation.GetID() for volume in volumes}
        self.parameters.volume = volumes[0]
        self.parameters.segmentation = segmentation

    def preview(self) -> None:
        self._settling.stop()
        request = requestOf(self.parameters)
        if not request.volume or not self.module.backendPanel.require(self.ui.statusLabel):
            return
        if request.total > MOST_VARIANTS:
            text = _("There is room for {most} recipes. Untick {extra} under Compare with.")
            self.logic.discard()
            self._finish(text.format(most=MOST_VARIANTS, extra=request.total - MOST_VARIANTS))
            return
        self._request = request
        self.ui.statusLabel.text = _("Making variants…")
        self._opening.run(self._open(request))
        self._showProgress()

    def reroll(self) -> None:
        self.parameters.seed = (self.parameters.seed + requestOf(self.parameters).count) % LAST_SEED
        self.preview()

    def refresh(self) -> None:
        """Make a preview that is on show again, once the settings have stopped changing."""
        if self._request and self._request.volume is self.parameters.volume and self.views.isOpen:
            self._settling.start(SETTLE_MILLISECONDS)

    def cancel(self) -> None:
        self._settling.stop()
        self.logic.cancel()
        self._finish("")

    def keep(self) -> None:
        kept = self.logic.keep(self.logic.variants[self.ui.keepComboBox.currentIndex])
        text = _("Kept as {names}.") if kept else _("That variant is no longer in the scene.")
        self.ui.statusLabel.text = text.format(names=", ".join(f"'{node.GetName()}'" for node in kept))

    def _open(self, request: PreviewRequest) -> Work:
        for _step in self.views.open(request):
            self.logic.cancel()
            yield
            if not request.volume.GetScene():
                return self.cancel()
        self.logic.start(request, self._onReply)
        self.recipes.fetch()

    def _followVolume(self) -> None:
        """Another volume may be another patient, even on the same grid, so the labels change with it."""
        given, before = self.parameters, self._volume
        self._volume = volume = given.volume
        isDrawnOnIt = volume and given.segmentation and sourceOf(given.segmentation) is volume
        if before and before is not volume and not isDrawnOnIt:
            own = volume and self._labelsOf.get(volume.GetID())
            given.segmentation = slicer.mrmlScene.GetNodeByID(own) if own else None
        if volume:
            self._labelsOf[volume.GetID()] = given.segmentation.GetID() if given.segmentation else ""

    def _onChanged(self, caller: Any, event: Any) -> None:
        if not slicer.mrmlScene.IsBatchProcessing():
            self._followVolume()
        self._showSettings()
        # A selector moves on by itself when its node is removed, which is no reason to start.
        if (last := self._request) and last != replace(
            requestOf(self.parameters), segmentation=last.segmentation
        ):
            self.refresh()

    def _showSettings(self) -> None:
        ui, given = self.ui, self.parameters
        ui.previewButton.enabled = ui.rerollButton.enabled = bool(given.volume)
        ui.countLabel.visible = ui.countSpinBox.visible = given.show is Show.SEEDS
        ui.othersLabel.visible = ui.othersComboBox.visible = given.show is Show.RECIPES
        ui.resetButton.enabled = isEdited = given.edits != "{}"
        ui.parametersGroup.title = _("Parameters (edited)") if isEdited else _("Parameters")
        self.views.setOverlay(given.overlay / 100)

    def _onReply(self, reply: Message) -> None:
        variants = self.logic.variants
        if reply["event"] == "variant":
            self.views.showVariant(len(variants) - 1, variants[-1])
            self._showProgress()
        elif reply["event"] == "error":
            logging.info(reply.get("details", ""))
            self._finish(reply["message"])
        else:
            self._finish("\n".join([*reply["cautions"], _summary(variants)]))

    def _finish(self, status: str) -> None:
        self._opening.stop()
        self.views.clear(after=len(self.logic.variants))
        self.ui.statusLabel.text = status
        self._showProgress()

    def _showProgress(self) -> None:
        ui, variants = self.ui, self.logic.variants
        ui.progressBar.visible = ui.cancelButton.visible = self.logic.isBusy or self._opening.isBusy
        ui.progressBar.maximum = self._request.total if self._request else 1
        ui.progressBar.value = len(variants)
        ui.keepButton.enabled = ui.keepComboBox.enabled = bool(variants)
        names = [_("{recipe}, seed {seed}").format(recipe=each.recipe, seed=each.seed) for each in variants]
        if names != [ui.keepComboBox.itemText(row) for row in range(ui.keepComboBox.count)]:
            ui.keepComboBox.clear()
            ui.keepComboBox.addItems(names)


def _summary(variants: list[PreviewVariant]) -> str:
    means: dict[str, list[float]] = {}
    for variant in variants:
        if variant.ngf is not None:
            means.setdefault(variant.recipe, []).append(variant.ngf)
    if not means:
        return _("Too little tissue for a mean NGF.")
    return _("Mean NGF: {means}. Chance is {chance:.2f}, and 1 keeps every edge of the source.").format(
        means=", ".join(f"{recipe} {sum(each) / len(each):.2f}" for recipe, each in means.items()),
        chance=variants[0].chance,
    )
