"""A trained model and its folder: JSON and safetensors, so loading runs no code."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from palettelab.augment.matching import match_histogram
from palettelab.data.config import Settings, validate
from palettelab.data.volume import Volume
from palettelab.files import UserError, require_file
from palettelab.files.documents import read_document, write_document
from palettelab.files.errors import PARTIAL
from palettelab.segment.networks import Segmenter, make_network
from palettelab.segment.plan import Plan
from palettelab.segment.prepare import Prepared, prepare_image
from palettelab.tensors.device import has_fast_bfloat16, mixed_precision
from palettelab.tensors.primitives import stack

CARD, WEIGHTS, HISTORY = "model.json", "weights.safetensors", "training.csv"
WORK = "training"  # names the folder that holds a model's state until it is finished
WIDE = 32  # channels at the finest level, from which bfloat16 pays


class Signs(Settings):
    """What a checkpoint shows of its health without labels, on fixed patches of the new scans.

    `volumes` are the voxels found for each foreground output, and `fault` says how it has collapsed.
    """

    step: int
    volumes: tuple[int, ...]
    separation: float
    agreement: float
    fault: str = ""


class Adapted(Settings):
    """How a model was adapted to unlabelled scans. `kept` is the step whose weights it has."""

    method: str
    source: str
    contrast: str
    scans: int
    steps: int
    kept: int
    seconds: float
    signs: tuple[Signs, ...]

    @property
    def verdict(self) -> str:
        fault = self.signs[-1].fault
        if not fault:
            before, after = (sum(signs.volumes) for signs in (self.signs[0], self.signs[-1]))
            more = (
                f"{after / before:.1f} times the source model's volume"
                if before
                else "what the source did not"
            )
            return (
                f"Adapted to {self.scans} scan{'s' * (self.scans > 1)}, with no sign of collapse. It finds "
                f"{more}. Only a review or labels can show whether that is right."
            )
        if not self.kept:
            return f"The model is unchanged, as no checkpoint was sound: {fault}."
        return f"Adaptation collapsed: {fault}. The last sound checkpoint, at step {self.kept}, was kept."


class ModelCard(Settings):
    """How a model was made. `augmentation` lists every step of its recipe with all parameters.

    New scans are matched to `histogram`, the training scans' quantiles in one channel after another, where
    the recipe asks for that. `data_seconds` is the part of `seconds` that went into data and augmentation.
    A model without `ct_air` learnt before CT's noisy air and padding counted as background, and still gets
    its scans as it did then.
    """

    key: str
    palettelab: str
    contrast: str
    subjects: tuple[str, ...]
    label_names: dict[int, str]
    recipe: str
    augmentation: tuple[dict[str, Any], ...]
    seed: int
    plan: Plan
    steps_done: int
    seconds: float
    device: str
    histogram: tuple[float, ...] = ()
    validation_subjects: tuple[str, ...] = ()
    data_seconds: float | None = None
    fine_tuned_from: str | None = None
    adaptation: Adapted | None = None
    ct_air: bool = False

    @property
    def channels(self) -> list[str]:
        return self.contrast.split("+") if self.plan.channels > 1 else [self.contrast]


@dataclass(frozen=True)
class Model:
    card: ModelCard
    network: Segmenter
    device: torch.device

    def logits(self, images: torch.Tensor) -> torch.Tensor:
        return torch.stack([self.head(one) for one in self.features(images)])

    def features(self, images: torch.Tensor) -> torch.Tensor:
        """A wide U-Net predicts in reduced precision on a CPU that is built for it, as any does on a GPU."""
        images = images.to(memory_format=self.network.layout)
        if self._reduced:
            return self._reduced.decode(images.bfloat16())[0]
        with mixed_precision(self.device):
            return self.network.decode(images)[0]

    def head(self, features: torch.Tensor) -> torch.Tensor:
        """Logits [outputs, *space] of any part of one image's features, so that all need not be held."""
        weight, bias = self.network.head.weight.flatten(1), self.network.head.bias
        assert bias is not None
        voxels = features.movedim(0, -1).reshape(-1, len(features)).float()
        return torch.addmm(bias[:, None], weight, voxels.T).view(-1, *features.shape[1:])

    @cached_property
    def _reduced(self) -> Segmenter | None:
        if self.card.plan.network.widths[0] < WIDE or not has_fast_bfloat16(self.device):
            return None
        network = deepcopy(self.network)
        for layer in network.modules():
            if hasattr(layer, "in_channels"):
                layer.bfloat16()
        return network

    def prepare(self, channels: Sequence[Volume]) -> Prepared:
        prepared = prepare_image(channels, self.card.plan, self.device, self.card.ct_air)
        if not self.card.histogram:
            return prepared
        quantiles = torch.tensor(self.card.histogram, dtype=torch.float64).view(len(channels), -1).tolist()
        return replace(prepared, image=stack(list(map(match_histogram, prepared.image, quantiles))))


def save_model(folder: Path, card: ModelCard, weights: dict[str, torch.Tensor]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / WEIGHTS).write_bytes(save(weights))
    write_document(folder / CARD, "model", card.model_dump(mode="json", exclude_defaults=True))


def read_card(folder: Path) -> ModelCard:
    if not (folder / CARD).is_file():
        if (folder / f"{PARTIAL}{WORK}").is_dir():
            raise UserError(
                f"{folder}: this model is not finished. If it was stopped, run its command again to carry on."
            )
        cause = f"not a model folder, as it has no {CARD}" if folder.exists() else "no such model folder"
        raise UserError(f"{folder}: {cause}.")
    return validate(read_document(folder / CARD, "model"), ModelCard, folder / CARD)


def load_model(folder: Path, device: torch.device) -> Model:
    card = read_card(folder)
    require_file(folder / WEIGHTS)
    try:
        network = make_network(card.plan)
        network.load_state_dict(load_file(folder / WEIGHTS))
    except (SafetensorError, RuntimeError, ValueError):
        raise UserError(f"{folder / WEIGHTS}: the weights are damaged or do not belong to {CARD}.") from None
    return Model(card, network.to(device).eval(), device)
