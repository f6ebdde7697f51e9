"""PALETTE's partition of an image: intensity clusters, each cut into Voronoi cells."""

from collections.abc import Sequence

import torch
from torch import Tensor

from palettelab.tensors.primitives import count_below, send, slabs, sum_by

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


def region_map(volume: Tensor, edges: Tensor, seeds: dict[int, Tensor]) -> Tensor:
    """Each voxel's region `cluster * MOST_CELLS + cell`, in a byte.

    `seeds` holds the voxel coordinates of the cells of each cluster that is divided. Every cluster's cell
    number has four bits of one integer, which steps up along each row where a cell starts. One running sum
    then finds the cells of all clusters at once.
    """
    if not seeds:
        return count_below(edges, volume).mul_(MOST_CELLS)
    length = volume.shape[2]
    starts = torch.stack([start for points in seeds.values() for start in _cell_starts(points, volume.shape)])
    starts = starts.clamp_(0, length).ceil_().movedim(0, -1)
    steps = send(
        [1 << CELL_BITS * cluster for cluster, points in seeds.items() for _ in range(len(points) - 1)],
        volume,
        torch.int32 if (len(edges) + 1) * CELL_BITS < 32 else torch.int64,
    )
    regions = torch.empty_like(volume, dtype=torch.uint8)
    for part in slabs(volume):
        clusters, at = count_below(edges, volume[part]), starts[part].long()
        jumps = steps.new_zeros((*clusters.shape[:2], length + 1)).scatter_add_(2, at, steps.expand_as(at))
        packed = jumps.cumsum_(2)[..., :-1].bitwise_right_shift_(clusters * CELL_BITS)
        regions[part].copy_(packed).bitwise_and_(MOST_CELLS - 1).add_(clusters, alpha=MOST_CELLS)
    return regions


def _cell_starts(seeds: Tensor, shape: Sequence[int]) -> list[Tensor]:
    """For each row along the last axis, the place at which each Voronoi cell but the first begins.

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
    first = (middle[..., 2:] + slopes[..., :1] * (middle[..., :1] - rows[0])).float()[..., None]
    second = (slopes[..., 1:] * (middle[..., 1:2] - rows[1])).float()[:, :, None]
    starts: list[Tensor] = []
    for cell in range(len(seeds) - 1, 0, -1):
        start = (first[cell, :cell] + second[cell, :cell]).amax(0)
        starts.append(torch.minimum(start, starts[-1]) if starts else start)
    return starts
