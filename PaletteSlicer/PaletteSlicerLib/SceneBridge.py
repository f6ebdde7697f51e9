"""Between MRML nodes and the backend's array files, which are indexed (i, j, k)."""

from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from palettelab.files import UserError
from palettelab.formats.segments import VALUE_TAG, Segment, flatten, is_flat
from PaletteSlicerLib.Segmentations import LABELMAP, ijkToRasOf, layersOn, voxelsOf


def affineOf(volume: Any) -> list[list[float]]:
    return slicer.util.arrayFromVTKMatrix(ijkToRasOf(volume)).tolist()


def exportVolume(volume: Any, path: Path) -> dict[str, Any]:
    """The volume in its own frame: whatever is made from it inherits its parent transform."""
    if volume.GetImageData() is None or volume.GetImageData().GetNumberOfScalarComponents() != 1:
        raise UserError(
            _("{name}: this is not a volume of single intensities.").format(name=volume.GetName())
        )
    return _export(slicer.util.arrayFromVolume(volume), volume, volume.GetName(), path)


def exportSegmentation(segmentation: Any, volume: Any, path: Path) -> dict[str, Any] | None:
    """All segments, hidden ones too, as labels on the volume's grid. None if there are no segments."""
    segments = segmentation.GetSegmentation()
    if not (ids := list(segments.GetSegmentIDs())):
        return None
    if not segmentation.CreateBinaryLabelmapRepresentation():
        raise UserError(
            _("{name}: its segments cannot be turned into labels.").format(name=segmentation.GetName())
        )
    # A file's own values are kept, since each label's draw follows from its value.
    layered = {
        (segments.GetLayerIndex(one), segment.GetLabelValue()): Segment(one, _valueOf(segment))
        for one, segment in zip(ids, map(segments.GetSegment, ids), strict=True)
    }
    layers = layersOn(volume, segmentation, {one.name: value for (_at, value), one in layered.items()})
    labels = layers[0] if is_flat(layered) else flatten(layers, layered, segmentation.GetName())[0]
    if not labels.any() and any(
        np.any(voxelsOf(segments.GetLayerDataObject(at, LABELMAP))) for at in range(len(layers))
    ):
        message = _("{name}: its segments lie outside {volume}.")
        raise UserError(message.format(name=segmentation.GetName(), volume=volume.GetName()))
    return _export(labels, volume, segmentation.GetName(), path)


def exportStamp(volume: Any, segmentation: Any) -> tuple[Any, ...]:
    """Differs whenever exporting the two might. It reads no voxel, and relies on edits being announced."""
    image = volume.GetImageData()
    stamp = [volume.GetName(), affineOf(volume), image and image.GetMTime()]
    if segmentation:
        segments = segmentation.GetSegmentation()
        for segment in map(segments.GetSegment, segments.GetSegmentIDs()):
            shape = segment.GetRepresentation(segments.GetSourceRepresentationName())
            stamp += [segment.GetLabelValue(), shape and shape.GetMTime()]
        for node in (volume, segmentation):
            while node := node.GetParentTransformNode():
                stamp += [node.GetID(), node.GetTransformToWorldMTime()]
            stamp.append(None)
    return tuple(stamp)


def importVolume(path: Path, node: Any, like: Any) -> None:
    """Fill `node` from an array file, in the place of the volume `like`."""
    with slicer.util.NodeModify(node):
        node.CopyOrientation(like)
        node.SetAndObserveTransformNodeID(like.GetTransformNodeID())
        slicer.util.updateVolumeFromArray(node, np.load(path, mmap_mode="r").T)


def _export(array: np.ndarray, grid: Any, name: str, path: Path) -> dict[str, Any]:
    np.save(path, array.T)
    return {"file": str(path), "affine": affineOf(grid), "name": name}


def _valueOf(segment: Any) -> int:
    tag = vtk.reference("")
    return (
        int(str(tag)) if segment.GetTag(VALUE_TAG, tag) and str(tag).isdecimal() else segment.GetLabelValue()
    )
