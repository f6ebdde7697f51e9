"""Instance normalisation that is fast on the CPU for few channels in the channels-last layout."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from palettelab.tensors.primitives import SLAB_VOXELS

EPSILON = 1e-5
ROW_VOXELS = 32


def instance_norm(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Where no gradient is wanted, the result may take the place of the features."""
    if not features.is_cpu:
        return functional.instance_norm(features, weight=weight, bias=bias, eps=EPSILON)
    if features.dtype != torch.float:  # torch's kernel, which sums in single precision and keeps the layout
        each = [functional.batch_norm(one, None, None, weight, bias, True) for one in features.split(1)]
        return torch.cat(each) if len(each) > 1 else each[0]
    if torch.is_grad_enabled():
        return _ChannelsLast.apply(features, weight, bias)
    rows, channels = _rows(features), len(weight)
    rows.sub_(_tiled(_mean(rows, channels), rows))
    step = max(1, SLAB_VOXELS // rows[:, 0].numel())
    squares = torch.stack([part.square().sum(1) for part in rows.split(step, 1)], 1).sum(1, keepdim=True)
    inverse_sd = (_mean(squares, channels) / rows.shape[1] + EPSILON).rsqrt()
    torch.addcmul(_tiled(bias[None], rows), rows, _tiled(weight * inverse_sd, rows), out=rows)
    return _unrows(rows, features)


class _ChannelsLast(torch.autograd.Function):
    """Works on rows of several voxels' channels: one voxel's are too few to vectorise or share out well."""

    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        rows, channels = _rows(features), len(weight)
        centred = rows - _tiled(_mean(rows, channels), rows)
        result = centred.square()
        inverse_sd = (_mean(result, channels) + EPSILON).rsqrt()
        torch.addcmul(_tiled(bias[None], rows), centred, _tiled(weight * inverse_sd, rows), out=result)
        context.save_for_backward(centred, inverse_sd, weight)
        return _unrows(result, features).detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        centred, inverse_sd, weight = context.saved_tensors
        rows, channels, scale = _rows(gradient), len(weight), weight * inverse_sd
        result = rows * centred
        plain, along = _mean(rows, channels), _mean(result, channels) * inverse_sd
        torch.addcmul(_tiled(-scale * plain, rows), rows, _tiled(scale, rows), out=result)
        result.addcmul_(centred, _tiled(-scale * along * inverse_sd, rows))
        voxels = math.prod(gradient.shape[2:])
        return _unrows(result, gradient), voxels * along.sum(0), voxels * plain.sum(0)


def _rows(features: Tensor) -> Tensor:
    together = math.gcd(math.prod(features.shape[2:]), ROW_VOXELS)
    return features.movedim(1, -1).contiguous().view(len(features), -1, together * features.shape[1])


def _unrows(rows: Tensor, like: Tensor) -> Tensor:
    return rows.view(like.movedim(1, -1).shape).movedim(-1, 1)


def _mean(rows: Tensor, channels: int) -> Tensor:
    return rows.mean(1).view(len(rows), -1, channels).mean(1)


def _tiled(per_channel: Tensor, rows: Tensor) -> Tensor:
    return per_channel.repeat(1, rows.shape[2] // per_channel.shape[1])[:, None]
