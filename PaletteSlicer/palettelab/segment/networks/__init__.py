"""The networks that a plan can name, each in 2-D and 3-D."""

import torch

from palettelab.segment.networks.base import Segmenter
from palettelab.segment.networks.enet import ENet
from palettelab.segment.networks.unet import UNet
from palettelab.segment.plan import Plan

__all__ = ["Segmenter", "make_network"]


def make_network(plan: Plan, seed: int = 0) -> Segmenter:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = ENet(plan) if plan.network.kind == "enet" else UNet(plan)
    return network.to(memory_format=network.layout)  # type: ignore[call-overload]
