"""Segments volume nodes with a model, and adds the result to the scene. It needs no widget and no view."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import slicer
import vtk
from slicer.i18n import tr as _

from palettelab.files import UserError
from palettelab.files.channel_names import channels_named
from PaletteSlicerLib.BackendClient import BackendClient, Listener, Message, scratchFolder
from PaletteSlicerLib.SceneBridge import affineOf, exportVolume
from PaletteSlicerLib.SegmentModels import ModelChoice
from PaletteSlicerLib.SegmentNodes import SegmentResult, addResult


@dataclass(frozen=True)
class SegmentRequest:
    """A volume for each of the model's channels."""

    model: ModelChoice
    volumes: Sequence[Any]
    device: str = "auto"


class SegmentLogic:
    def __init__(self, client: BackendClient) -> None:
        self.client = client
        self.result: SegmentResult | None = None
        self._folder: TemporaryDirectory[str] | None = None

    def start(self, request: SegmentRequest, listener: Listener) -> None:
        """`listener` hears of `progress`, then of an `error` or, once there is a `result`, of `done`."""
        self.cancel()
        self.result = None
        _requireChannels(request)
        folder = scratchFolder()
        try:
            channels = [
                _exportChannel(volume, request.volumes[0], Path(folder.name, f"{index}.npy"))
                for index, volume in enumerate(request.volumes)
            ]
        except Exception:
            folder.cleanup()
            raise
        message = {
            "command": "segment",
            **request.model.message(),
            "channels": channels,
            "device": request.device,
            "folder": folder.name,
        }
        self._folder, grid = folder, _grid(request.volumes[0])

        def onReply(reply: Message) -> None:
            if reply["event"] == "progress":
                return listener(reply)
            self._folder = None
            with slicer.util.RenderBlocker():
                with folder:
                    if reply["event"] == "done":
                        reply = self._take(request, grid, Path(folder.name), reply)
                listener(reply)

        self.client.request(message, onReply)

    def cancel(self) -> None:
        if self._folder:  # otherwise the client's request is another tab's
            self.client.cancel()
            self._folder.cleanup()
            self._folder = None

    def _take(self, request: SegmentRequest, grid: object, folder: Path, reply: Message) -> Message:
        volume = request.volumes[0]
        if not slicer.mrmlScene.IsNodePresent(volume) or _grid(volume) != grid:
            text = _("{name}: was removed, moved or resampled meanwhile. Segment it again.")
            return {"event": "error", "message": text.format(name=volume.GetName())}
        try:
            self.result = addResult(volume, f"{volume.GetName()} {request.model.name}", folder, reply)
        except Exception as error:
            text = _("The segmentation could not be loaded: {error}")
            return {"event": "error", "message": text.format(error=error)}
        return reply


def _requireChannels(request: SegmentRequest) -> None:
    """Swapped channels give a wrong mask without any error."""
    channels = request.model.channels
    for volume, channel in zip(request.volumes, channels, strict=True):
        if volume is None:
            raise UserError(_("Choose a volume for {channel}.").format(channel=channel))
        if request.volumes.count(volume) > 1:
            raise UserError(_("{name}: is chosen for two channels.").format(name=volume.GetName()))
        if channel not in (channels_named(volume.GetName(), channels) or channels):
            text = _("{name}: by its name this is not the {channel} scan. Choose another, or rename it.")
            raise UserError(text.format(name=volume.GetName(), channel=channel))


def _exportChannel(volume: Any, first: Any, path: Path) -> dict[str, Any]:
    """In the first channel's frame, where the result goes."""
    exported = exportVolume(volume, path)
    if (parent := volume.GetParentTransformNode()) is not first.GetParentTransformNode():
        between, linear = vtk.vtkGeneralTransform(), vtk.vtkTransform()
        slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(parent, first.GetParentTransformNode(), between)
        if not slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(between, linear):
            text = _("{name}: a warp lies between it and {first}. Harden the transform in the Data module.")
            raise UserError(text.format(name=volume.GetName(), first=first.GetName()))
        exported["affine"] = (
            slicer.util.arrayFromVTKMatrix(linear.GetMatrix()) @ exported["affine"]
        ).tolist()
    return exported


def _grid(volume: Any) -> object:
    return affineOf(volume), (image := volume.GetImageData()) and image.GetDimensions()
