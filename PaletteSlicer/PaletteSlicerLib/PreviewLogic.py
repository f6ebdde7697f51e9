"""Makes variants of a volume node and keeps them in the scene. It needs no widget and no view."""

from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import numpy as np
import slicer
from slicer.i18n import tr as _

from palettelab.files.default_recipes import VARIANT_RECIPE
from PaletteSlicerLib.BackendClient import BackendClient, Listener, Message, failure, scratchFolder
from PaletteSlicerLib.Controls import messageOf
from PaletteSlicerLib.SceneBridge import exportSegmentation, exportStamp, exportVolume, importVolume
from PaletteSlicerLib.Steps import Steps, Work

# A preview's nodes carry their kind and place, and the name that it gave them.
SLOT, GIVEN_NAME = "PaletteSlicer.PreviewSlot", "PaletteSlicer.PreviewName"
LABEL_KINDS = ("labels", "clusters", "cells")


@dataclass(frozen=True)
class PreviewRequest:
    """`count` seeds of `recipe` with its `edits`, and then of any `others`."""

    volume: Any
    segmentation: Any = None
    recipe: str = VARIANT_RECIPE
    count: int = 3
    seed: int = 0
    blur: bool = True
    asTrained: bool = False
    device: str = "auto"
    sheet: Path | None = None
    stages: bool = False
    edits: dict[str, dict[str, Any]] = field(default_factory=dict)
    others: tuple[str, ...] = ()

    @property
    def total(self) -> int:
        return self.count * (1 + len(self.others))


@dataclass(frozen=True)
class PreviewVariant:
    """`nodes` has an `image` and an `ngf_map`, `labels` where voxels may have moved, and any stages."""

    recipe: str
    seed: int
    ngf: float | None
    chance: float
    nodes: dict[str, Any]


class PreviewLogic:
    def __init__(self, client: BackendClient) -> None:
        self.client = client
        self.variants: list[PreviewVariant] = []
        self.isBusy = False
        self._folders: list[TemporaryDirectory[str]] = []
        self._sent: tuple[Any, ...] | None = None
        self._key = ""
        self._sending = Steps()

    def start(self, request: PreviewRequest, listener: Listener) -> None:
        """`listener` gets the backend's replies, each once the scene and `variants` reflect it."""
        self._drop()
        self.variants = []
        request.volume.RemoveAttribute(GIVEN_NAME)  # a variant that becomes a source is kept
        self.isBusy = True
        self._sending.run(self._send(request, listener))

    def cancel(self) -> None:
        """Stop, keeping the variants that have arrived and nothing of an earlier preview."""
        wasBusy = self.isBusy
        self._drop()
        if wasBusy:
            self._prune()

    def discard(self) -> None:
        """Stop, and remove every variant."""
        self.variants = []
        self._drop()
        self._prune()

    def keep(self, variant: PreviewVariant) -> list[Any]:
        """Put the variant, with its labels if they moved, out of the next preview's reach."""
        nodes = [variant.nodes.get(kind) for kind in ("image", "labels")]
        kept = [node for node in nodes if node and node.GetScene()]
        for node in set(kept) & set(previewNodes()):
            node.SetName(slicer.mrmlScene.GenerateUniqueName(_("{name} kept").format(name=node.GetName())))
        return kept

    def _send(self, request: PreviewRequest, listener: Listener) -> Work:
        """The scan goes with the request only if the backend has not had it as it now is."""
        volume, segmentation, scan = request.volume, request.segmentation, Message()
        try:
            self._folders.append(scratchFolder())
            folder, stamp = Path(self._folders[-1].name), (request.device, *exportStamp(volume, segmentation))
            if self._sent != stamp:
                scan["image"] = exportVolume(volume, folder / "source.npy")
                yield
                scan["labels"] = segmentation and exportSegmentation(
                    segmentation, volume, folder / "labels.npy"
                )
                self._sent, self._key = stamp, uuid4().hex
        except Exception as error:
            return self._take(request, listener, failure(error))

        def onReply(reply: Message) -> None:
            with slicer.util.RenderBlocker():
                self._take(request, listener, reply)

        self.client.request(self._message(request, folder) | scan, onReply)

    def _message(self, request: PreviewRequest, folder: Path) -> Message:
        return {
            "command": "preview",
            "key": self._key,
            "recipe": request.recipe,
            "edits": request.edits,
            "others": request.others,
            "seeds": list(range(request.seed, request.seed + request.count)),
            "blur": request.blur,
            "as_trained": request.asTrained,
            "stages": request.stages,
            "device": request.device,
            "folder": str(folder),
            "sheet": request.sheet and str(request.sheet),
        }

    def _take(self, request: PreviewRequest, listener: Listener, reply: Message) -> None:
        if reply.get("cold"):
            self._sent, self.isBusy = None, False
            self.start(request, listener)
            return
        if reply["event"] == "variant":
            try:
                self.variants.append(self._import(request, reply))
            except Exception as error:
                self.client.cancel()
                text = _("A variant could not be loaded: {error}").format(error=messageOf(error))
                reply = {"event": "error", "message": text}
        if reply["event"] != "variant":
            self.isBusy = False
            if reply["event"] == "error" and not reply.get("superseded"):
                self.variants = []
            self._drop()
            self._prune()
        listener(reply)

    def _drop(self) -> None:
        if self.isBusy and not self._sending.isBusy:  # until then, the client's request is another tab's
            self.client.cancel()
        self._sending.stop()
        self.isBusy = False
        for folder in self._folders:
            folder.cleanup()
        # One that the backend was still writing to is tried again next time.
        self._folders = [folder for folder in self._folders if Path(folder.name).exists()]

    def _prune(self) -> None:
        current = [node for variant in self.variants for node in variant.nodes.values()]
        for node in previewNodes():
            if node not in current:
                slicer.mrmlScene.RemoveNode(node)

    def _import(self, request: PreviewRequest, reply: Message) -> PreviewVariant:
        recipe, nodes = reply["recipe"], {}
        if request.edits and len(self.variants) < request.count:
            recipe = _("{recipe} edited").format(recipe=recipe)
        reusable = {node.GetAttribute(SLOT): node for node in previewNodes()}
        for kind, file in reply["files"].items():
            slot = f"{kind} {len(self.variants)}"
            nodes[kind] = node = reusable.get(slot) or _newNode(kind, slot)
            role = {"image": "", "labels": _("labels"), "ngf_map": _("NGF")}.get(kind, kind.replace("_", " "))
            with slicer.util.NodeModify(node):
                node.SetName(f"{request.volume.GetName()} {recipe} {reply['seed']} {role}".strip())
                node.SetAttribute(GIVEN_NAME, node.GetName())
                importVolume(Path(file), node, request.volume)
            Path(file).unlink()
        sample = slicer.util.arrayFromVolume(nodes["image"]).reshape(-1)[::37]
        tissue = sample[sample != 0]
        window = np.percentile(tissue, [0.5, 99.5]) if tissue.size else (0, 1)
        nodes["image"].GetDisplayNode().SetWindowLevelMinMax(*window)
        return PreviewVariant(recipe, reply["seed"], reply["ngf"], reply["chance"], nodes)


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
    if kind not in LABEL_KINDS:
        display.SetAutoWindowLevel(False)
        display.SetWindowLevelMinMax(0, 1)
    if kind == "ngf_map":
        display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeFileViridis.txt")
        display.SetInterpolate(False)
    return node
