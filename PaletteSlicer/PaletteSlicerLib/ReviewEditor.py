"""Slicer's Segment Editor on one mask. Each segment stands for one label value, whatever is done to it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util.numpy_support import vtk_to_numpy

from palettelab.files import UserError
from palettelab.metrics.labelmaps import as_labels
from palettelab.review.overlays import label_colour
from PaletteSlicerLib.ReviewViews import VIEW_GROUP

EFFECTS = ("Paint", "Draw", "Erase", "Level tracing", "Islands", "Scissors", "Smoothing", "Threshold")


class ReviewEditor:
    def __init__(self, layout: Any) -> None:
        self.widget = slicer.qMRMLSegmentEditorWidget()
        for part in ("segmentationNodeSelector", "sourceVolumeNodeSelector", "show3DButton"):
            setattr(self.widget, f"{part}Visible", False)
        for part in ("specifyGeometryButton", "addRemoveSegmentButtons", "switchToSegmentationsButton"):
            setattr(self.widget, f"{part}Visible", False)
        self.widget.autoShowSourceVolumeNode = False
        self.widget.setMaximumNumberOfUndoStates(10)
        layout.addWidget(self.widget)
        self.segmentation: Any = None
        self._settings: Any = None
        self._names: Mapping[int, str] = {}

    def open(self, volume: Any, labels: np.ndarray, names: Mapping[int, str]) -> None:
        """`names` has every label that may be painted, and so all of those in `labels`."""
        self._names = names
        self.segmentation = node = slicer.mrmlScene.AddNewNodeByClass(
            "vtkMRMLSegmentationNode", _("Correction")
        )
        node.CreateDefaultDisplayNodes()
        views = slicer.util.getNodesByClass("vtkMRMLSliceNode")  # the others may show another patient
        node.GetDisplayNode().SetViewNodeIDs([v.GetID() for v in views if v.GetViewGroup() == VIEW_GROUP])
        node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
        shared, ijkToRas = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
        shared.SetDimensions(labels.shape[::-1])
        shared.AllocateScalars(vtk.VTK_UNSIGNED_CHAR if max(names) < 256 else vtk.VTK_UNSIGNED_SHORT, 1)
        vtk_to_numpy(shared.GetPointData().GetScalars())[:] = labels.ravel()
        volume.GetIJKToRASMatrix(ijkToRas)
        shared.SetGeometryFromImageToWorldMatrix(ijkToRas)
        for value, name in names.items():
            segment = slicer.vtkSegment()
            segment.SetName(name)
            segment.SetColor(*np.divide(label_colour(value), 255))
            segment.SetLabelValue(value)
            segment.AddRepresentation(
                slicer.vtkSegmentationConverter.GetBinaryLabelmapRepresentationName(), shared
            )
            node.GetSegmentation().AddSegment(segment, _segmentId(value))
        self._settings = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentEditorNode")
        self._settings.SetSaveWithScene(False)
        self.widget.setMRMLSegmentEditorNode(self._settings)
        self.widget.setMRMLScene(slicer.mrmlScene)
        self.widget.setEffectNameOrder(list(EFFECTS))
        self.widget.unorderedEffectsVisible = self.widget.maskingSectionVisible = False
        self.widget.setSegmentationNode(node)
        self.widget.setSourceVolumeNode(volume)
        self.widget.setCurrentSegmentID(_segmentId(next(iter(names))))

    def labels(self) -> np.ndarray:
        """On the scan's grid, with hidden segments. A segment that was made anew counts by its name."""
        segments, volume = self.segmentation.GetSegmentation(), self.widget.sourceVolumeNode()
        if not volume or not self.segmentation.GetScene():
            raise UserError(_("The correction or its scan was deleted from the scene. Discard it."))
        byId = {_segmentId(value): value for value in self._names}
        byName = {name: value for value, name in self._names.items()}
        ids, values = vtk.vtkStringArray(), vtk.vtkIntArray()
        for segmentId in segments.GetSegmentIDs():
            name = segments.GetSegment(segmentId).GetName()
            if not (value := byId.get(segmentId) or byName.get(name)):
                message = _(
                    "The segment '{name}' is none of this review's labels. Rename it to one of: {known}."
                )
                raise UserError(message.format(name=name, known=", ".join(byName)))
            ids.InsertNextValue(segmentId)
            values.InsertNextValue(value)
        shape, merged = slicer.util.arrayFromVolume(volume).shape, slicer.vtkOrientedImageData()
        if ids.GetNumberOfValues():
            slicer.vtkSlicerSegmentationsModuleLogic.GenerateMergedLabelmapInReferenceGeometry(
                self.segmentation,
                volume,
                ids,
                slicer.vtkSegmentation.EXTENT_REFERENCE_GEOMETRY,
                merged,
                values,
            )
        if merged.IsEmpty() or merged.GetPointData().GetScalars() is None:
            return np.zeros(shape, np.uint8)
        return as_labels(
            vtk_to_numpy(merged.GetPointData().GetScalars()).reshape(shape), _("Correction")
        ).copy()

    def resume(self) -> None:
        self.widget.installKeyboardShortcuts()

    def pause(self) -> None:
        self.widget.setActiveEffect(None)
        self.widget.uninstallKeyboardShortcuts()
        self.widget.removeViewObservations()

    def close(self) -> None:
        if self.segmentation:
            self.pause()
            self.widget.setSegmentationNode(None)
            self.widget.setMRMLSegmentEditorNode(None)
            self.widget.setMRMLScene(None)
            for node in (self._settings, self.segmentation):
                if node.GetScene():
                    slicer.mrmlScene.RemoveNode(node)
            self.segmentation = self._settings = None


def _segmentId(value: int) -> str:
    return f"label-{value}"
