"""Linked slice views: the source and its variants in one row, and their NGF maps below."""

from typing import Any

import slicer
from slicer.i18n import tr as _

from PaletteSlicerLib.Confinement import Confinement
from PaletteSlicerLib.LinkedViews import LinkedViews, align, face, opening, regroup, setLayout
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
from PaletteSlicerLib.SliceViews import sliceWidget
from PaletteSlicerLib.Steps import Work

STAGE_COLUMNS = 3


class PreviewViews(LinkedViews):
    def __init__(self) -> None:
        super().__init__()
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

    def open(self, request: PreviewRequest) -> Work:
        """Show the source. A reroll keeps the slice, the zoom and, without its caption, each last picture."""
        volume, segmentation = request.volume, request.segmentation
        columns = STAGE_COLUMNS if request.stages else request.total
        if slicer.app.layoutManager().layout != (layout := FIRST_LAYOUT_ID + columns):
            registerLayouts()
            yield from opening([view for row in viewRows(columns) for view in row], lambda: setLayout(layout))
        self._request, self._columns = request, columns
        regroup("Palette", VIEW_GROUP)
        variants, maps = viewNames(columns)
        segmentations = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
        if self._arranged != (arranged := (volume, segmentation, request.stages, *segmentations)):
            self.clear()
            self._releaseSegments()
            labelsView = sliceWidget(LABELS_VIEW).mrmlSliceNode().GetID()
            for node in segmentations:
                self._confinement.confine(node, [labelsView] * (node is segmentation))
            self._arranged = arranged
            yield
        self.fill(SOURCE_VIEW, _("Source"), volume)
        self.fill(LABELS_VIEW, _("Source with labels") if segmentation else _("Source"), volume)
        for name in variants[1:] + maps[1:]:
            self.caption(name, "…")
        if self._framed != (volume.GetID(), columns) and volume.GetImageData():
            if not self._framed or self._framed[0] != volume.GetID():
                face(SOURCE_VIEW, volume)
            yield from _frame(variants + maps)
            self._framed = volume.GetID(), columns

    def clear(self, after: int = 0) -> None:
        """Empty the views but for those of the first variants."""
        if self._request and not (after and self._request.stages):
            for row in viewNames(self._columns):
                for name in row[1 + after :]:
                    self.fill(name, "")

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
        self.fill(imageView, variant.recipe if self._request.others else title, nodes["image"])
        mean = _("no mean") if variant.ngf is None else f"{variant.ngf:.2f}"
        caption = _("NGF {mean}\nchance {chance:.2f}").format(mean=mean, chance=variant.chance)
        self.fill(mapView, caption, nodes["image"], overlay=nodes["ngf_map"])
        sliceWidget(mapView).mrmlSliceCompositeNode().SetForegroundOpacity(self._overlay)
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
                self.fill(name, _("Not drawn this time"))
            elif nodes[kind].IsA("vtkMRMLLabelMapVolumeNode"):
                self.fill(name, title, labels=nodes[kind])
            else:
                self.fill(name, title, nodes[kind])

    def _releaseSegments(self, layout: int = 0) -> None:
        self._arranged = None
        self._confinement.release()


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


def _frame(names: list[str]) -> Work:
    """Fit the views to the source, on the slice that it shows."""
    logic = sliceWidget(SOURCE_VIEW).sliceLogic()
    offset = logic.GetSliceOffset()
    logic.FitSliceToBackground()
    logic.SetSliceOffset(offset)
    for name in names:
        yield
        align(name, SOURCE_VIEW, logic.GetSliceNode().GetFieldOfView()[0])
    yield
