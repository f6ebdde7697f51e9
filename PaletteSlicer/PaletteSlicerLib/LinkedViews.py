"""What Preview and Review do alike with their own slice views: make, fill, caption and align them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import qt
import slicer
import vtk

from palettelab.review.overlays import slice_axis
from PaletteSlicerLib.SceneBridge import affineOf
from PaletteSlicerLib.SliceViews import View, sliceWidget
from PaletteSlicerLib.Steps import Work


def setLayout(layout: int) -> None:
    """Afterwards its views have their sizes, so they can be fitted."""
    slicer.app.layoutManager().setLayout(layout)
    slicer.app.sendPostedEvents(None, qt.QEvent.LayoutRequest)


def regroup(prefix: str, group: int) -> None:
    """Slicer reads the number of any view group in a saved scene as 1."""
    for node in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        if node.GetLayoutName().startswith(prefix):
            node.SetViewGroup(group)


def opening(views: Sequence[View], showLayout: Callable[[], None]) -> Work:
    """A layout would make its views, and draw each for the first time, in one long stop."""
    for view in views:
        if not sliceWidget(view.name):
            _addNode(view)
            yield
    canvases = [sliceWidget(view.name).sliceView() for view in views]
    undrawn = [canvas for canvas in canvases if canvas.renderWindow().GetNeverRendered()]
    try:
        for canvas in undrawn:
            canvas.hide()
        showLayout()
        for canvas in undrawn:
            yield
            canvas.show()
        yield
    finally:
        for canvas in undrawn:
            canvas.show()


class LinkedViews:
    def __init__(self) -> None:
        self.captions: dict[str, Any] = {}

    def fill(
        self, name: str, caption: str, volume: Any = None, overlay: Any = None, labels: Any = None
    ) -> None:
        layers = sliceWidget(name).mrmlSliceCompositeNode()
        with slicer.util.NodeModify(layers):
            layers.SetBackgroundVolumeID(volume and volume.GetID())
            layers.SetForegroundVolumeID(overlay and overlay.GetID())
            layers.SetLabelVolumeID(labels and labels.GetID())
            layers.SetDoPropagateVolumeSelection(False)
        self.caption(name, caption)

    def caption(self, name: str, text: str) -> None:
        view = sliceWidget(name).sliceView()
        if name not in self.captions:
            self.captions[name] = _newCaption()
        view.renderWindow().GetRenderers().GetFirstRenderer().AddViewProp(self.captions[name])
        if self.captions[name].GetInput() != text:
            self.captions[name].SetInput(text)
            view.scheduleRender()


def face(name: str, volume: Any) -> None:
    """Fit a view to the volume's middle slice, in the plane in which thick slices were acquired."""
    affine, widget = np.array(affineOf(volume)), sliceWidget(name)
    across = affine[:3, slice_axis(volume.GetImageData().GetDimensions(), affine)]
    with slicer.util.NodeModify(node := widget.mrmlSliceNode()):
        node.SetOrientation(("Sagittal", "Coronal", "Axial")[np.abs(across).argmax()])
        node.RotateToVolumePlane(volume)
    widget.sliceLogic().FitSliceToBackground()
    widget.sliceLogic().SnapSliceOffsetToIJK()


def align(name: str, leader: str, width: float) -> None:
    """Link a view, and show the leader's slice in it, this many millimetres wide."""
    node, source = (sliceWidget(one).mrmlSliceNode() for one in (name, leader))
    columns, rows, _slices = node.GetDimensions()
    with slicer.util.NodeModify(node):
        node.GetSliceToRAS().DeepCopy(source.GetSliceToRAS())
        node.SetXYZOrigin(0, 0, 0)
        node.SetFieldOfView(width, width * rows / max(1, columns), source.GetFieldOfView()[2])
        node.UpdateMatrices()
    with slicer.util.NodeModify(layers := sliceWidget(name).mrmlSliceCompositeNode()):
        layers.SetLinkedControl(True)
        layers.SetHotLinkedControl(True)


def _addNode(view: View) -> None:
    node = slicer.mrmlScene.CreateNodeByClass("vtkMRMLSliceNode")
    node.UnRegister(None)
    node.SetName(view.name)
    node.SetLayoutName(view.name)
    node.SetOrientation("Axial")
    node.SetLayoutLabel(view.label)
    node.SetLayoutColor(*(level / 255 for level in bytes.fromhex(view.colour)))
    node.SetViewGroup(view.group)
    slicer.mrmlScene.AddNode(node)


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
