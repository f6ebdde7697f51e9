"""How a sample is handed to the transforms of other libraries, and taken back."""

import inspect
import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from palettelab.files import UserError


def run_torchio(transform: Any, image: Tensor, labels: Tensor, affine: np.ndarray) -> tuple[Tensor, Tensor]:
    import torchio

    volumes = [part if part.ndim == 4 else part[..., None] for part in (image, labels)]
    made = transform(
        torchio.Subject(
            image=torchio.ScalarImage(tensor=volumes[0], affine=affine),
            labels=torchio.LabelMap(tensor=volumes[1], affine=affine),
        )
    )
    new_image, new_labels = (
        made[key].data if image.ndim == 4 else made[key].data[..., 0] for key in ("image", "labels")
    )
    return new_image, new_labels


def run_monai(
    kind: Any, arguments: dict[str, Any], image: Tensor, labels: Tensor, seed: int, moves: bool
) -> tuple[Tensor, Tensor]:
    arguments = {**arguments, "keys": ("image", "labels") if moves else "image"}
    if moves and takes(kind, "mode"):  # interpolating labels would invent new ones
        default = inspect.signature(kind).parameters["mode"].default
        if default in ("bilinear", "area", "nearest"):
            arguments["mode"] = (arguments.get("mode", default), "nearest")
    transform = kind(**arguments)
    if hasattr(transform, "set_random_state"):
        transform.set_random_state(seed)
    made = transform({"image": image, "labels": labels})
    return made["image"], made["labels"]


def as_tensor(result: Any) -> Tensor:
    if not isinstance(result, Tensor | np.ndarray):
        raise UserError(f"it returned {type(result).__name__}, not a tensor or an array")
    return (
        result.detach().as_subclass(Tensor) if isinstance(result, Tensor) else torch.from_numpy(result.copy())
    )


def takes(work: Any, parameter: str) -> bool:
    with suppress(ValueError):  # compiled functions have no signature
        return parameter in inspect.signature(getattr(work, "forward", work)).parameters
    return False


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the global generators that other code draws from, and puts them back afterwards."""
    states = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])
