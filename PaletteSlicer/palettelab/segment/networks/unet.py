"""U-Nets: plain, with a residual encoder, or with batch normalisation and pooling."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from palettelab.segment.geometry import Triple
from palettelab.segment.networks.base import Segmenter
from palettelab.segment.plan import Plan
from palettelab.tensors.instance_norm import instance_norm

RESIDUAL_BLOCKS = (1, 3, 4, 6, 6, 6)
SUPERVISED_LEVELS = 4
_ONES = (1, 1, 1)


class InstanceNorm(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(channels)), nn.Parameter(torch.zeros(channels))

    def forward(self, features: Tensor) -> Tensor:
        return instance_norm(features, self.weight, self.bias)


class Average(nn.Module):
    """Pools in single precision, since the CPU's 3-D kernel has no other."""

    def __init__(self, pool: nn.Module) -> None:
        super().__init__()
        self.pool = pool

    def forward(self, features: Tensor) -> Tensor:
        return self.pool(features.float()).to(features.dtype)


class Residual(nn.Module):
    def __init__(self, branch: list[nn.Module], shortcut: list[nn.Module]) -> None:
        super().__init__()
        self.branch, self.shortcut = nn.Sequential(*branch), nn.Sequential(*shortcut)

    def forward(self, features: Tensor) -> Tensor:
        return functional.leaky_relu_(self.branch(features) + self.shortcut(features), 0.01)


class UNet(Segmenter):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        network, widths = plan.network, plan.network.widths
        self.kind, self.light = network.kind, network.light
        self.encoder, self.up, self.decoder = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for level, (before, width, kernel, stride) in enumerate(
            zip((plan.channels, *widths), widths, network.kernels, network.strides, strict=False)
        ):
            self.encoder.append(nn.Sequential(*self._down(level, before, width, kernel, stride)))
            if level + 1 < len(widths):
                step = network.strides[level + 1][: self.ndim]
                self.up.append(self.layer("ConvTranspose")(widths[level + 1], width, step, step, bias=False))
                merge = [] if self.light else self._block(2 * width, width, kernel)
                refine = [] if self.kind == "resenc" else self._block(width, width, kernel)
                self.decoder.append(nn.Sequential(*merge, *refine))
        self.head = self.layer("Conv")(widths[0], plan.outputs, 1)
        for width in widths[1:-1][: SUPERVISED_LEVELS - 1] if network.deep_supervision else ():
            self.coarse_heads.append(self.layer("Conv")(width, plan.outputs, 1))

    def decode(self, images: Tensor) -> list[Tensor]:
        features, skips = images, []
        for stage in self.encoder:
            features = stage(features)
            skips.append(features)
        decoded = [skips.pop()]
        for level in reversed(range(len(self.up))):
            features = self.up[level](decoded[0])
            features = features + skips.pop() if self.light else _side_by_side(features, skips.pop())
            decoded.insert(0, self.decoder[level](features))
        return decoded

    def _down(self, level: int, before: int, width: int, kernel: Triple, stride: Triple) -> list[nn.Module]:
        if self.kind == "classic":
            pool = [self.layer("MaxPool")(stride[: self.ndim])] if level else []
            return [*pool, *self._block(before, width, kernel), *self._block(width, width, kernel)]
        if self.kind == "resenc":
            first = (
                [self._residual(before, width, kernel, stride)]
                if level
                else [*self._block(before, width, kernel), self._residual(width, width, kernel)]
            )
            return [*first, *(self._residual(width, width, kernel) for _ in range(1, RESIDUAL_BLOCKS[level]))]
        down = self._block(before, width, kernel, stride)
        return down + self._block(width, width, kernel) if level or not self.light else down

    def _residual(self, before: int, after: int, kernel: Triple, stride: Triple = _ONES) -> Residual:
        pool = Average(self.layer("AvgPool")(stride[: self.ndim]))
        shortcut: list[nn.Module] = [pool] if stride != _ONES else []
        shortcut += self._block(before, after, _ONES)[:-1] if before != after else []
        branch = [*self._block(before, after, kernel, stride), *self._block(after, after, kernel)[:-1]]
        return Residual(branch, shortcut)

    def _block(self, before: int, after: int, kernel: Triple, stride: Triple = _ONES) -> list[nn.Module]:
        convolution = self.convolution(before, after, kernel, stride)
        if self.kind == "classic":
            return [convolution, self.layer("BatchNorm")(after), nn.ReLU(inplace=True)]
        return [convolution, InstanceNorm(after), nn.LeakyReLU(0.01, inplace=True)]


def _side_by_side(first: Tensor, second: Tensor) -> Tensor:
    """`torch.cat` of the channels, which is far slower if it is not told that they come last in memory."""
    return torch.cat([first.movedim(1, -1), second.movedim(1, -1)], -1).movedim(-1, 1)
