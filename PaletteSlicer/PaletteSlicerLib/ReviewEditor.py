"""Slicer's Segment Editor on one mask. Each segment stands for one label value, whatever is done to it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from palettelab.files import UserError
from palettelab.review.overlays import label_colour
from PaletteSlicerLib.ReviewViews import VIEW_GROUP
from PaletteSlicerLib.Segmentations import addSegmentation, layersOn, newLayer, newSegment, removeSegmentation
from PaletteSlicerLib.Steps import Work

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
        self._listed: Any = None
        self._names: Mapping[int, str] = {}

    def open(self, volume: Any, labels: np.ndarray, names: Mapping[int, str]) -> Work:
        """`names` has every label that may be painted, and so all of those in `labels`."""
        self._names = names
        layer = newLayer(labels.astype(np.min_scalar_type(max(names)), copy=False), volume)
        segments = {
            _segmentId(value): newSegment(name, value, [level / 255 for level in label_colour(value)], layer)
            for value, name in names.items()
        }
        self.segmentation = node = addSegmentation(_("Correction"), volume, segments)
        yield
        node.CreateDefaultDisplayNodes()
        views = slicer.util.getNodesByClass("vtkMRMLSliceNode")  # the others may show another patient
        node.GetDisplayNode().SetViewNodeIDs([v.GetID() for v in views if v.GetViewGroup() == VIEW_GROUP])
        yield
        self._settings = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentEditorNode")
        self._settings.SetSaveWithScene(False)
        self.widget.setMRMLSegmentEditorNode(self._settings)
        self.widget.setMRMLScene(slicer.mrmlScene)
        self.widget.setEffectNameOrder(list(EFFECTS))
        self.widget.unorderedEffectsVisible = self.widget.maskingSectionVisible = False
        yield
        self.widget.setSegmentationNode(node)
        yield
        tree = slicer.mrmlScene.GetSubjectHierarchyNode()  # unless the scan is in it, a stroke logs an error
        tree.CreateItem(tree.GetSceneItemID(), volume)
        self._listed = volume
        self.widget.setSourceVolumeNode(volume)
        self.widget.setCurrentSegmentID(_segmentId(next(iter(names))))

    def labels(self) -> np.ndarray:
        """On the scan's grid, with hidden segments. A segment that was made anew counts by its name."""
        segments, volume = self.segmentation.GetSegmentation(), self.widget.sourceVolumeNode()
        if not volume or not self.segmentation.GetScene():
            raise UserError(_("The correction or its scan was deleted from the scene. Discard it."))
        byId = {_segmentId(value): value for value in self._names}
        byName = {name: value for value, name in self._names.items()}
        values = {}
        for segmentId in segments.GetSegmentIDs():
            name = segments.GetSegment(segmentId).GetName()
            if not (value := byId.get(segmentId) or byName.get(name)):
                message = _(
                    "The segment '{name}' is none of this review's labels. Rename it to one of: {known}."
                )
                raise UserError(message.format(name=name, known=", ".join(byName)))
            values[segmentId] = value
        layers = layersOn(volume, self.segmentation, values)
        labels = layers[0] if layers else np.zeros(slicer.util.arrayFromVolume(volume).shape, np.uint8)
        for layer in layers[1:]:
            labels = np.where(layer, layer, labels)
        return labels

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
            if self._settings and self._settings.GetScene():
                slicer.mrmlScene.RemoveNode(self._settings)
            if self.segmentation.GetScene():
                removeSegmentation(self.segmentation)
            tree = slicer.mrmlScene.GetSubjectHierarchyNode()
            if self._listed and (item := tree.GetItemByDataNode(self._listed)):
                tree.RemoveItem(item, False)
            self.segmentation = self._settings = self._listed = None


def _segmentId(value: int) -> str:
    return f"label-{value}"
