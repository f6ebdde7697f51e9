"""Linked slice views: the source and its variants in one row, and their NGF maps below."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from PaletteSlicerLib.PreviewGrid import (
    FIRST_LAYOUT_ID,
    LABELS_VIEW,
    SOURCE_VIEW,
    VIEW_GROUP,
    registerLayouts,
    viewNames,
)
from PaletteSlicerLib.PreviewLogic import PreviewVariant


class PreviewViews:
    def __init__(self) -> None:
        self.captions: dict[str, Any] = {}
        self._framed: tuple[str, int] | None = None
        self._confined: list[tuple[Any, list[str]]] = []
        slicer.app.layoutManager().connect("layoutChanged(int)", self._releaseSegments)

    def cleanup(self) -> None:
        if manager := slicer.app.layoutManager():
            manager.disconnect("layoutChanged(int)", self._releaseSegments)
        self.forgetScene()

    def forgetScene(self) -> None:
        self._releaseSegments()
        self._framed = None
        for caption in self.captions.values():
            caption.SetInput("")

    def open(self, volume: Any, segmentation: Any, count: int) -> None:
        """Show the source beside empty views. A reroll keeps the slice and the zoom."""
        registerLayouts()
        slicer.app.layoutManager().setLayout(FIRST_LAYOUT_ID + count)
        variants, maps = viewNames(count)
        self.clear(count)
        self._show(SOURCE_VIEW, volume, _("Source"))
        self._show(LABELS_VIEW, volume, _("Source with labels") if segmentation else _("Source"))
        self._releaseSegments()
        for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
            self._confineSegments(node, isChosen=node is segmentation)
        if self._framed != (volume.GetID(), count) and volume.GetImageData():
            self._framed = volume.GetID(), count
            slicer.app.processEvents()  # the new views need their size before they are fitted
            _frame(volume, variants + maps)

    def clear(self, count: int) -> None:
        for row in viewNames(count):
            for name in row[1:]:
                self._show(name, None, "")

    def showVariant(self, index: int, variant: PreviewVariant) -> None:
        variants, maps = viewNames(index + 1)
        mean = _("no mean") if variant.ngf is None else f"{variant.ngf:.2f}"
        self._show(variants[-1], variant.nodes["image"], _("Seed {seed}").format(seed=variant.seed))
        self._show(maps[-1], variant.nodes["ngf_map"], _("NGF {mean}").format(mean=mean))

    def _show(self, name: str, volume: Any, caption: str) -> None:
        layers = _widget(name).mrmlSliceCompositeNode()
        layers.SetBackgroundVolumeID(volume.GetID() if volume else None)
        layers.SetForegroundVolumeID(None)
        layers.SetLabelVolumeID(None)
        layers.SetDoPropagateVolumeSelection(False)
        view = _widget(name).sliceView()
        if name not in self.captions:
            self.captions[name] = _newCaption()
        view.renderWindow().GetRenderers().GetFirstRenderer().AddViewProp(self.captions[name])
        self.captions[name].SetInput(caption)
        view.scheduleRender()

    def _confineSegments(self, segmentation: Any, isChosen: bool) -> None:
        """Keep labels from covering the variants, until the layout changes."""
        segmentation.CreateDefaultDisplayNodes()
        display = segmentation.GetDisplayNode()
        before = [display.GetNthViewNodeID(index) for index in range(display.GetNumberOfViewNodeIDs())]
        # The other views keep the labels, in case the scene is saved as it now stands.
        shown = [
            view.GetID()
            for view in slicer.util.getNodesByClass("vtkMRMLAbstractViewNode")
            if view.GetViewGroup() != VIEW_GROUP and display.IsDisplayableInView(view.GetID())
        ]
        display.SetViewNodeIDs([*shown, *[_widget(LABELS_VIEW).mrmlSliceNode().GetID()] * isChosen])
        self._confined.append((display, before))

    def _releaseSegments(self, layout: int = 0) -> None:
        while self._confined:
            display, views = self._confined.pop()
            display.SetViewNodeIDs(views)


def _widget(name: str) -> Any:
    return slicer.app.layoutManager().sliceWidget(name)


def _newCaption() -> Any:
    """An actor of our own, because Slicer rewrites a view's corner annotations as it scrolls."""
    caption = vtk.vtkTextActor()
    caption.GetPositionCoordinate().SetCoordinateSystemToNormalizedViewport()
    caption.SetPosition(0.5, 0.98)
    style = caption.GetTextProperty()
    style.SetFontSize(round(16 * slicer.util.mainWindow().devicePixelRatioF()))
    style.SetJustificationToCentered()
    style.SetVerticalJustificationToTop()
    style.SetBackgroundOpacity(0.6)
    return caption


def _frame(volume: Any, names: Sequence[str]) -> None:
    """Fit the views to the volume, in the plane in which thick slices were acquired, and link them."""
    directions, spacing = np.zeros((3, 3)), np.array(volume.GetSpacing())
    volume.GetIJKToRASDirections(directions)
    shape = np.array(volume.GetImageData().GetDimensions())
    thickness = np.where(shape == 1, np.inf, spacing)
    axis = (
        np.abs(directions[:, thickness.argmax()]).argmax() if thickness.max() > 1.5 * thickness.min() else 2
    )
    source = _widget(SOURCE_VIEW).mrmlSliceNode()
    source.SetOrientation(("Sagittal", "Coronal", "Axial")[axis])
    source.RotateToVolumePlane(volume)
    _widget(SOURCE_VIEW).sliceLogic().FitSliceToBackground()
    _widget(SOURCE_VIEW).sliceLogic().SnapSliceOffsetToIJK()
    width, _height, depth = source.GetFieldOfView()
    for name in names:
        node, layers = _widget(name).mrmlSliceNode(), _widget(name).mrmlSliceCompositeNode()
        columns, rows, _slices = node.GetDimensions()
        node.GetSliceToRAS().DeepCopy(source.GetSliceToRAS())
        node.SetXYZOrigin(0, 0, 0)
        node.SetFieldOfView(width, width * rows / columns, depth)
        node.UpdateMatrices()
        layers.SetLinkedControl(True)
        layers.SetHotLinkedControl(True)
