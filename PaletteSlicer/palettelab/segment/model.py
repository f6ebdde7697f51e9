"""A trained model and its folder: JSON and safetensors, so loading runs no code."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from palettelab.data.config import Settings, validate
from palettelab.files import UserError, require_file
from palettelab.files.documents import read_document, write_document
from palettelab.segment.plan import Plan
from palettelab.segment.unet import UNet

CARD, WEIGHTS, HISTORY = "model.json", "weights.safetensors", "training.csv"


class ModelCard(Settings):
    """How a model was made. `augmentation` lists every step of its recipe with all parameters.

    New scans are matched to `histogram`, the quantiles of the training scans, where the recipe asks for that.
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


@dataclass(frozen=True)
class Model:
    card: ModelCard
    network: UNet
    device: torch.device

    def save(self, folder: Path) -> None:
        weights = {name: tensor.cpu().contiguous() for name, tensor in self.network.state_dict().items()}
        (folder / WEIGHTS).write_bytes(save(weights))
        write_document(
            folder / CARD,
            "model",
            self.card.model_dump(mode="json", exclude=None if self.card.histogram else {"histogram"}),
        )


def read_card(folder: Path) -> ModelCard:
    if not (folder / CARD).is_file():
        cause = f"not a model folder, as it has no {CARD}" if folder.exists() else "no such model folder"
        raise UserError(f"{folder}: {cause}.")
    return validate(read_document(folder / CARD, "model"), ModelCard, folder / CARD)


def load_model(folder: Path, device: torch.device) -> Model:
    card = read_card(folder)
    require_file(folder / WEIGHTS)
    try:
        network = UNet(card.plan.network, len(card.plan.labels) + 1)
        network.load_state_dict(load_file(folder / WEIGHTS))
    except (SafetensorError, RuntimeError, ValueError):
        raise UserError(f"{folder / WEIGHTS}: the weights are damaged or do not belong to {CARD}.") from None
    return Model(card, network.to(device).eval(), device)
