"""A training in progress, as one safetensors file from which it carries on exactly."""

import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.amp import GradScaler
from torch.optim import Optimizer

from palettelab.files.atomic import staged_files

log = logging.getLogger(__name__)
Weights = dict[str, Tensor]


@dataclass
class State:
    """`losses` are those since the last record, and `best` the weights that each validation prefers."""

    step: int = 0
    seconds: float = 0.0
    data_seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)
    best_steps: dict[str, int] = field(default_factory=dict)
    losses: list[Tensor] = field(default_factory=list)
    best: dict[str, Weights] = field(default_factory=dict)


def snapshot(network: nn.Module) -> Weights:
    return {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in network.state_dict().items()}


def store(
    path: Path, state: State, network: nn.Module, optimisers: Sequence[Optimizer], scaler: GradScaler
) -> None:
    groups = {"network": network.state_dict(), **state.best}
    groups["losses"] = {f"{index:06}": loss for index, loss in enumerate(state.losses)}
    for number, optimiser in enumerate(optimisers):
        for index, moments in optimiser.state_dict()["state"].items():
            groups[f"optimiser{number}.{index}"] = moments
    tensors = {
        f"{group}/{name}": tensor.cpu().contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
        if tensor is not None
    }
    numbers = {name: value for name, value in vars(state).items() if name not in ("losses", "best")}
    with staged_files(path.parent) as stage:
        facts = {"state": json.dumps(numbers), "scaler": json.dumps(scaler.state_dict())}
        save_file(tensors, stage / path.name, facts)


def restore(path: Path, network: nn.Module, optimisers: Sequence[Optimizer], scaler: GradScaler) -> State:
    """A fresh state if there is no such file."""
    if not path.is_file():
        return State()
    groups: dict[str, Weights] = defaultdict(dict)
    try:
        with safe_open(path, "pt") as file:
            facts = file.metadata()
            for key in sorted(file.keys()):
                group, _, name = key.partition("/")
                groups[group][name] = file.get_tensor(key).clone()
    except SafetensorError:
        log.warning("%s is damaged, so this training starts again.", path)
        return State()
    network.load_state_dict(groups["network"])
    for number, optimiser in enumerate(optimisers):
        content = optimiser.state_dict()
        for index, parameter in enumerate(optimiser.param_groups[0]["params"]):
            # Fused optimisers walk through memory, so a moment must be laid out as its parameter is.
            content["state"][index] = {
                name: tensor if name == "step" else torch.empty_like(parameter).copy_(tensor)
                for name, tensor in groups[f"optimiser{number}.{index}"].items()
            }
        optimiser.load_state_dict(content)
    if scaling := json.loads(facts["scaler"]):
        scaler.load_state_dict(scaling)
    state, device = State(**json.loads(facts["state"])), next(network.parameters()).device
    state.losses = [loss.to(device) for loss in groups["losses"].values()]
    state.best = {name: groups[name] for name in state.best_steps}
    return state
