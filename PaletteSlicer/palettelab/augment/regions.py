"""PALETTE's partition of an image: intensity clusters, each cut into Voronoi cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from palettelab.tensors.primitives import send, sum_by

CELL_BITS = 4
MOST_CELLS = 2**CELL_BITS
MOST_CLUSTERS = 15
HISTOGRAM_BINS = 2048
KMEANS_ITERATIONS = 10


def cluster_edges(values: Tensor, weights: Tensor, clusters: int) -> Tensor:
    """The borders between the 1-D k-means clusters of values in [0, 1], from evenly spaced centres."""
    if clusters == 1:
        return values.new_empty(0)
    bins = (values * HISTOGRAM_BINS).long().clamp_(max=HISTOGRAM_BINS - 1) + 1
    sums = [sum_by(bins, summand, HISTOGRAM_BINS + 1) for summand in (weights, weights * values)]
    below = torch.stack(sums, 1).double().cumsum(0)
    centres = torch.linspace(0, 1, clusters, dtype=torch.float64, device=values.device)
    for _ in range(KMEANS_ITERATIONS):
        cuts = ((centres[:-1] + centres[1:]) * (HISTOGRAM_BINS / 2)).round_().long()
        count, total = below[cuts].diff(dim=0, prepend=below[:1], append=below[-1:]).unbind(1)
        centres = torch.where(count > 0, total / count, centres)
    return ((centres[:-1] + centres[1:]) / 2).float()


def cluster_of(values: Tensor, edges: Tensor, unit: int = 1) -> Tensor:
    """How many edges lie below each value, times `unit`. For so few, comparing beats searching."""
    count, above = torch.zeros_like(values), torch.empty_like(values)
    for edge in edges:
        count.add_(torch.gt(values, edge, out=above), alpha=unit)
    return count.int()


def cell_starts(seeds: Tensor, shape: Sequence[int]) -> list[Tensor]:
    """For each row along the last axis, the voxel at which each Voronoi cell but the first begins.

    A cell is convex, so it meets a row in one interval, and the intervals come in the order of their seeds
    along the row. A cell starts where its seed has become nearer than every earlier one, or where a later
    cell starts, if that is sooner.
    """
    seeds = seeds[seeds[:, 2].argsort(stable=True)].double()
    apart = seeds[:, None] - seeds
    middle = (seeds[:, None] + seeds) / 2
    # Seeds level with each other along the row meet in a plane parallel to it: a very steep crossing.
    slopes = apart[..., :2] / apart[..., 2:].clamp(min=1e-3)
    rows = [torch.arange(length, device=seeds.device) for length in shape[:2]]
    first = (middle[..., 2:] + slopes[..., :1] * (middle[..., :1] - rows[0])).float()
    second = (slopes[..., 1:] * (middle[..., 1:2] - rows[1])).float()
    starts: list[Tensor] = []
    for cell in range(len(seeds) - 1, 0, -1):
        start = (first[cell, :cell, :, None] + second[cell, :cell, None, :]).amax(0)
        starts.append(torch.minimum(start, starts[-1]) if starts else start)
    return [start.clamp_(0, shape[2]).ceil_() for start in starts]


@dataclass(frozen=True)
class Regions:
    """Gives each voxel of a 3-D image the region `cluster * MOST_CELLS + cell`.

    Every cluster's cell number has four bits of one integer, which `steps` increments at `starts` along each
    row. One running sum then finds the cells of all clusters at once.
    """

    edges: Tensor
    starts: Tensor | None
    steps: Tensor

    @classmethod
    def of(cls, edges: Tensor, seeds: dict[int, Tensor], shape: Sequence[int]) -> "Regions":
        """`seeds` holds the voxel coordinates of the cells of each cluster that is divided."""
        starts = [start for points in seeds.values() for start in cell_starts(points, shape)]
        steps = [
            1 << CELL_BITS * cluster for cluster, points in seeds.items() for _ in range(len(points) - 1)
        ]
        packed = torch.int32 if max(steps, default=0) < 2**28 and len(edges) < 8 else torch.int64
        return cls(edges, torch.stack(starts).int() if starts else None, send(steps, edges, packed))

    def in_slab(self, values: Tensor, part: slice) -> Tensor:
        if self.starts is None:
            return cluster_of(values, self.edges, MOST_CELLS).long()
        starts = self.starts[:, part].movedim(0, -1).long()
        jumps = self.steps.new_zeros((*values.shape[:2], values.shape[2] + 1))
        jumps.scatter_add_(2, starts, self.steps.expand(starts.shape))
        return _unpack(jumps.cumsum_(2)[..., :-1], cluster_of(values, self.edges, CELL_BITS))

    def at(self, clusters: Tensor, rows: Tensor, along: Tensor) -> Tensor:
        """The regions of single voxels, given by their flat row and their position along it."""
        if self.starts is None:
            return clusters.long() * MOST_CELLS
        passed = self.starts.flatten(1).gather(1, rows.expand(len(self.steps), -1)).le_(along.int())
        return _unpack((passed * self.steps[:, None]).sum(0, dtype=self.steps.dtype), clusters * CELL_BITS)


def _unpack(packed: Tensor, shifts: Tensor) -> Tensor:
    cells = packed.bitwise_right_shift(shifts).bitwise_and_(MOST_CELLS - 1)
    return cells.add_(shifts, alpha=MOST_CELLS // CELL_BITS).long()
