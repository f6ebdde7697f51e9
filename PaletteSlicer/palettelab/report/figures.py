"""The style of all figures; pictures of scans and the NGF plot, as PNG bytes."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from palettelab.report.slices import Tile

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, VERMILION, YELLOW, SKY, GREY = "#0072b2", "#d55e00", "#f0e442", "#56b4e9", "#8a94a3"
_OUTCOMES = {"agreed": SKY, "missed": YELLOW, "extra or wrong label": VERMILION}
_GAP, _TITLE = 0.08, 0.32  # inches between tiles, and above each
_STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "palettelab",
}


def tile_sheet(rows: Sequence[Sequence[Tile | None]], inches: float = 2.2) -> bytes:
    """Tiles are placed by arithmetic, since a layout engine would take longer than drawing them."""
    tiles = [tile for row in rows for tile in row if tile]
    has_masks, has_maps = any(tile.masks for tile in tiles), any(tile.is_ngf for tile in tiles)
    tallness = np.clip(max(tile.aspect * len(tile.pixels) / tile.pixels.shape[1] for tile in tiles), 0.5, 1.4)
    across, up = inches - _GAP, (inches - _GAP) * tallness
    right, foot = inches * max(map(len, rows)) + _GAP, _GAP + 0.3 * has_masks
    width, height = max(right + 0.8 * has_maps, 4 * has_masks), (up + _TITLE) * len(rows) + foot
    with new_figure(width, height, layout="none") as figure:

        def place(x: float, y: float, wide: float, tall: float) -> Axes:
            return figure.add_axes((x / width, y / height, wide / width, tall / height))

        for line, row in enumerate(rows, 1):
            for column, tile in enumerate(row):
                if tile:
                    _draw_tile(place(_GAP + column * inches, height - line * (up + _TITLE), across, up), tile)
        if has_masks:
            keys = [Patch(color=colour, label=name) for name, colour in _OUTCOMES.items()]
            figure.legend(handles=keys, loc="lower center", ncols=3, frameon=False, borderaxespad=0.2)
        if has_maps:
            scale, tall = matplotlib.cm.ScalarMappable(cmap="viridis"), min(3, 0.8 * height)
            bar = place(right + _GAP, (height - tall) / 2, 0.13, tall)
            figure.colorbar(scale, bar, label="NGF: 1 keeps the source's edges")
        return _png(figure)


def ngf_plot(panels: Mapping[str, tuple[np.ndarray, Sequence[float]]], names: Sequence[str]) -> bytes:
    """Each panel has the NGF of [subjects, names], drawn as one line per subject, and its chance floors."""
    columns = min(4, len(panels))
    rows = -(-len(panels) // columns)
    places = np.arange(len(names))
    with new_figure(min(9.9, 3.6 * columns + 1.5), (0.3 * len(names) + 1.1) * rows) as figure:
        grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
        for axes in grid.flat[len(panels) :]:
            axes.set_axis_off()
        for axes, (title, (values, floors)) in zip(grid.flat, panels.items(), strict=False):
            # A NaN after each subject breaks the line, so that one artist draws them all.
            broken = np.pad(values, ((0, 0), (0, 1)), constant_values=np.nan)
            heights = np.tile(np.arange(len(names) + 1), len(values))
            faint = to_rgba(BLUE, float(np.clip(2 / len(values), 0.1, 0.4)))
            axes.plot(broken.ravel(), heights, color=faint, linewidth=0.8)
            axes.scatter(broken.ravel(), heights, 14, BLUE, alpha=0.6, linewidths=0, zorder=3)
            axes.plot(values.mean(0), places, "|", color="black", markersize=13, markeredgewidth=2, zorder=4)
            for floor in floors:
                axes.axvline(floor, color=VERMILION, linestyle="--", linewidth=1)
            axes.set(title=title, xlabel="NGF", xlim=(-0.02, 1.02), ylim=(len(names) - 0.5, -0.5))
            axes.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "0.25", "0.5", "0.75", "1"])
            axes.set_yticks(places, names)
            axes.grid(color="#e6e9ee")
        return _png(figure)


def _draw_tile(axes: Axes, tile: Tile) -> None:
    shown = tile.pixels[np.isfinite(tile.pixels)]
    low, high = (0, 1) if tile.is_ngf or not shown.size else np.percentile(shown, [0.5, 99.5])
    colours = matplotlib.colormaps["viridis" if tile.is_ngf else "gray"].with_extremes(bad="black")
    axes.imshow(tile.pixels, colours, vmin=low, vmax=high, aspect=tile.aspect, interpolation="hanning")
    axes.set_axis_off()
    axes.set_title(tile.title, fontsize=9, y=1, pad=4)
    if tile.masks:
        predicted, true = tile.masks
        outcome = np.select([(predicted > 0) & (predicted != true), predicted > 0, true > 0], [3, 1, 2])
        tints = np.array([(0, 0, 0, 0), *(to_rgba(colour, 0.55) for colour in _OUTCOMES.values())])
        axes.imshow(tints[outcome], aspect=tile.aspect, interpolation="nearest")


@contextmanager
def new_figure(width: float, height: float, layout: Any = "constrained") -> Iterator[Figure]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), dpi=100, layout=layout)


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()
