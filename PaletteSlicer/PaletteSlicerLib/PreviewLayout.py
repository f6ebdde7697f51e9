"""Linked slice views: the source and its variants in one row, and their NGF maps below."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import qt
import slicer
import vtk
from slicer.i18n import tr as _

from PaletteSlicerLib.Confinement import Confinement
from PaletteSlicerLib.PreviewGrid import (
    FIRST_LAYOUT_ID,
    LABELS_VIEW,
    SOURCE_VIEW,
    VIEW_GROUP,
    registerLayouts,
    viewNames,
    viewRows,
)
from PaletteSlicerLib.PreviewLogic import PreviewRequest, PreviewVariant
from PaletteSlicerLib.SliceViews import regroup, sliceWidget

STAGE_COLUMNS = 3


class PreviewViews:
    def __init__(self) -> None:
        self.captions: dict[str, Any] = {}
        self._request: Any = None
        self._columns = 0
        self._overlay = 1.0
        self._framed: tuple[str, int] | None = None
        self._arranged: tuple[Any, ...] | None = None
        self._confinement = Confinement(VIEW_GROUP)
        slicer.app.layoutManager().connect("layoutChanged(int)", self._releaseSegments)

    @property
    def isOpen(self) -> bool:
        return bool(slicer.app.layoutManager().layout == FIRST_LAYOUT_ID + self._columns)

    def cleanup(self) -> None:
        if manager := slicer.app.layoutManager():
            manager.disconnect("layoutChanged(int)", self._releaseSegments)
        self.forgetScene()

    def forgetScene(self) -> None:
        self._releaseSegments()
        self._framed, self._request, self._columns = None, None, 0
        for caption in self.captions.values():
            caption.SetInput("")

    def prepare(self, request: PreviewRequest) -> bool:
        """Take one short step towards `open`, and return whether any was left to take."""
        columns = _columnsOf(request)
        for view in (view for row in viewRows(columns) for view in row):
            if not sliceWidget(view.name):
                view.create()
                return True
        if isDue := columns != self._columns or not self.isOpen:
            self.open(request)
        return isDue

    def open(self, request: PreviewRequest) -> None:
        """Show the source. A reroll keeps the slice, the zoom and, without its caption, each last picture."""
        volume, segmentation = request.volume, request.segmentation
        self._request, self._columns = request, _columnsOf(request)
        if not self.isOpen:
            registerLayouts()
            slicer.app.layoutManager().setLayout(FIRST_LAYOUT_ID + self._columns)
        regroup("Palette", VIEW_GROUP)
        variants, maps = viewNames(self._columns)
        self._show(SOURCE_VIEW, _("Source"), volume)
        self._show(LABELS_VIEW, _("Source with labels") if segmentation else _("Source"), volume)
        segmentations = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
        if self._arranged != (arranged := (volume, segmentation, request.stages, *segmentations)):
            self.clear()
            self._releaseSegments()
            for node in segmentations:
                self._confinement.confine(
                    node, [sliceWidget(LABELS_VIEW).mrmlSliceNode().GetID()] * (node is segmentation)
                )
            self._arranged = arranged
        for name in variants[1:] + maps[1:]:
            self._caption(name, "…")
        if self._framed != (volume.GetID(), self._columns) and volume.GetImageData():
            isNew = not self._framed or self._framed[0] != volume.GetID()
            self._framed = volume.GetID(), self._columns
            # The new views need their size before they are fitted.
            slicer.app.sendPostedEvents(None, qt.QEvent.LayoutRequest)
            if isNew:
                _face(volume)
            _frame(variants + maps)

    def clear(self, after: int = 0) -> None:
        """Empty the views but for those of the first variants."""
        if self._request and not (after and self._request.stages):
            for row in viewNames(self._columns):
                for name in row[1 + after :]:
                    self._show(name, "")

    def setOverlay(self, opacity: float) -> None:
        if opacity != self._overlay:
            self._overlay = opacity
            for name in viewNames(self._columns)[1][1:]:
                sliceWidget(name).mrmlSliceCompositeNode().SetForegroundOpacity(opacity)

    def showVariant(self, index: int, variant: PreviewVariant) -> None:
        nodes, (variants, maps) = variant.nodes, viewNames(self._columns)
        title = _("Seed {seed}").format(seed=variant.seed)
        if self._request.stages:
            self._showStages(nodes, [*variants[1:], maps[1]])
            imageView, mapView = maps[2:]
        else:
            imageView, mapView = variants[index + 1], maps[index + 1]
        self._show(imageView, variant.recipe if self._request.others else title, nodes["image"])
        mean = _("no mean") if variant.ngf is None else f"{variant.ngf:.2f}"
        caption = _("NGF {mean}\nchance {chance:.2f}").format(mean=mean, chance=variant.chance)
        self._show(mapView, caption, nodes["image"], overlay=nodes["ngf_map"])
        if not index:
            _showLegend(nodes["ngf_map"], self._columns)

    def _showStages(self, nodes: dict[str, Any], names: list[str]) -> None:
        titles = {
            "clusters": _("1. Intensity clusters"),
            "cells": _("2. Voronoi cells"),
            "fill": _("3. Regions remapped"),
            "label_remap": _("4. Labels remapped"),
        }
        for name, (kind, title) in zip(names, titles.items(), strict=True):
            if kind not in nodes:
                self._show(name, _("Not drawn this time"))
            elif nodes[kind].IsA("vtkMRMLLabelMapVolumeNode"):
                self._show(name, title, labels=nodes[kind])
            else:
                self._show(name, title, nodes[kind])

    def _show(
        self, name: str, caption: str, volume: Any = None, overlay: Any = None, labels: Any = None
    ) -> None:
        layers = sliceWidget(name).mrmlSliceCompositeNode()
        with slicer.util.NodeModify(layers):
            layers.SetBackgroundVolumeID(volume and volume.GetID())
            layers.SetForegroundVolumeID(overlay and overlay.GetID())
            layers.SetForegroundOpacity(self._overlay)
            layers.SetLabelVolumeID(labels and labels.GetID())
            layers.SetDoPropagateVolumeSelection(False)
        self._caption(name, caption)

    def _caption(self, name: str, text: str) -> None:
        view = sliceWidget(name).sliceView()
        if name not in self.captions:
            self.captions[name] = _newCaption()
        view.renderWindow().GetRenderers().GetFirstRenderer().AddViewProp(self.captions[name])
        if self.captions[name].GetInput() != text:
            self.captions[name].SetInput(text)
            view.scheduleRender()

    def _releaseSegments(self, layout: int = 0) -> None:
        self._arranged = None
        self._confinement.release()


def _columnsOf(request: PreviewRequest) -> int:
    return STAGE_COLUMNS if request.stages else request.total


def _showLegend(ngfMap: Any, columns: int) -> None:
    if not (legend := slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(ngfMap)):
        legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(ngfMap)
        with slicer.util.NodeModify(legend):
            legend.SetTitleText("")
            legend.SetNumberOfLabels(3)
            legend.SetLabelFormat("%.1f")
            legend.GetLabelTextProperty().SetFontFamilyToArial()
            legend.SetPosition(0.99, 0.05)
    legend.SetSize(0.035 * (columns + 1), 0.25)  # shares of its view, so as wide in every layout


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


def _face(volume: Any) -> None:
    """Turn the source's view to the middle slice, in the plane in which thick slices were acquired."""
    directions, spacing = np.zeros((3, 3)), np.array(volume.GetSpacing())
    volume.GetIJKToRASDirections(directions)
    shape = np.array(volume.GetImageData().GetDimensions())
    thickness = np.where(shape == 1, np.inf, spacing)
    axis = (
        np.abs(directions[:, thickness.argmax()]).argmax() if thickness.max() > 1.5 * thickness.min() else 2
    )
    source = sliceWidget(SOURCE_VIEW).mrmlSliceNode()
    source.SetOrientation(("Sagittal", "Coronal", "Axial")[axis])
    source.RotateToVolumePlane(volume)
    sliceWidget(SOURCE_VIEW).sliceLogic().FitSliceToBackground()
    sliceWidget(SOURCE_VIEW).sliceLogic().SnapSliceOffsetToIJK()


def _frame(names: Sequence[str]) -> None:
    """Fit the views to the source, on the slice that it shows, and link them."""
    source, logic = sliceWidget(SOURCE_VIEW).mrmlSliceNode(), sliceWidget(SOURCE_VIEW).sliceLogic()
    offset = logic.GetSliceOffset()
    logic.FitSliceToBackground()
    logic.SetSliceOffset(offset)
    width, _height, depth = source.GetFieldOfView()
    for name in names:
        node, layers = sliceWidget(name).mrmlSliceNode(), sliceWidget(name).mrmlSliceCompositeNode()
        columns, rows, _slices = node.GetDimensions()
        node.GetSliceToRAS().DeepCopy(source.GetSliceToRAS())
        node.SetXYZOrigin(0, 0, 0)
        node.SetFieldOfView(width, width * rows / max(1, columns), depth)
        node.UpdateMatrices()
        layers.SetLinkedControl(True)
        layers.SetHotLinkedControl(True)
