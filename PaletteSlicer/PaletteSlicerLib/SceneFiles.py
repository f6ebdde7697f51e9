"""Loading and saving nodes without dialogs, for batch jobs."""

from pathlib import Path
from typing import Any

import slicer

from palettelab.files import UserError, require_file
from palettelab.formats import read_image, read_label_image
from palettelab.formats.stored import Image


def loadVolume(path: Path) -> Any:
    """As the commands read it: in any of their formats, and on its own grid even if it is left-handed."""
    return _addVolume(read_image(path), "vtkMRMLScalarVolumeNode", path.name)


def _addVolume(image: Image, nodeClass: str, name: str) -> Any:
    array = image.array.astype("f4") if image.array.itemsize > 4 else image.array  # as the backend takes it
    return slicer.util.addVolumeFromArray(array.T, image.affine, name, nodeClass)


def loadSegmentation(path: Path) -> Any:
    if path.name.lower().endswith(".seg.nrrd"):
        require_file(path)
        try:
            return slicer.util.loadSegmentation(str(path))
        except RuntimeError:
            raise UserError(f"{path}: the file is damaged or is not a segmentation.") from None
    labelmap = _addVolume(read_label_image(path), "vtkMRMLLabelMapVolumeNode", path.name)
    segmentation = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", path.name)
    slicer.vtkSlicerSegmentationsModuleLogic.ImportLabelmapToSegmentationNode(labelmap, segmentation)
    slicer.mrmlScene.RemoveNode(labelmap)
    return segmentation


def saveVolume(node: Any, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    if not slicer.util.exportNode(node, str(path)):
        raise UserError(f"{path.name}: Slicer could not write this file. Is the disk full?")
