"""Plots of features and of what they predict, as SVG bytes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

from palettelab.report.figures import GREY, new_figure
from palettelab.report.plots import (
    COLOURS,
    GRID,
    WIDTH,
    as_svg,
    grid_for,
    panels_of,
    room_for,
    shortened,
    styles_of,
)

_MOST_PIXELS = 1200


class Curves(NamedTuple):
    """Numbers of training subjects by names."""

    means: pd.DataFrame
    spreads: pd.DataFrame
    chance: float
    measure: str


def learning_curves(panels: Mapping[str, Curves]) -> bytes:
    styles = styles_of([name for panel in panels.values() for name in panel.means])
    columns, rows = grid_for(len(panels), 3)
    width = min(WIDTH, 3 * columns + 2.5)
    per_line = max(1, int(width / (room_for(list(styles)) + 0.4)))
    with new_figure(width, 2.7 * rows + 0.2 * -(-len(styles) // per_line) + 0.2) as figure:
        for axes, panel in zip(panels_of(figure, panels, 3), panels.values(), strict=True):
            for name, means in panel.means.items():
                low, high = (means.to_numpy() + side * panel.spreads[name].to_numpy() for side in (-1, 1))
                axes.fill_between(means.index, low, high, color=styles[name]["color"], alpha=0.1, linewidth=0)
                axes.plot(means.index, means.to_numpy(), **styles[name], marker=".")
            axes.axhline(panel.chance, color=GREY, linestyle=":")
            axes.set(xscale="log", xlabel="training subjects", ylabel=panel.measure)
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.xaxis.set_major_formatter(ScalarFormatter())
            axes.xaxis.set_minor_formatter(NullFormatter())
            axes.grid(color=GRID)
        keys = [Line2D([], [], **style) for style in styles.values()]
        figure.legend(keys, shortened(styles), loc="outside lower center", ncols=per_line, frameon=False)
        return as_svg(figure)


def correlation_map(matrix: np.ndarray, sizes: Mapping[str, int], kinds: Sequence[str]) -> bytes:
    """`sizes` names the blocks along the diagonal. A feature's kind, if any, is a colour along two edges."""
    total, ends = len(matrix), np.cumsum(list(sizes.values()))
    colours = dict(zip(sorted(set(kinds) - {""}, reverse=True), COLOURS[2:], strict=False))
    strip = to_rgba_array([colours.get(kind, "white") for kind in kinds])
    step, edge = -(-total // _MOST_PIXELS), -0.025 * total
    with new_figure(7.8 + room_for(sizes), 7.4, "compressed") as figure:
        axes = figure.subplots()
        whole = (0, total, total, 0)
        image = axes.imshow(
            matrix[::step, ::step], "RdBu_r", vmin=-1, vmax=1, extent=whole, interpolation="nearest"
        )
        axes.imshow(strip[None], extent=(0, total, edge / 5, edge), interpolation="nearest")
        axes.imshow(strip[:, None], extent=(edge, edge / 5, total, 0), interpolation="nearest")
        axes.hlines(ends[:-1], 0, total, "black", linewidth=0.8)
        axes.vlines(ends[:-1], 0, total, "black", linewidth=0.8)
        middles = ends - np.array(list(sizes.values())) / 2
        axes.set_xticks(middles, shortened(sizes), rotation=20, ha="right", rotation_mode="anchor")
        axes.set_yticks(middles, shortened(sizes))
        axes.set(xlim=(edge, total), ylim=(total, edge))
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        figure.colorbar(image, label="Pearson r", shrink=0.5)
        if colours:
            keys = [Patch(color=colour, label=kind) for kind, colour in colours.items()]
            figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False)
        return as_svg(figure)
