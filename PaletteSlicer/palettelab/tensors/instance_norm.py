"""Instance normalisation that is fast on the CPU for few channels in the channels-last layout."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

EPSILON = 1e-5
ROW_VOXELS = 32


def instance_norm(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if not features.is_cpu:
        return functional.instance_norm(features, weight=weight, bias=bias, eps=EPSILON)
    return _ChannelsLast.apply(features, weight, bias)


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
