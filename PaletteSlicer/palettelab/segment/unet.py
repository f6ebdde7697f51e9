"""The 3-D U-Net."""

import torch
from torch import Tensor, nn

from palettelab.segment.plan import Network, Triple
from palettelab.tensors.instance_norm import instance_norm

PRIOR_WEIGHT = 0.7  # below 1, since patches hold more foreground than scans do


class InstanceNorm(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(channels)), nn.Parameter(torch.zeros(channels))

    def forward(self, features: Tensor) -> Tensor:
        return instance_norm(features, self.weight, self.bias)


def _block(before: int, after: int, kernel: Triple, stride: Triple = (1, 1, 1)) -> list[nn.Module]:
    padding = (kernel[0] // 2, kernel[1] // 2, kernel[2] // 2)
    convolution = nn.Conv3d(before, after, kernel, stride, padding, bias=False)
    return [convolution, InstanceNorm(after), nn.LeakyReLU(0.01, inplace=True)]


class UNet(nn.Module):
    def __init__(self, network: Network, classes: int) -> None:
        super().__init__()
        self.light = network.light
        self.encoder, self.up, self.decoder = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        widths = network.widths
        for level, (width, kernel, stride) in enumerate(
            zip(widths, network.kernels, network.strides, strict=True)
        ):
            down = _block(widths[level - 1] if level else 1, width, kernel, stride)
            if level or not self.light:
                down += _block(width, width, kernel)
            self.encoder.append(nn.Sequential(*down))
            if level + 1 < len(widths):
                step = network.strides[level + 1]
                self.up.append(nn.ConvTranspose3d(widths[level + 1], width, step, step, bias=False))
                merge = [] if self.light else _block(2 * width, width, kernel)
                self.decoder.append(nn.Sequential(*merge, *_block(width, width, kernel)))
        self.head = nn.Conv3d(widths[0], classes, 1)
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    @torch.no_grad()
    def expect(self, voxels: Tensor) -> None:
        """Start near the classes' shares of the voxels, which would otherwise take many steps to learn."""
        assert self.head.bias is not None
        self.head.bias.copy_(PRIOR_WEIGHT * ((voxels + 1) / voxels.sum()).log())

    def forward(self, images: Tensor) -> Tensor:
        """Class logits [B, classes, *space] for images [B, 1, *space]."""
        features = images.to(memory_format=torch.channels_last_3d)
        skips = []
        for stage in self.encoder:
            features = stage(features)
            skips.append(features)
        for level in reversed(range(len(self.up))):
            features = self.up[level](features)
            merged = features + skips[level] if self.light else torch.cat([features, skips[level]], 1)
            features = self.decoder[level](merged)
        return self.head(features)
