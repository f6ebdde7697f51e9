"""The published encoders, ready to run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from palettelab.probe.encoders import inputs, networks
from palettelab.probe.encoders.checkpoints import load_strictly
from palettelab.probe.encoders.choice import Kind
from palettelab.probe.preprocess.brain import Brain


@dataclass(frozen=True)
class Architecture:
    """`prefix` is the encoder's in its authors' checkpoint; `unused` matches tensors past its features."""

    build: Callable[[], nn.Module]
    prepare: Callable[[Brain], Tensor]
    prefix: str = ""
    unused: str = "^$"


_ANATCL = Architecture(partial(networks.resnet18, 2, False), inputs.grey_matter, "encoder.")
ARCHITECTURES: dict[Kind, Architecture] = {
    "cnn3d": Architecture(networks.CNN3D, partial(inputs.z_scored, shape=(91, 109, 91))),
    "anatcl-global": _ANATCL,
    "anatcl-local": _ANATCL,
    "brainiac": Architecture(
        networks.FirstToken, partial(inputs.z_scored, shape=(96, 96, 96)), "backbone.", r"cross_attn\."
    ),
    "swinbrain": Architecture(
        networks.SwinBottleneck,
        partial(inputs.z_scored, shape=(128, 128, 64), copies=3),
        unused=r"^(encoder[1-4]|decoder[1-5]|out)\.",
    ),
    "3d-neuro-simclr": Architecture(networks.FineResNet, inputs.masked_crop, "encoder."),
}


class PublishedEncoder:
    """With several checkpoints, the features are their mean."""

    def __init__(self, kind: Kind, checkpoints: Sequence[Path], device: torch.device) -> None:
        architecture = ARCHITECTURES[kind]
        self._prepare, self._device = architecture.prepare, device
        self._networks = [architecture.build().eval() for _ in range(max(1, len(checkpoints)))]
        for network, path in zip(self._networks, checkpoints, strict=False):
            load_strictly(network, path, kind, architecture.prefix, architecture.unused)
        for network in self._networks:
            network.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def __call__(self, brain: Brain) -> Tensor:
        images = self._prepare(brain)[None].to(self._device, memory_format=torch.channels_last_3d)
        return torch.cat([network(images) for network in self._networks]).mean(0)
