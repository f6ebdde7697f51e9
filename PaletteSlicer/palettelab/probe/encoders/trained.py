"""The encoder of a model that was trained here."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from palettelab.augment.resample import cut_patch
from palettelab.metrics.labelmaps import bounding_box
from palettelab.probe.preprocess.brain import Brain
from palettelab.segment.model import load_model
from palettelab.segment.networks import Segmenter
from palettelab.segment.networks.unet import UNet
from palettelab.segment.windows import BATCH_VOXELS


class TrainedEncoder:
    """The mean of each channel at each level of the encoder, over windows of the size that it learnt on.

    A 2-D network's planes are weighed as in its predictions. Each input channel gets the same scan.
    """

    def __init__(self, folder: Path, device: torch.device) -> None:
        self._model = load_model(folder, device)

    def __call__(self, brain: Brain) -> Tensor:
        plan = self._model.card.plan
        image = self._model.prepare([brain.image] * plan.channels).image
        # Empty space around the head would count as much as the head.
        image = image[(slice(None), *(bounding_box((image[0] != plan.fill).cpu().numpy()) or ()))]
        means = [share * self._mean(image, axis, patch) for axis, patch, share in plan.views]
        return torch.stack(means).sum(0)

    def _mean(self, image: Tensor, across: int | None, patch: Sequence[int]) -> Tensor:
        corners = list(product(*map(_starts, image.shape[1:], patch)))
        network, fill = self._model.network, self._model.card.plan.fill
        batch, rows = max(1, BATCH_VOXELS // math.prod(patch)), []
        for group in (corners[first : first + batch] for first in range(0, len(corners), batch)):
            images = torch.stack([cut_patch(image, at, patch, None, image.device, fill=fill) for at in group])
            images = images if across is None else images.squeeze(across + 2)
            levels = _levels(network, images.to(memory_format=network.layout))
            rows.append(torch.cat([level.flatten(2).mean(2) for level in levels], 1))
        return torch.cat(rows).mean(0)


def _starts(length: int, side: int) -> list[int]:
    """Of the fewest windows that cover the length."""
    if length <= side:
        return [(length - side) // 2]
    return np.rint(np.linspace(0, length - side, math.ceil(length / side))).astype(int).tolist()


def _levels(network: Segmenter, images: Tensor) -> Iterator[Tensor]:
    if isinstance(network, UNet):
        for stage in network.encoder:
            images = stage(images)
            yield images
        return
    outputs: list[Tensor] = []
    parts = (network.get_submodule(name) for name in ("stem", "stages.0", "stages.1"))
    hooks = [part.register_forward_hook(lambda _, __, output: outputs.append(output)) for part in parts]
    network.decode(images)
    for hook in hooks:
        hook.remove()
    yield from outputs
