"""One slice of a few scans, under each recipe and with its NGF map."""

from collections.abc import Sequence

import numpy as np

from palettelab.data.check import Inspection
from palettelab.data.cohort import Scan
from palettelab.data.volume import Volume
from palettelab.report.figures import tile_sheet
from palettelab.report.page import Picture
from palettelab.report.slices import Plane, Tile
from palettelab.texture.variants import Source, Variant

MOST_SCANS = 4
COLUMNS = 5


def choose_scans(inspections: Sequence[Inspection]) -> list[Scan]:
    """The first scan of each of a few contrasts; a labelled one where there is any."""
    first: dict[str, Scan] = {}
    for found in sorted(inspections, key=lambda found: not found.labels):
        first.setdefault(found.scan.contrast, found.scan)
    return list(first.values())[:MOST_SCANS]


class Strip:
    """Keeps one slice of a scan and its variants: the one with most labels, or else the middle one."""

    def __init__(self, scan: Scan, source: Source) -> None:
        interest = np.zeros(source.ras.array.shape, bool) if source.labels is None else source.labels
        self.scan = scan
        self._plane = Plane.through(interest, source.ras.spacing)
        self._images = [self._tile(f"Source: {scan.contrast}", source.volume)]
        self._maps: list[Tile | None] = [None]

    def add(self, recipe: str, variant: Variant) -> None:
        mean = "no mean" if variant.ngf is None else f"{variant.ngf:.2f}"
        self._images.append(self._tile(recipe, variant.image))
        self._maps.append(
            self._tile(f"NGF {mean}", variant.ngf_map, is_ngf=True) if variant.ngf_map else None
        )

    def picture(self) -> Picture:
        starts = range(0, len(self._images), COLUMNS)
        rows = [row[start : start + COLUMNS] for start in starts for row in (self._images, self._maps)]
        return Picture(f"Subject {self.scan.subject}, {self.scan.contrast}.", tile_sheet(rows, inches=1.8))

    def _tile(self, title: str, volume: Volume, is_ngf: bool = False) -> Tile:
        return Tile(title, self._plane.cut(volume.in_ras().array), self._plane.aspect, is_ngf)
