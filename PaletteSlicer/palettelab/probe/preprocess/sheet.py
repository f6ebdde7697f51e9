"""A picture of preprocessed scans, to check them by."""

from collections.abc import Iterable

from scipy import ndimage

from palettelab.probe.preprocess.brain import Brain
from palettelab.report.figures import tile_sheet
from palettelab.report.slices import Plane, Tile

MOST_SCANS, COLUMNS = 18, 9


def draw_sheet(brains: Iterable[tuple[str, Brain]]) -> bytes | None:
    """Three planes through the middle of each grid, with the mask's outline in white."""
    tiles = [tile for title, brain in brains for tile in _tiles(title, brain)]
    rows = [tiles[start : start + COLUMNS] for start in range(0, len(tiles), COLUMNS)]
    return tile_sheet(rows, 1.3) if rows else None


def _tiles(title: str, brain: Brain) -> Iterable[Tile]:
    array = brain.image.array
    for axis in (0, 1, 2):
        plane = Plane(axis, array.shape[axis] // 2, brain.image.spacing)
        pixels = plane.cut(array)
        if brain.mask is not None:
            inside = plane.cut(brain.mask)
            pixels[ndimage.binary_dilation(inside) & ~inside] = pixels.max()
        yield Tile(title * (axis == 1), pixels, plane.aspect)
