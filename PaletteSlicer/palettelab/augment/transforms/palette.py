"""PALETTE: a new contrast that keeps the scan's own texture. Also the fills that it is compared with."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from palettelab.augment.foreground import Foreground
from palettelab.augment.label_map import LabelMap, label_count
from palettelab.augment.partition import Partition
from palettelab.augment.regions import MOST_CELLS, MOST_CLUSTERS
from palettelab.augment.transform import (
    Context,
    Intensity,
    Ordered,
    Probability,
    Size,
    SizeRange,
    new_seed,
    pick,
)
from palettelab.tensors.blur import blur_
from palettelab.tensors.primitives import (
    coordinates,
    gaussian_noise,
    look_up,
    map_by,
    new_volume,
    send,
    slabs,
    sum_by,
)
from palettelab.tensors.runs import find_labels, merge_runs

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


@dataclass(frozen=True)
class Canvas:
    """A 3-D image, the painting of it, and what that is an affine map of: the image, or noise."""

    image: Tensor
    foreground: Foreground
    painted: Tensor
    texture: Tensor

    def labelled(self, labels: Tensor, wanted: np.ndarray) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Slab by slab, flat positions that cover the wanted labels, and their labels if in tissue."""
        for part in slabs(labels, thinnest=len(labels) // LABEL_PIECES):
            positions, ids = find_labels(labels[part].reshape(-1), wanted)
            ids *= self.foreground.mask(look_up(self.image[part].reshape(-1), positions)).int()
            yield part, positions, ids


class RegionFill(Intensity):
    """What all fills share. For one seed they also share their regions, levels, blurs and chosen labels."""

    synthesis = any_scale = True
    single_region_p: Probability = Field(0.1, description="Chance that all tissue is one region.")
    clusters: Annotated[tuple[Clusters, Clusters], Ordered] = Field((2, 6), description="Intensity clusters.")
    split_p: Probability = Field(0.6, description="Chance that a cluster is cut into Voronoi cells.")
    cells: Annotated[tuple[Cells, Cells], Ordered] = Field((2, 10), description="Cells in such a cluster.")
    label_p: Probability = Field(0.5, description="Chance that a label gets a map of its own.")
    smallest_label: int = Field(4, ge=1, description="Labels with fewer voxels are left alone.")
    blur_sigmas: tuple[Size, ...] = Field(
        (0, 0, 0, 0.3, 0.5, 0.8), min_length=1, description="In voxels; one is picked for each of two blurs."
    )

    @property
    def stream(self) -> str:
        return "palette"

    def without_blur(self) -> "RegionFill":
        return self.model_copy(update={"blur_sigmas": (0.0,)})

    def draw(self, rng: np.random.Generator, ndim: int) -> PaletteDraw:
        single = rng.random() < self.single_region_p
        clusters = 1 if single else int(rng.integers(*self.clusters, endpoint=True))
        seeds = [rng.random(int(n)) for n in self.draw_cells(rng, clusters, 0 if single else self.split_p)]
        levels, gains, _ = self.draw_maps(rng, clusters * MOST_CELLS)
        sigmas = pick(rng, self.blur_sigmas), pick(rng, self.blur_sigmas)
        return PaletteDraw(seeds, levels, gains, sigmas, new_seed(rng))

    def draw_cells(self, rng: np.random.Generator, count: int, split_p: float) -> np.ndarray:
        split = rng.random(count) < split_p
        return np.where(split, rng.integers(*self.cells, size=count, endpoint=True), 1)

    def draw_maps(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Rows of levels, signed gains and spare uniform numbers. A map does not depend on `count`."""
        level, size, sign, spare = rng.random((count, 4)).T
        low, high = self.gains()
        return np.stack([level, np.where(sign < 0.5, -1, 1) * (low + size * (high - low)), spare])

    def apply(self, image: Tensor, labels: Tensor | None, drawn: PaletteDraw, context: Context) -> Tensor:
        foreground = Foreground.of(image)
        lengths = [length for length in image.shape if length > 1]
        volume = image.reshape(lengths if len(lengths) == 3 else (-1, 1, (1, *lengths)[-1]))
        partition = Partition.of(volume, foreground, drawn.seeds)
        texture, table = self.fill(volume, partition, drawn)
        painted = new_volume(volume.shape, volume)
        for part in slabs(volume):
            filled = _map(texture[part], partition.regions[part], table, out=painted[part])
            filled.mul_(foreground.mask(volume[part]))
        if show := context.on_stage:
            regions, tissue = partition.regions, foreground.mask(volume)
            show("clusters", ((regions // MOST_CELLS + 1) * tissue).byte().view(image.shape))
            show("cells", ((regions + 1) * tissue).byte().view(image.shape))
            show("fill", painted.clone().view(image.shape))

        blur_(painted, [drawn.sigmas[0]] * 3)
        if labels is not None and self.label_p:
            rng = np.random.default_rng(drawn.label_seed)
            maps = self.draw_maps(rng, label_count(labels, context))
            maps[2, 0] = 1  # the background is never chosen
            if (maps[2] < self.label_p).any():
                canvas = Canvas(volume, foreground, painted, texture)
                self.remap_labels_(canvas, labels.reshape(volume.shape), maps, rng, context)
        if show:
            show("label_remap", painted.clone().view(image.shape))
        blur_(painted, [drawn.sigmas[1]] * 3)
        return foreground.standardise_(painted, volume).view(image.shape)

    @abstractmethod
    def gains(self) -> tuple[float, float]:
        """The range of the size of a map's slope."""

    @abstractmethod
    def fill(self, volume: Tensor, partition: Partition, drawn: PaletteDraw) -> tuple[Tensor, Tensor]:
        """The texture, and each region's map of it as `offset + slope * 1j`."""

    @abstractmethod
    def remap_labels_(
        self, canvas: Canvas, labels: Tensor, maps: np.ndarray, rng: np.random.Generator, context: Context
    ) -> None:
        """Repaint the labels whose spare number in `maps` is under `label_p`."""


class Palette(RegionFill):
    """Cuts the tissue into regions, and gives each region and some labels a random affine intensity map."""

    name = "palette"
    gain: SizeRange = Field((0.5, 2.0), description="Size of a map's contrast; its sign is random.")

    def gains(self) -> tuple[float, float]:
        return self.gain

    def fill(self, volume: Tensor, partition: Partition, drawn: PaletteDraw) -> tuple[Tensor, Tensor]:
        slopes = send(drawn.gains, volume) / partition.span
        return volume, torch.complex(send(drawn.levels, volume) - slopes * partition.means, slopes)

    def remap_labels_(
        self, canvas: Canvas, labels: Tensor, maps: np.ndarray, rng: np.random.Generator, context: Context
    ) -> None:
        painted, count = canvas.painted, maps.shape[1]
        pieces, runs = [], []
        for part, positions, ids in canvas.labelled(labels, maps[2] < self.label_p):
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
            painted[part].view(-1).scatter_(0, positions, _map(values, ids, table, out=values))


class FlatFill(Palette):
    """PALETTE with each region one flat level. Labels still get an affine map of what lies in them."""

    name = "flat-fill"

    def fill(self, volume: Tensor, partition: Partition, drawn: PaletteDraw) -> tuple[Tensor, Tensor]:
        return volume, send(drawn.levels, volume, torch.complex64)


class NoiseFill(RegionFill):
    """PALETTE with Gaussian noise in place of the scan's texture, in each region and in some labels."""

    name = "noise-fill"
    sd: SizeRange = Field((0.05, 0.25), description="Of a region's noise, where the image spans 0 to 1.")
    split_labels: bool = Field(
        True, description="Cut a label into cells as a cluster is, before it is refilled."
    )

    def gains(self) -> tuple[float, float]:
        return self.sd

    def fill(self, volume: Tensor, partition: Partition, drawn: PaletteDraw) -> tuple[Tensor, Tensor]:
        return gaussian_noise(volume, drawn.label_seed), send(
            drawn.levels + 1j * drawn.gains, volume, torch.complex64
        )

    def remap_labels_(
        self, canvas: Canvas, labels: Tensor, maps: np.ndarray, rng: np.random.Generator, context: Context
    ) -> None:
        painted, regions = canvas.painted, LabelMap(labels, canvas.image, context)
        chosen = (send(maps[2], painted)[regions.values] < self.label_p) & (
            regions.sizes >= self.smallest_label
        )
        levels, sds, _ = self.draw_maps(rng, regions.count * MOST_CELLS)
        table = send(levels + 1j * sds, painted, torch.complex64)
        cells = self.draw_cells(rng, regions.count, self.split_p * self.split_labels)
        # Spare seeds repeat a label's first, and so never win.
        places = rng.random((regions.count, cells.max()))
        places = np.where(np.arange(cells.max()) < cells[:, None], places, places[:, :1])
        seeds = torch.stack(coordinates(regions.members(places), labels.shape)).float()
        for part, positions, ids in canvas.labelled(labels, maps[2] < self.label_p):
            classes = regions.classes(ids)
            voxels = positions + part.start * labels.stride(0)
            index = _nearest_seed(seeds, classes, voxels, labels.shape).add_(classes, alpha=MOST_CELLS)
            noise, flat = look_up(canvas.texture[part].view(-1), positions), painted[part].view(-1)
            refilled = _map(noise, index, table, out=noise)
            flat.scatter_(0, positions, refilled.where(look_up(chosen, classes), look_up(flat, positions)))


def _map(values: Tensor, index: Tensor, table: Tensor, out: Tensor) -> Tensor:
    return map_by(table, index, values, out).clamp_(0, 1)


def _nearest_seed(seeds: Tensor, classes: Tensor, voxels: Tensor, shape: tuple[int, ...]) -> Tensor:
    """For voxels at flat positions, which of their own class's seeds [axis, class, cell] is nearest."""
    if seeds.shape[2] == 1:
        return torch.zeros_like(classes)
    distances = seeds.square().sum(0).index_select(0, classes)
    for along, position in zip(seeds, coordinates(voxels, shape), strict=True):
        distances.addcmul_(along.index_select(0, classes), position.float()[:, None], value=-2)
    return distances.min(1).indices
