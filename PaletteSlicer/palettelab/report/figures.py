"""Plots and pictures of scans, as PNG bytes."""

import io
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
_STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}


def tile_sheet(rows: Sequence[Sequence[Tile | None]], inches: float = 2.2) -> bytes:
    tiles = [tile for row in rows for tile in row if tile]
    columns = max(map(len, rows))
    tallness = np.clip(max(tile.aspect * len(tile.pixels) / tile.pixels.shape[1] for tile in tiles), 0.5, 1.4)
    with _figure(inches * columns + 0.4, (inches * tallness + 0.4) * len(rows) + 0.3) as figure:
        grid = figure.subplots(len(rows), columns, squeeze=False)
        for axes in grid.flat:
            axes.set_axis_off()
        for line, row in zip(grid, rows, strict=True):
            for axes, tile in zip(line, row, strict=False):
                if tile:
                    _draw_tile(axes, tile)
        if any(tile.masks for tile in tiles):
            keys = [Patch(color=colour, label=name) for name, colour in _OUTCOMES.items()]
            figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
        if any(tile.is_ngf for tile in tiles):
            scale = matplotlib.cm.ScalarMappable(cmap="viridis")
            figure.colorbar(scale, ax=grid, label="NGF: 1 keeps the source's edges", shrink=0.6, pad=0.01)
        return _png(figure)


def paired_plot(panels: Mapping[str, np.ndarray], names: tuple[str, str], measure: str) -> bytes:
    """One line per subject in each panel, from the first column of its [subjects, 2] to the second."""
    columns = min(4, len(panels))
    rows = -(-len(panels) // columns)
    with _figure(2.4 * columns + 0.5, 3 * rows) as figure:
        grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
        for axes in grid.flat[len(panels) :]:
            axes.set_axis_off()
        for axes, (title, values) in zip(grid.flat, panels.items(), strict=False):
            change = values[:, 1] - values[:, 0]
            for chosen, colour in ((change > 0, BLUE), (change < 0, VERMILION), (change == 0, GREY)):
                axes.plot(values[chosen].T, color=colour, alpha=0.5, linewidth=1, marker="o", markersize=3)
            axes.plot(values.mean(0), color="black", linewidth=2.5, marker="o")
            axes.set(title=title, xlim=(-0.3, 1.3))
            axes.set_xticks([0, 1], names, rotation=20 * (max(map(len, names)) > 14))
            axes.grid(axis="y", color="#e6e9ee")
        for axes in grid[:, 0]:
            axes.set_ylabel(measure)
        return _png(figure)


def _draw_tile(axes: Axes, tile: Tile) -> None:
    shown = tile.pixels[np.isfinite(tile.pixels)]
    low, high = (0, 1) if tile.is_ngf or not shown.size else np.percentile(shown, [0.5, 99.5])
    colours = matplotlib.colormaps["viridis" if tile.is_ngf else "gray"].with_extremes(bad="black")
    axes.imshow(tile.pixels, colours, vmin=low, vmax=high, aspect=tile.aspect, interpolation="hanning")
    axes.set_title(tile.title, fontsize=9)
    if tile.masks:
        predicted, true = tile.masks
        outcome = np.select([(predicted > 0) & (predicted != true), predicted > 0, true > 0], [3, 1, 2])
        tints = np.array([(0, 0, 0, 0), *(to_rgba(colour, 0.55) for colour in _OUTCOMES.values())])
        axes.imshow(tints[outcome], aspect=tile.aspect, interpolation="nearest")


@contextmanager
def _figure(width: float, height: float) -> Iterator[Figure]:
    with matplotlib.rc_context(_STYLE):
        yield Figure((width, height), dpi=100, layout="constrained")


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()
