"""A picture of a scan beside its variants, each above its NGF map."""

import numpy as np

from palettelab.data.volume import Volume
from palettelab.report.slices import Plane, Tile
from palettelab.texture.variants import Source, Variant

MOST_VARIANTS = 23


class Sheet:
    """Keeps one slice of each variant: the one with most labels, or else the middle one."""

    def __init__(self, source: Source, title: str = "Source") -> None:
        interest = np.zeros(source.ras.array.shape, bool) if source.labels is None else source.labels
        self._plane = Plane.through(interest, source.ras.spacing)
        self._images = [self._tile(title, source.volume)]
        self._maps: list[Tile | None] = [None]

    def add(self, variant: Variant) -> None:
        if variant.ngf_map and len(self._images) <= MOST_VARIANTS:
            self.add_as(f"Seed {variant.seed}", variant)

    def add_as(self, title: str, variant: Variant) -> None:
        mean = "no mean" if variant.ngf is None else f"{variant.ngf:.2f}"
        self._images.append(self._tile(title, variant.image))
        self._maps.append(
            self._tile(f"NGF {mean}", variant.ngf_map, is_ngf=True) if variant.ngf_map else None
        )

    def png(self, columns: int = 6, **look: float) -> bytes:
        from palettelab.report.figures import tile_sheet

        starts = range(0, len(self._images), columns)
        rows = [row[start : start + columns] for start in starts for row in (self._images, self._maps)]
        return tile_sheet(rows, **look)

    def _tile(self, title: str, volume: Volume, is_ngf: bool = False) -> Tile:
        return Tile(title, self._plane.cut(volume.in_ras().array), self._plane.aspect, is_ngf)
