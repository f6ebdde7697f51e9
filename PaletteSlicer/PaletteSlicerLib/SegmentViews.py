"""Shows a prediction in Slicer's usual three slice views."""

from typing import Any

import slicer
import vtk

from PaletteSlicerLib.LinkedViews import setLayout
from PaletteSlicerLib.SegmentNodes import MIDDLE, OURS
from PaletteSlicerLib.SliceViews import sliceWidget

VIEWS = ("Red", "Yellow", "Green")


def showVolume(volume: Any) -> None:
    """A layout without those views, such as another tab's, is left. A volume on show keeps its zoom."""
    if not any(widget.mrmlSliceNode().IsMappedInLayout() for widget in _widgets()):
        setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
    for widget in _widgets():
        if (layers := widget.mrmlSliceCompositeNode()).GetBackgroundVolumeID() != volume.GetID():
            layers.SetBackgroundVolumeID(volume.GetID())
            widget.sliceLogic().FitSliceToBackground()


def showSegmentation(segmentation: Any) -> None:
    """In place of the others that this module made, which have its colours. The user's own stay as they are.

    It keeps out of the other tabs' view groups, which may show another patient.
    """
    views = slicer.util.getNodesByClass("vtkMRMLAbstractViewNode")
    segmentation.GetDisplayNode().SetViewNodeIDs([view.GetID() for view in views if not view.GetViewGroup()])
    for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        if node is segmentation or node.GetAttribute(OURS):
            node.SetDisplayVisibility(node is segmentation)


def shownBeside(segmentation: Any) -> list[str]:
    """The names of the other segmentations in these views, which might be taken for a part of this one."""
    views = [widget.mrmlSliceNode().GetID() for widget in _widgets()]
    return [
        node.GetName()
        for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
        if node is not segmentation
        and (display := node.GetDisplayNode())
        and any(map(display.GetVisibility, views))
    ]


def showUncertainty(uncertainty: Any, segmentation: Any, shown: bool) -> None:
    """Over the scan, with the segments as outlines so that they do not tint it."""
    for widget in _widgets():
        layers = widget.mrmlSliceCompositeNode()
        if shown:
            layers.SetForegroundVolumeID(uncertainty.GetID())
            layers.SetForegroundOpacity(0.6)
        elif layers.GetForegroundVolumeID() == uncertainty.GetID():
            layers.SetForegroundVolumeID(None)
    if segmentation:
        segmentation.GetDisplayNode().SetVisibility2DFill(not shown)
    colours = slicer.modules.colors.logic()
    legendOf = colours.AddDefaultColorLegendDisplayNode if shown else colours.GetColorLegendDisplayNode
    if legend := legendOf(uncertainty):
        legend.SetTitleText("%")  # more would cover the scan, and the corner names the overlay
        legend.SetLabelFormat("%.0f")
        legend.SetNumberOfLabels(6)
        legend.SetVisibility(shown)


def jumpTo(segmentation: Any, index: int) -> bool:
    """Move the slices into the segment of that row of the table, if it was found and still exists."""
    segment, middle = segmentation.GetSegmentation().GetSegment(f"Segment_{index + 1}"), vtk.reference("")
    if not segment or not segment.GetTag(MIDDLE, middle):
        return False
    world = [0.0] * 3
    segmentation.TransformPointToWorld([float(part) for part in str(middle).split()], world)
    for widget in _widgets():
        widget.mrmlSliceNode().JumpSliceByOffsetting(*world)
    return True


def _widgets() -> list[Any]:
    return [widget for name in VIEWS if (widget := sliceWidget(name))]
