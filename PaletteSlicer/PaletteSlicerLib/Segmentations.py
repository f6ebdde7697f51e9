"""Between arrays of labels, indexed (k, j, i), and a segmentation's layers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from palettelab.metrics.labelmaps import as_labels
from palettelab.review.overlays import mapped

LABELMAP = slicer.vtkSegmentationConverter.GetBinaryLabelmapRepresentationName()


def ijkToRasOf(volume: Any) -> Any:
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return matrix


def sourceOf(segmentation: Any) -> Any:
    """The volume that it was drawn on, if that is known."""
    return segmentation.GetNodeReference(segmentation.GetReferenceImageGeometryReferenceRole())


def newLayer(labels: np.ndarray, volume: Any, corner: Sequence[int] = (0, 0, 0)) -> Any:
    """A copy of the labels, from the volume's voxel (i, j, k) `corner` on."""
    layer = slicer.vtkOrientedImageData()
    sides = zip(corner, labels.shape[::-1], strict=True)
    layer.SetExtent([edge for start, length in sides for edge in (start, start + length - 1)])
    layer.SetImageToWorldMatrix(ijkToRasOf(volume))
    layer.GetPointData().SetScalars(numpy_to_vtk(labels.ravel(), deep=True))
    return layer


def newSegment(name: str, value: int, colour: Sequence[float], layer: Any) -> Any:
    segment = slicer.vtkSegment()
    segment.SetName(name)
    # The Data module writes back any colour finer than Qt's, and every view then lists all segments again.
    segment.SetColor(*(round(255 * level) / 255 for level in colour))
    segment.SetLabelValue(value)
    segment.AddRepresentation(LABELMAP, layer)
    return segment


def addSegmentation(name: str, volume: Any, segments: Mapping[str, Any]) -> Any:
    """With these segments, by their ids. They go in before the scene has the node, and hears of each."""
    node = slicer.vtkMRMLSegmentationNode()
    node.SetName(name)
    for segmentId, segment in segments.items():
        node.GetSegmentation().AddSegment(segment, segmentId)
    slicer.mrmlScene.AddNode(node)
    with slicer.util.NodeModify(node):
        node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
        node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    return node


def removeSegmentation(node: Any) -> None:
    """Emptied first, or Slicer erases its segments' voxels one segment after another."""
    node.SetAndObserveSegmentation(slicer.vtkSegmentation())
    slicer.mrmlScene.RemoveNode(node)


def layersOn(volume: Any, segmentation: Any, values: Mapping[str, int]) -> list[np.ndarray]:
    """Each layer on the volume's grid, with the value that is given for each of its segments' ids.

    Slicer's own export goes over the whole volume once for every segment.
    """
    segments, grid = segmentation.GetSegmentation(), slicer.vtkOrientedImageData()
    grid.SetExtent(volume.GetImageData().GetExtent())
    grid.SetImageToWorldMatrix(ijkToRasOf(volume))
    between, parents = (
        vtk.vtkGeneralTransform(),
        (one.GetParentTransformNode() for one in (segmentation, volume)),
    )
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*parents, between)
    layers = []
    for at in range(segments.GetNumberOfLayers(LABELMAP)):
        layer, moved = segments.GetLayerDataObject(at, LABELMAP), slicer.vtkOrientedImageData()
        if voxelsOf(layer) is None:
            layers.append(np.zeros(grid.GetDimensions()[::-1], np.uint8))
            continue
        slicer.vtkOrientedImageDataResample.ResampleOrientedImageToReferenceOrientedImage(
            layer, grid, moved, False, False, between
        )
        own = segments.GetSegmentIDsForLayer(at, LABELMAP)
        table = [(segments.GetSegment(one).GetLabelValue(), values[one]) for one in own]
        layers.append(mapped(as_labels(voxelsOf(moved), segmentation.GetName()), table))
    return layers


def voxelsOf(layer: Any) -> Any:
    """None, if it has none."""
    if layer is None or layer.IsEmpty() or layer.GetPointData().GetScalars() is None:
        return None
    return vtk_to_numpy(layer.GetPointData().GetScalars()).reshape(layer.GetDimensions()[::-1])
