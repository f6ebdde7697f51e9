"""PALETTE: a new contrast that keeps the scan's own texture."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from palettelab.augment.foreground import Foreground
from palettelab.augment.regions import MOST_CELLS, MOST_CLUSTERS, Regions, cluster_edges, cluster_of
from palettelab.augment.transform import Context, Intensity, Ordered, Probability, Size, SizeRange
from palettelab.files import UserError
from palettelab.metrics.labelmaps import LARGEST_LABEL
from palettelab.tensors.blur import blur_
from palettelab.tensors.primitives import find_labels, look_up, merge_runs, new_volume, send, slabs, sum_by

LABEL_PIECES = 6
Clusters = Annotated[int, Field(ge=1, le=MOST_CLUSTERS)]
Cells = Annotated[int, Field(ge=1, le=MOST_CELLS)]


@dataclass(frozen=True)
class PaletteDraw:
    """`seeds` has an array per cluster, of each cell's place among that cluster's voxels, from 0 to 1."""

    seeds: list[np.ndarray]
    levels: np.ndarray
    gains: np.ndarray
    sigmas: tuple[float, float]
    label_seed: int


class Palette(Intensity):
    """Cuts the tissue into regions, and gives each region and some labels a random affine intensity map."""

    name = "palette"
    synthesis = True
    single_region_p: Probability = Field(0.1, description="Chance that all tissue is one region.")
    clusters: Annotated[tuple[Clusters, Clusters], Ordered] = Field((2, 6), description="Intensity clusters.")
    split_p: Probability = Field(0.6, description="Chance that a cluster is cut into Voronoi cells.")
    cells: Annotated[tuple[Cells, Cells], Ordered] = Field((2, 10), description="Cells in such a cluster.")
    gain: SizeRange = Field((0.5, 2.0), description="Size of a region's contrast; its sign is random.")
    label_p: Probability = Field(0.5, description="Chance that a label gets a map of its own.")
    smallest_label: int = Field(4, ge=1, description="Labels with fewer voxels are left alone.")
    blur_sigmas: tuple[Size, ...] = Field(
        (0, 0, 0, 0.3, 0.5, 0.8), min_length=1, description="In voxels; one is picked for each of two blurs."
    )

    def without_blur(self) -> "Palette":
        return self.model_copy(update={"blur_sigmas": (0.0,)})

    def draw(self, rng: np.random.Generator, ndim: int) -> PaletteDraw:
        single = rng.random() < self.single_region_p
        clusters = 1 if single else int(rng.integers(*self.clusters, endpoint=True))
        split = rng.random(clusters) < (0 if single else self.split_p)
        cells = np.where(split, rng.integers(*self.cells, size=clusters, endpoint=True), 1)
        seeds = [rng.random(count) for count in cells]
        levels, gains, _ = self._draw_maps(rng, clusters * MOST_CELLS)
        first, second = (self.blur_sigmas[int(pick * len(self.blur_sigmas))] for pick in rng.random(2))
        return PaletteDraw(seeds, levels, gains, (first, second), int(rng.integers(2**63)))

    def _draw_maps(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Rows of levels, signed gains and spare uniform numbers. A map does not depend on `count`."""
        level, size, sign, spare = rng.random((count, 4)).T
        gain = np.where(sign < 0.5, -1, 1) * (self.gain[0] + size * (self.gain[1] - self.gain[0]))
        return np.stack([level, gain, spare])

    def apply(self, image: Tensor, labels: Tensor | None, drawn: PaletteDraw, context: Context) -> Tensor:
        foreground = Foreground.of(image)
        lengths = [length for length in image.shape if length > 1]
        volume = image.reshape(lengths if len(lengths) == 3 else (-1, 1, (1, *lengths)[-1]))
        painted = blur_(_paint(volume, foreground, drawn), [drawn.sigmas[0]] * 3)
        if labels is not None and self.label_p:
            self._remap_labels_(painted, volume, labels.reshape(volume.shape), foreground, drawn, context)
        blur_(painted, [drawn.sigmas[1]] * 3)
        return foreground.standardise_(painted, volume).view(image.shape)

    def _remap_labels_(
        self,
        painted: Tensor,
        image: Tensor,
        labels: Tensor,
        foreground: Foreground,
        drawn: PaletteDraw,
        context: Context,
    ) -> None:
        count = context.label_count or _label_count(labels)
        maps = self._draw_maps(np.random.default_rng(drawn.label_seed), count)
        maps[2, 0] = 1  # the background is never chosen
        if not (wanted := maps[2] < self.label_p).any():
            return
        pieces, runs = [], []
        for part in slabs(painted, thinnest=len(painted) // LABEL_PIECES):
            positions, ids = find_labels(labels[part].reshape(-1), wanted)
            ids *= foreground.mask(look_up(image[part].reshape(-1), positions)).int()
            values = look_up(painted[part].view(-1), positions)
            pieces.append((part, positions, ids, values))
            runs.append(merge_runs(ids, values))
        ids, counts, sums = map(torch.cat, zip(*runs, strict=True))
        voxels = sum_by(ids, counts, count)
        means = (sum_by(ids, sums.double(), count) / voxels.clamp(min=1)).float()
        levels, gains, chances = send(maps, painted)
        spared = (chances >= self.label_p) | (voxels < self.smallest_label)
        table = torch.complex(levels - gains * means, gains).masked_fill_(spared, 1j)
        for part, positions, ids, values in pieces:
            painted[part].put_(positions, _map(values, ids.long(), table, out=values))


def _map(values: Tensor, index: Tensor, table: Tensor, out: Tensor) -> Tensor:
    """Clipped affine maps. The table holds `offset + slope * 1j`, so that one look-up fetches both."""
    maps = look_up(table, index)
    return torch.addcmul(maps.real, maps.imag, values, out=out).clamp_(0, 1)


def _label_count(labels: Tensor) -> int:
    low, high = float(labels.amin()), float(labels.amax())
    if not 0 <= low <= high <= LARGEST_LABEL:
        raise UserError(f"Labels must run from 0 to {LARGEST_LABEL}, not from {low:g} to {high:g}.")
    return int(high) + 1


def _paint(volume: Tensor, foreground: Foreground, drawn: PaletteDraw) -> Tensor:
    """Each region's affine map of the min-max image, clipped to [0, 1], with the background at 0."""
    low, high = foreground.tissue_range()
    span = (high - low).masked_fill(high == low, 1)
    weights = foreground.mask(foreground.values)
    unit = ((foreground.values - low) / span).clamp_(0, 1)
    edges = low + span * cluster_edges(unit, weights, len(drawn.seeds))

    clusters = cluster_of(foreground.values, edges)
    rows = foreground.positions // volume.shape[2]
    along = foreground.positions - rows * volume.shape[2]
    seeds = {}
    for cluster, places in enumerate(drawn.seeds):
        if len(places) > 1:
            picked = _pick_members((clusters == cluster) * weights, places)
            row = rows[picked]
            seeds[cluster] = torch.stack([row // volume.shape[1], row % volume.shape[1], along[picked]], 1)
    regions = Regions.of(edges, seeds, volume.shape)

    # Means come from the sample; a region that it misses takes its cluster's mean.
    sampled, count = regions.at(clusters, rows, along), len(drawn.levels)
    voxels, totals = (sum_by(sampled, s, count).view(-1, MOST_CELLS) for s in (weights, weights * unit))
    of_cluster = totals.sum(1, keepdim=True) / voxels.sum(1, keepdim=True).clamp(min=1)
    means = torch.where(voxels > 0, totals / voxels, of_cluster).view(-1)
    slopes = send(drawn.gains, volume) / span
    table = torch.complex(send(drawn.levels, volume) - slopes * (low + span * means), slopes)

    painted = new_volume(volume.shape, volume)
    for part in slabs(volume):
        values = volume[part]
        _map(values, regions.in_slab(values, part), table, out=painted[part]).mul_(foreground.mask(values))
    return painted


def _pick_members(is_member: Tensor, places: np.ndarray) -> Tensor:
    """For each place in the shuffled sample, the next member after it, wrapping round.

    A small change in who is a member then leaves nearly every pick as it was.
    """
    seen = is_member.cumsum(0)
    before = seen[send(places * len(seen), seen, torch.int64)]
    return torch.searchsorted(seen, before % seen[-1].clamp(min=1) + 1).clamp_(max=len(seen) - 1)
