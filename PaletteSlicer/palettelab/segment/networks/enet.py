"""ENet (Paszke et al. 2016), of width 8, with skips from the encoder."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from palettelab.segment.networks.base import Segmenter
from palettelab.segment.plan import Plan

ASYMMETRIC = 0
CONTEXT = (1, 2, ASYMMETRIC, 4, 1, 8, ASYMMETRIC, 16)  # the dilations of the two deepest stages
_ONES = (1, 1, 1)


class Bottleneck(nn.Module):
    """Adds its branch to the input, or to what the caller gives in its place."""

    def __init__(self, branch: list[nn.Module], shortcut: list[nn.Module], width: int) -> None:
        super().__init__()
        self.branch, self.shortcut, self.end = (
            nn.Sequential(*branch),
            nn.Sequential(*shortcut),
            nn.PReLU(width),
        )

    def forward(self, features: Tensor, base: Tensor | None = None) -> Tensor:
        return self.end(self.branch(features) + (self.shortcut(features) if base is None else base))


class ENet(Segmenter):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        _, stem, middle, deep = plan.network.widths
        kernels, self.strides = plan.network.kernels, [step[: self.ndim] for step in plan.network.strides]
        self.widths, stem = (middle, deep), max(stem, plan.channels + 1)
        self.stem = nn.Sequential(
            *self._unit(plan.channels, stem - plan.channels, kernels[0], self.strides[1])
        )
        self.down = nn.ModuleList(
            self._resizing(before, after, kernels[level], self.strides[level])
            for level, before, after in ((2, stem, middle), (3, middle, deep))
        )
        widths = [deep] * (2 * len(CONTEXT) - 1) + [middle]
        self.stages = nn.ModuleList(
            [
                nn.Sequential(*(self._plain(middle, middle, kernels[2]) for _ in range(4))),
                nn.Sequential(
                    *(
                        self._plain(deep, width, kernels[3], spread, 0.1 if spread == 1 else 0.01)
                        for width, spread in zip(widths, 2 * CONTEXT, strict=True)
                    )
                ),
            ]
        )
        self.up = nn.ModuleList(
            self._resizing(2 * width, width, kernels[level]) for level, width in ((1, stem), (2, middle))
        )
        self.decoder = nn.ModuleList(
            [
                self._plain(stem, stem, kernels[1], dropout=0.1),
                nn.Sequential(*(self._plain(middle, to, kernels[2], dropout=0.1) for to in (middle, stem))),
            ]
        )
        self.last = nn.Sequential(*self._unit(stem, stem, kernels[0]), *self._unit(stem, stem, kernels[0]))
        self.head = self.layer("Conv")(stem, plan.outputs, 1)

    def decode(self, images: Tensor) -> list[Tensor]:
        pool, unpool = (getattr(functional, f"max_{name}{self.ndim}d") for name in ("pool", "unpool"))
        features, skips = torch.cat([self.stem(images), pool(images, self.strides[1])], 1), []
        for down, stage, stride, width in zip(
            self.down, self.stages, self.strides[2:], self.widths, strict=True
        ):
            pooled, places = pool(features, stride, return_indices=True)
            skips.append((features, places))
            padded = functional.pad(pooled, (0, 0) * self.ndim + (0, width - pooled.shape[1]))
            features = stage(down(features, padded))
        for level in (1, 0):
            skip, places = skips.pop()
            unpooled = unpool(features, places, self.strides[level + 2])
            features = self.decoder[level](self.up[level](torch.cat([unpooled, skip], 1), unpooled))
        return [self.last(functional.interpolate(features, images.shape[2:]))]

    def _resizing(
        self, before: int, after: int, kernel: Sequence[int], stride: Sequence[int] | None = None
    ) -> Bottleneck:
        """The block that halves the features by this stride or, without one, follows their unpooling."""
        narrow = before // 2
        first = self._unit(before, narrow, stride, stride) if stride else self._unit(before, narrow, kernel)
        branch = [*first, *self._unit(narrow, narrow, kernel), *self._unit(narrow, after), nn.Dropout(0.01)]
        return Bottleneck(branch, [], after)

    def _plain(
        self, before: int, after: int, kernel: Sequence[int], spread: int = 1, dropout: float = 0.01
    ) -> Bottleneck:
        narrow = before // 2
        if spread == ASYMMETRIC:
            lines = [
                [5 if other == axis else 1 for other in range(3)] for axis in range(3) if kernel[axis] > 1
            ]
            middle = [self.convolution(narrow, narrow, line) for line in lines[:-1]]
            middle += self._unit(narrow, narrow, lines[-1])
        else:
            middle = self._unit(narrow, narrow, kernel, spread=spread)
        branch = [*self._unit(before, narrow), *middle, *self._unit(narrow, after), nn.Dropout(dropout)]
        return Bottleneck(branch, self._unit(before, after) if before != after else [], after)

    def _unit(
        self,
        before: int,
        after: int,
        kernel: Sequence[int] = _ONES,
        stride: Sequence[int] = _ONES,
        spread: int = 1,
    ) -> list[nn.Module]:
        convolution = self.convolution(before, after, kernel, stride, spread)
        return [convolution, self.layer("BatchNorm")(after), nn.PReLU(after)]
