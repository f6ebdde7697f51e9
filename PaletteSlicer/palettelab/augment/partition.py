"""The regions that PALETTE finds in one image, from a sample of its voxels."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from palettelab.augment.foreground import Foreground
from palettelab.augment.regions import MOST_CELLS, Regions, cluster_edges, cluster_of
from palettelab.tensors.primitives import send, sum_by


@dataclass(frozen=True)
class Partition:
    """`span` is the range of the tissue's intensities, and `means` has each region's."""

    regions: Regions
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

        clusters = cluster_of(foreground.values, edges)
        rows = foreground.positions // volume.shape[2]
        along = foreground.positions - rows * volume.shape[2]
        seeds = {}
        for cluster, cells in enumerate(places):
            if len(cells) > 1:
                picked = _pick_members((clusters == cluster) * weights, cells)
                row = rows[picked]
                seeds[cluster] = torch.stack(
                    [row // volume.shape[1], row % volume.shape[1], along[picked]], 1
                )
        regions = Regions.of(edges, seeds, volume.shape)

        # A region that the sample misses takes its cluster's mean.
        sampled, count = regions.at(clusters, rows, along), len(places) * MOST_CELLS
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
