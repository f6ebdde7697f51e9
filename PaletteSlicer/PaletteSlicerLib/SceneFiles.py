"""Loading and saving nodes without dialogs, for batch jobs."""

from pathlib import Path
from typing import Any

import slicer

from palettelab.files import UserError, require_file
from palettelab.metrics.labelmaps import as_labels


def loadVolume(path: Path, nodeClass: str = "vtkMRMLScalarVolumeNode") -> Any:
    """The file on its own grid, which Slicer would otherwise reverse where it is left-handed."""
    require_file(path)
    node = slicer.mrmlScene.AddNewNodeByClass(nodeClass, path.name)
    storage = node.CreateDefaultStorageNode()
    storage.UnRegister(None)
    storage.SetFileName(str(path))
    storage.SetSingleFile(True)
    storage.SetForceRightHandedIJKCoordinateSystem(False)
    if not storage.ReadData(node):
        raise UserError(f"{path}: the file is damaged or is not an image that Slicer reads.")
    return node


def loadSegmentation(path: Path) -> Any:
    if path.name.lower().endswith(".seg.nrrd"):
        require_file(path)
        try:
            return slicer.util.loadSegmentation(str(path))
        except RuntimeError:
            raise UserError(f"{path}: the file is damaged or is not a segmentation.") from None
    labelmap = loadVolume(path, "vtkMRMLLabelMapVolumeNode")
    slicer.util.updateVolumeFromArray(
        labelmap, as_labels(slicer.util.arrayFromVolume(labelmap), str(path)).copy()
    )
    labelmap.CreateDefaultDisplayNodes()
    segmentation = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", path.name)
    slicer.vtkSlicerSegmentationsModuleLogic.ImportLabelmapToSegmentationNode(labelmap, segmentation)
    slicer.mrmlScene.RemoveNode(labelmap)
    return segmentation


def saveVolume(node: Any, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    if not slicer.util.exportNode(node, str(path)):
        raise UserError(f"{path.name}: Slicer could not write this file. Is the disk full?")
