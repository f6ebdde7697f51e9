"""The regions that PALETTE finds in one image, from a sample of its voxels."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from palettelab.augment.foreground import Foreground
from palettelab.augment.regions import MOST_CELLS, cluster_edges, region_map
from palettelab.tensors.primitives import coordinates, count_below, look_up, send, sum_by


@dataclass(frozen=True)
class Partition:
    """Each voxel's region, the range of the tissue's intensities, and each region's mean intensity."""

    regions: Tensor
    span: Tensor
    means: Tensor

    @classmethod
    def of(cls, volume: Tensor, foreground: Foreground, places: list[np.ndarray]) -> "Partition":
        """`places` has an array per cluster, of each cell's place among its voxels, from 0 to 1."""
        low, high = foreground.tissue_range()
        span = (high - low).masked_fill(high == low, 1)
        weights = foreground.mask(foreground.values)
        unit = ((foreground.values - low) / span).clamp_(0, 1)
        edges = low + span * cluster_edges(unit, weights, len(places))

        clusters, seeds = count_below(edges, foreground.values), {}
        for cluster, cells in enumerate(places):
            if len(cells) > 1:
                picked = foreground.positions[_pick_members((clusters == cluster) * weights, cells)]
                seeds[cluster] = torch.stack(coordinates(picked, volume.shape), 1)
        regions = region_map(volume, edges, seeds)

        # A region that the sample misses takes its cluster's mean.
        sampled, count = look_up(regions.view(-1), foreground.positions).long(), len(places) * MOST_CELLS
        voxels, totals = (sum_by(sampled, s, count).view(-1, MOST_CELLS) for s in (weights, weights * unit))
        of_cluster = totals.sum(1, keepdim=True) / voxels.sum(1, keepdim=True).clamp(min=1)
        return cls(regions, span, low + span * torch.where(voxels > 0, totals / voxels, of_cluster).view(-1))


def _pick_members(is_member: Tensor, places: np.ndarray) -> Tensor:
    """For each place in the shuffled sample, the next member after it, wrapping round.

    A small change in who is a member then leaves nearly every pick as it was.
    """
    seen = is_member.cumsum(0)
    before = seen[send(places * len(seen), seen, torch.int64)]
    return torch.searchsorted(seen, before % seen[-1].clamp(min=1) + 1).clamp_(max=len(seen) - 1)
