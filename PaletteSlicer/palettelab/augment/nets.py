"""Shallow convolutional networks with random weights, many at a time."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from torch import Tensor
from torch.nn import functional

from palettelab.tensors.convolve import convolve, per_lane


@dataclass(frozen=True)
class Nets:
    """Networks of one shape. A layer is weights [net, out, in, *kernel] and biases [net, out].

    Each result is blended with the input, and `shares` has the net's part in that blend.
    """

    layers: list[tuple[np.ndarray, np.ndarray]]
    shares: np.ndarray
    slope: float
    linear_end: bool

    @property
    def reach(self) -> int:
        return sum(weights.shape[-1] // 2 for weights, _ in self.layers)

    def take(self, nets: np.ndarray) -> "Nets":
        layers = [(weights[nets], biases[nets]) for weights, biases in self.layers]
        return replace(self, layers=layers, shares=self.shares[nets])

    def __call__(self, lanes: Tensor) -> Tensor:
        """Each lane through its own net, or all through the only one. It loses `reach` voxels all round."""
        channels = [lanes]
        for depth, (weights, biases) in enumerate(self.layers, 1):
            channels = [
                reduce(Tensor.add_, map(convolve, channels, kernels, [bias, *[None] * len(channels)]))
                for kernels, bias in zip(np.moveaxis(weights, 0, 2), biases.T, strict=True)
            ]
            if depth < len(self.layers) or not self.linear_end:
                channels = [functional.leaky_relu_(channel, self.slope) for channel in channels]
        centre = [slice(self.reach, -self.reach or None) if n > 1 else slice(None) for n in lanes.shape[2:]]
        return channels[0].lerp_(lanes[(..., *centre)], per_lane(1 - self.shares, lanes))
