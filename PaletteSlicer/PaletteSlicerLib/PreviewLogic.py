"""Makes variants of a volume node and keeps them in the scene. It needs no widget and no view."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from PaletteSlicerLib.BackendClient import BackendClient, Message
from PaletteSlicerLib.SceneBridge import exportSegmentation, exportVolume, importVolume

# A preview's nodes carry their kind and place, and the name that it gave them.
SLOT, GIVEN_NAME = "PaletteSlicer.PreviewSlot", "PaletteSlicer.PreviewName"
LABEL_KINDS = ("labels", "clusters", "cells")


@dataclass(frozen=True)
class PreviewRequest:
    """`verify` names files for the backend to check first: Slicer reads a NIfTI cut short without a word."""

    volume: Any
    segmentation: Any = None
    recipe: str = "palette"
    count: int = 3
    seed: int = 0
    blur: bool = True
    asTrained: bool = False
    device: str = "auto"
    sheet: Path | None = None
    stages: bool = False
    verify: tuple[Path, ...] = ()


@dataclass(frozen=True)
class PreviewVariant:
    """`nodes` has an `image` and an `ngf_map`, `labels` where voxels may have moved, and any stages."""

    seed: int
    ngf: float | None
    nodes: dict[str, Any]


class PreviewLogic:
    def __init__(self, client: BackendClient) -> None:
        self.client = client
        self.variants: list[PreviewVariant] = []
        self._folder: TemporaryDirectory[str] | None = None

    def start(self, request: PreviewRequest, listener: Callable[[Message], None]) -> None:
        """`listener` gets the backend's replies, each once the scene and `variants` reflect it."""
        self.cancel()
        self.variants = []
        request.volume.RemoveAttribute(GIVEN_NAME)  # a variant that becomes a source is kept
        self._folder = TemporaryDirectory(
            prefix="PaletteSlicer-", dir=slicer.app.temporaryPath, ignore_cleanup_errors=True
        )
        folder = Path(self._folder.name)
        try:
            image = exportVolume(request.volume, folder / "source.npy")
            labels = request.segmentation and exportSegmentation(
                request.segmentation, request.volume, folder / "labels.npy"
            )
        except Exception:
            self.cancel()
            raise
        message = {
            "command": "preview",
            "image": image,
            "labels": labels,
            "recipe": request.recipe,
            "seeds": list(range(request.seed, request.seed + request.count)),
            "blur": request.blur,
            "as_trained": request.asTrained,
            "stages": request.stages,
            "device": request.device,
            "folder": str(folder),
            "verify": list(map(str, request.verify)),
            "sheet": request.sheet and str(request.sheet),
        }
        self.client.request(message, lambda reply: listener(self._take(request, reply)))

    def cancel(self) -> None:
        """Stop, keeping the variants that have arrived and nothing of an earlier preview."""
        if self._folder:
            self.client.cancel()
            self._folder.cleanup()
            self._folder = None
            current = [node for variant in self.variants for node in variant.nodes.values()]
            for node in previewNodes():
                if node not in current:
                    slicer.mrmlScene.RemoveNode(node)

    def _take(self, request: PreviewRequest, reply: Message) -> Message:
        if reply["event"] == "variant":
            try:
                nodes = {kind: self._import(request, reply, kind) for kind in reply["files"]}
                self.variants.append(PreviewVariant(reply["seed"], reply["ngf"], nodes))
                return reply
            except Exception as error:
                reply = {
                    "event": "error",
                    "message": _("A variant could not be loaded: {error}").format(error=error),
                }
        if reply["event"] == "error":
            self.variants = []
        self.cancel()
        return reply

    def _import(self, request: PreviewRequest, reply: Message, kind: str) -> Any:
        slot = f"{kind} {len(self.variants)}"
        node = next((node for node in previewNodes() if node.GetAttribute(SLOT) == slot), None) or _newNode(
            kind, slot
        )
        role = {"image": "", "labels": _("labels"), "ngf_map": _("NGF")}.get(kind, kind.replace("_", " "))
        node.SetName(f"{request.volume.GetName()} {Path(request.recipe).stem} {reply['seed']} {role}".strip())
        node.SetAttribute(GIVEN_NAME, node.GetName())
        path = Path(reply["files"][kind])
        importVolume(path, node, request.volume)
        path.unlink()
        if kind == "image":
            sample = slicer.util.arrayFromVolume(node).reshape(-1)[::37]
            tissue = sample[sample != 0]
            node.GetDisplayNode().SetWindowLevelMinMax(
                *np.percentile(tissue, [0.5, 99.5]) if tissue.size else (0, 1)
            )
        return node


def previewNodes() -> list[Any]:
    """The nodes that the next preview may overwrite or remove. Renaming one keeps it."""
    volumes = slicer.util.getNodesByClass("vtkMRMLVolumeNode")
    return [node for node in volumes if node.GetAttribute(GIVEN_NAME) == node.GetName()]


def _newNode(kind: str, slot: str) -> Any:
    node = slicer.mrmlScene.AddNewNodeByClass(
        "vtkMRMLLabelMapVolumeNode" if kind in LABEL_KINDS else "vtkMRMLScalarVolumeNode"
    )
    node.SetAttribute(SLOT, slot)
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    if kind in ("image", "ngf_map"):
        display.SetAutoWindowLevel(False)
    if kind == "ngf_map":
        display.SetWindowLevelMinMax(0, 1)
        display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeFileViridis.txt")
        display.SetInterpolate(False)
    return node
