"""What the networks share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from palettelab.segment.plan import Plan

PRIOR_WEIGHT = 0.7  # below 1, since patches hold more foreground than scans do


class Conv3d(nn.Conv3d):
    """Always uses oneDNN on the CPU. For one small window, torch would choose far slower code."""

    def forward(self, features: Tensor) -> Tensor:
        if len(features) > 1 or not (features.is_cpu and torch.backends.mkldnn.is_available()):
            return super().forward(features)
        settings: Any = (self.padding, self.stride, self.dilation, self.groups)
        return torch.mkldnn_convolution(features, self.weight, None, *settings)


class Segmenter(nn.Module):
    """`head` is the last layer, and `coarse_heads` are those of deep supervision, from the finest down."""

    head: nn.Conv2d | nn.Conv3d

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.ndim = 2 if plan.planes else 3
        self.layout = torch.channels_last if plan.planes else torch.channels_last_3d
        self.coarse_heads = nn.ModuleList()

    @abstractmethod
    def decode(self, images: Tensor) -> list[Tensor]:
        """The features that the heads read, from the finest down."""

    def forward(self, images: Tensor) -> Tensor:
        """Logits [B, outputs, *space] for images [B, channels, *space]."""
        return self.head(self.decode(images.to(memory_format=self.layout))[0])

    def at_every_scale(self, images: Tensor) -> list[Tensor]:
        features = self.decode(images.to(memory_format=self.layout))
        return [head(level) for head, level in zip(self.heads, features, strict=False)]

    @property
    def heads(self) -> list[Any]:
        return [self.head, *self.coarse_heads]

    @torch.no_grad()
    def expect(self, shares: Tensor) -> None:
        """Start near the outputs' shares of the voxels, which would otherwise take many steps to learn."""
        for head in self.heads:
            head.bias.copy_(PRIOR_WEIGHT * shares.log())

    def layer(self, name: str) -> Any:
        """torch's layer of that name, such as `Conv`, for this number of dimensions."""
        return getattr(nn, f"{name}{self.ndim}d")

    def convolution(
        self,
        before: int,
        after: int,
        kernel: Sequence[int],
        stride: Sequence[int] = (1, 1, 1),
        spread: int = 1,
    ) -> nn.Module:
        """Without a bias, since a normalisation follows."""
        kernel, stride = tuple(kernel[: self.ndim]), tuple(stride[: self.ndim])
        padding = tuple(spread * ((side - 1) // 2) for side in kernel)
        kind: Any = nn.Conv2d if self.ndim == 2 else Conv3d
        return kind(before, after, kernel, stride, padding, spread, bias=False)
