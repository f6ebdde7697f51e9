"""The demo's simulated cohort: one case in the scene, or all of it in a folder."""

from pathlib import Path
from typing import Any

import slicer

from palettelab.formats.segments import segment_colour
from PaletteSlicerLib.BackendClient import BackendClient, Listener, Message, scratchFolder
from PaletteSlicerLib.SceneFiles import loadSegmentation, loadVolume
from PaletteSlicerLib.SegmentNodes import OURS

COHORT, SUBJECTS, CONTRAST = "simulated-cohort", 10, "FLAIR"


def saveCohort(client: BackendClient, folder: Path, listener: Listener, subjects: int = SUBJECTS) -> None:
    client.request({"command": "demo", "folder": str(folder), "subjects": subjects}, listener)


def loadCase(client: BackendClient, listener: Listener) -> None:
    """Its `done` has the nodes: `volumes`, the FLAIR first, and their `segmentation`."""
    folder = scratchFolder()

    def onReply(reply: Message) -> None:
        if reply["event"] != "progress":
            with folder, slicer.util.RenderBlocker():
                reply |= _addNodes(reply) if reply["event"] == "done" else {}
        listener(reply)

    saveCohort(client, Path(folder.name), onReply, subjects=1)


def _addNodes(reply: Message) -> dict[str, Any]:
    volumes = []
    for scan in sorted(reply["scans"], key=lambda scan: scan["contrast"] != CONTRAST):
        volumes.append(volume := loadVolume(Path(scan["image"])))
        volume.SetName(slicer.mrmlScene.GenerateUniqueName(f"Demo {scan['contrast']}"))
        volume.CreateDefaultDisplayNodes()
    segmentation = loadSegmentation(Path(reply["scans"][0]["labels"]))
    segmentation.SetName(slicer.mrmlScene.GenerateUniqueName("Demo labels"))
    segmentation.SetAttribute(OURS, "yes")
    segmentation.SetLabelmapConversionColorTableNodeID(None)
    segmentation.SetReferenceImageGeometryParameterFromVolumeNode(volumes[0])
    segments = segmentation.GetSegmentation()
    for index, segment in enumerate(map(segments.GetSegment, segments.GetSegmentIDs())):
        segment.SetName(reply["label_names"][str(segment.GetLabelValue())])
        segment.SetColor(segment_colour(index))
    return {"volumes": volumes, "segmentation": segmentation}
