"""Linked slice views: the source and its variants in one row, and their NGF maps below."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from PaletteSlicerLib.PreviewLogic import PreviewVariant

MOST_VARIANTS = 6
FIRST_LAYOUT_ID = 7240
VIEW_GROUP = 72
SOURCE_VIEW, LABELS_VIEW = "PaletteSource", "PaletteLabels"
_UPPER_LEFT = 2


def viewNames(count: int) -> tuple[list[str], list[str]]:
    return (
        [SOURCE_VIEW, *(f"PaletteVariant{index + 1}" for index in range(count))],
        [LABELS_VIEW, *(f"PaletteNgf{index + 1}" for index in range(count))],
    )


def registerLayouts() -> None:
    if not (manager := slicer.app.layoutManager()):
        return
    node = manager.layoutLogic().GetLayoutNode()
    for count in range(1, MOST_VARIANTS + 1):
        if not node.IsLayoutDescription(FIRST_LAYOUT_ID + count):
            rows = "".join(_row(names, prefix) for names, prefix in zip(viewNames(count), "VN", strict=True))
            node.AddLayoutDescription(FIRST_LAYOUT_ID + count, f'<layout type="vertical">{rows}</layout>')


def _row(names: list[str], prefix: str) -> str:
    views = "".join(
        f'<item><view class="vtkMRMLSliceNode" singletontag="{name}">'
        '<property name="orientation" action="default">Axial</property>'
        f'<property name="viewlabel" action="default">{f"{prefix}{index}" if index else "S"}</property>'
        f'<property name="viewcolor" action="default">{"#56b4e9" if index else "#c8c8c8"}</property>'
        f'<property name="viewgroup" action="default">{VIEW_GROUP}</property></view></item>'
        for index, name in enumerate(names)
    )
    return f'<item><layout type="horizontal">{views}</layout></item>'


class PreviewViews:
    def __init__(self) -> None:
        self._framed: tuple[str, int] | None = None

    def reset(self) -> None:
        self._framed = None

    def open(self, volume: Any, segmentation: Any, count: int) -> None:
        """Show the source beside empty views. A reroll keeps the slice and the zoom."""
        registerLayouts()
        slicer.app.layoutManager().setLayout(FIRST_LAYOUT_ID + count)
        variants, maps = viewNames(count)
        self.clear(count)
        _show(SOURCE_VIEW, volume, _("Source"))
        _show(LABELS_VIEW, volume, _("Source with labels") if segmentation else _("Source"))
        if segmentation:
            _confineSegments(segmentation, variants + maps[1:])
        if self._framed != (volume.GetID(), count):
            self._framed = volume.GetID(), count
            slicer.app.processEvents()  # the new views need their size before they are fitted
            _frame(volume, variants + maps)

    def clear(self, count: int) -> None:
        for row in viewNames(count):
            for name in row[1:]:
                _show(name, None, "")

    def showVariant(self, index: int, variant: PreviewVariant) -> None:
        variants, maps = viewNames(index + 1)
        mean = _("no mean") if variant.ngf is None else f"{variant.ngf:.2f}"
        _show(variants[-1], variant.nodes["image"], _("Seed {seed}").format(seed=variant.seed))
        _show(maps[-1], variant.nodes["ngf_map"], _("NGF {mean}").format(mean=mean))


def _widget(name: str) -> Any:
    return slicer.app.layoutManager().sliceWidget(name)


def _show(name: str, volume: Any, caption: str) -> None:
    layers = _widget(name).mrmlSliceCompositeNode()
    layers.SetBackgroundVolumeID(volume.GetID() if volume else None)
    layers.SetForegroundVolumeID(None)
    layers.SetLabelVolumeID(None)
    layers.SetDoPropagateVolumeSelection(False)
    view = _widget(name).sliceView()
    view.cornerAnnotation().SetText(_UPPER_LEFT, caption)
    view.scheduleRender()


def _confineSegments(segmentation: Any, hiddenIn: Sequence[str]) -> None:
    """Keep the labels from covering the variants, and leave them in every other view that shows them."""
    segmentation.CreateDefaultDisplayNodes()
    display = segmentation.GetDisplayNode()
    hidden = {_widget(name).mrmlSliceNode().GetID() for name in hiddenIn}
    views = [view.GetID() for view in slicer.util.getNodesByClass("vtkMRMLAbstractViewNode")]
    shown = [view for view in views if display.IsDisplayableInView(view) and view not in hidden]
    display.SetViewNodeIDs(list({*shown, _widget(LABELS_VIEW).mrmlSliceNode().GetID()}))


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
