"""A prediction as nodes: a segmentation, a table of volumes and a map of uncertainty."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from palettelab.formats.segments import VALUE_TAG, segment_colour
from PaletteSlicerLib.BackendClient import Message
from PaletteSlicerLib.SceneBridge import importVolume
from PaletteSlicerLib.Segmentations import addSegmentation, ijkToRasOf, newLayer, newSegment

DOUBT_SHOWN = (10, 50)  # percent
MIDDLE = "PaletteSlicer.Middle"  # a segment's tag: a point inside it, in the segmentation's frame
OURS = "PaletteSlicer.Made"  # marks a segmentation that this module made


@dataclass(frozen=True)
class SegmentResult:
    """`labels` is indexed (k, j, i), and equals the file that `palettelab predict` writes."""

    segmentation: Any
    table: Any
    uncertainty: Any
    labels: np.ndarray


def addResult(volume: Any, name: str, folder: Path, reply: Message) -> SegmentResult:
    """Always new nodes, as the user may have edited the last ones."""
    name, labels = slicer.mrmlScene.GenerateUniqueName(name), np.load(folder / "labels.npy").T
    uncertainty = _addUncertainty(_("{name} uncertainty").format(name=name), folder / "doubt.npy", volume)
    table = _addTable(_("{name} volumes").format(name=name), reply["segments"])
    return SegmentResult(_addSegmentation(name, labels, volume, reply), table, uncertainty, labels)


def _nameOf(row: Message) -> str:
    return row["label_name"] or _("Label {value}").format(value=row["value"])


def _addSegmentation(name: str, labels: np.ndarray, volume: Any, reply: Message) -> Any:
    """Labels share one layer. Regions, which nest, have one each."""
    boxed = labels[tuple(slice(*side) for side in reversed(reply["box"]))]
    corner, segments = [start for start, _stop in reply["box"]], {}
    shared = None if reply["overlapping"] else newLayer(boxed, volume, corner)
    for index, row in enumerate(reply["segments"]):
        layer = shared or newLayer(
            np.isin(boxed, row["members"]) * labels.dtype.type(row["value"]), volume, corner
        )
        segment = newSegment(_nameOf(row), row["value"], segment_colour(index), layer)
        segment.SetTag(VALUE_TAG, str(row["kept"]))  # Slicer renumbers overlapping segments as it saves
        if row["middle"]:
            segment.SetTag(
                MIDDLE, " ".join(map(str, ijkToRasOf(volume).MultiplyPoint([*row["middle"], 1])[:3]))
            )
        segments[f"Segment_{index + 1}"] = segment
    node = addSegmentation(name, volume, segments)
    with slicer.util.NodeModify(node):
        node.SetAttribute(OURS, "yes")
        node.SetLabelmapConversionColorTableNodeID(_addColours(name, reply["segments"]).GetID())
        node.CreateDefaultDisplayNodes()
        node.SetDisplayVisibility(False)
    return node


def _addColours(name: str, rows: list[Message]) -> Any:
    """Slicer's exports take the label values from this table, and without one count from 1."""
    table = slicer.vtkMRMLColorTableNode()
    table.SetName(_("{name} colours").format(name=name))
    table.SetTypeToUser()
    table.SetHideFromEditors(False)
    table.SetNumberOfColors(max(row["value"] for row in rows) + 1)
    table.SetColor(0, "Background", 0, 0, 0, 0)
    for index, row in enumerate(rows):
        table.SetColor(row["value"], _nameOf(row), *segment_colour(index), 1)
    return slicer.mrmlScene.AddNode(table)


def _addTable(name: str, rows: list[Message]) -> Any:
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTableNode", name)
    doubts = [math.nan if row["uncertainty"] is None else row["uncertainty"] for row in rows]
    for title, column, values in (
        (_("Segment"), vtk.vtkStringArray(), map(_nameOf, rows)),
        (_("Label"), vtk.vtkIntArray(), (row["value"] for row in rows)),
        (_("Volume (ml)"), vtk.vtkDoubleArray(), (round(row["volume_ml"], 3) for row in rows)),
        (_("Uncertainty"), vtk.vtkDoubleArray(), (round(doubt, 3) for doubt in doubts)),
    ):
        column.SetName(title)
        for value in values:
            column.InsertNextValue(value)
        node.AddColumn(column)
    node.SetUseColumnTitleAsColumnHeader(True)
    node.SetLocked(True)
    return node


def _addUncertainty(name: str, path: Path, volume: Any) -> Any:
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetAutoWindowLevel(False)
    display.SetWindowLevelMinMax(0, DOUBT_SHOWN[1])
    display.SetThreshold(DOUBT_SHOWN[0], 100)
    display.SetApplyThreshold(True)
    display.SetInterpolate(False)
    display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeFilePlasma.txt")
    importVolume(path, node, volume)
    return node
