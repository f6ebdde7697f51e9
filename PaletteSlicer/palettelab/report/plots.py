"""Plots of scores, as SVG bytes."""

import io
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from palettelab.report.figures import BLUE, GREY, SKY, VERMILION, new_figure

WIDTH = 10.2  # inches; the page's
GRID = "#e6e9ee"
COLOURS = (BLUE, VERMILION, "#009e73", "#cc79a7", "#e69f00", SKY, "#555555")
_LONGEST_NAME = 44


class Estimate(NamedTuple):
    delta: float
    low: float
    high: float
    significant: bool


class Heat(NamedTuple):
    """Rows by columns. `starred` and `framed` hold the (row, column) of the cells to mark."""

    values: pd.DataFrame
    starred: Sequence[tuple[str, str]] = ()
    framed: Sequence[tuple[str, str]] = ()


def paired_plot(panels: Mapping[str, np.ndarray], names: tuple[str, str], measure: str) -> bytes:
    """One line per subject in each panel, from the first column of its [subjects, 2] to the second."""
    columns, rows = grid_for(len(panels), 4)
    with new_figure(2.4 * columns + 0.5, 3 * rows) as figure:
        for axes, values in zip(panels_of(figure, panels, 4, sharey=True), panels.values(), strict=True):
            change = values[:, 1] - values[:, 0]
            for chosen, colour in ((change > 0, BLUE), (change < 0, VERMILION), (change == 0, GREY)):
                # A NaN after each subject breaks the line, so that one artist draws them all.
                broken = np.pad(values[chosen], ((0, 0), (0, 1)), constant_values=np.nan).ravel()
                axes.plot(np.arange(len(broken)) % 3, broken, "o-", color=colour, alpha=0.5, lw=1, ms=3)
            axes.plot(values.mean(0), "o-", color="black", linewidth=2.5)
            axes.set_xlim(-0.3, 1.3)
            axes.set_xticks([0, 1], shortened(names), rotation=20 * (max(map(len, names)) > 14))
            axes.grid(axis="y", color=GRID)
        figure.supylabel(measure, fontsize=9)
        return as_svg(figure)


def forest_plot(panels: Mapping[str, Mapping[str, Estimate]], measure: str) -> bytes:
    """A row for each name, on one scale. Significant estimates are filled."""

    def draw(axes: Axes, places: list[int], estimates: list[Estimate]) -> None:
        delta, low, high, significant = np.array(estimates).T
        colours = np.where(delta < 0, VERMILION, BLUE)
        axes.axvline(0, color=GREY, linewidth=1)
        axes.hlines(places, low, high, colours.tolist(), linewidth=1.6)
        axes.scatter(delta, places, 34, np.where(significant, colours, "white"), ec=colours, zorder=3)

    return _named_rows(panels, measure, draw, sharex=True)


def dot_plot(panels: Mapping[str, Mapping[str, np.ndarray]], measure: str) -> bytes:
    """A row of dots for each name, with a bar at their mean."""

    def draw(axes: Axes, places: list[int], rows: list[np.ndarray]) -> None:
        heights = np.repeat(places, list(map(len, rows)))
        axes.plot(np.concatenate(rows), heights, "o", color=BLUE, alpha=0.6, mew=0)
        axes.plot([values.mean() for values in rows], places, "|", color="black", ms=13, mew=2)

    return _named_rows(panels, measure, draw, sharex=False)


def _named_rows(
    panels: Mapping[str, Mapping], measure: str, draw: Callable[..., None], sharex: bool
) -> bytes:
    names = list(dict.fromkeys(name for panel in panels.values() for name in panel))
    columns, rows = grid_for(len(panels), 4)
    width = min(WIDTH, (2.6 if columns > 1 else 4.5) * columns + room_for(names))
    with new_figure(width, (0.27 * len(names) + 0.7) * rows + 0.3) as figure:
        grid = panels_of(figure, panels, 4, sharex=sharex, sharey=True)
        for axes, panel in zip(grid, panels.values(), strict=True):
            draw(axes, [names.index(name) for name in panel], list(panel.values()))
            axes.set_yticks(range(len(names)), shortened(names))
            axes.set_ylim(len(names) - 0.4, -0.6)
            axes.grid(color=GRID)
        figure.supxlabel(measure, fontsize=9)
        return as_svg(figure)


def heatmap(panels: Mapping[str, Heat], axis_names: tuple[str, str], measure: str, signed: bool) -> bytes:
    """Panels of one shape on one colour scale. NaN stays blank."""
    first = next(iter(panels.values())).values
    (tall, wide), room = first.shape, room_for(first.index)
    across = max(0.62 * wide, 0.075 * max(map(len, shortened(panels)))) + 0.15
    most = max(1, int((WIDTH - room - 1.1) / across))
    columns, rows = grid_for(len(panels), most)
    longest = max(map(len, shortened(first.columns)))
    slanted = longest > 8
    height = (0.3 * tall + 0.55 + slanted * 0.045 * longest) * rows + 0.35
    everything = np.concatenate([heat.values.to_numpy().ravel() for heat in panels.values()])
    limit = max(1, np.nanmax(np.abs(everything)))
    scale: Any = {"cmap": "RdBu", "vmin": -limit, "vmax": limit} if signed else {"vmin": 0, "vmax": 100}
    with new_figure(min(WIDTH, across * columns + room + 1.2), max(height, 1.9)) as figure:
        grid = panels_of(figure, panels, most, sharey=True)
        for axes, heat in zip(grid, panels.values(), strict=True):
            values = heat.values.to_numpy()
            mesh = axes.pcolormesh(values, edgecolors="white", linewidth=1, **scale)
            for (y, row), (x, column) in product(enumerate(first.index), enumerate(first.columns)):
                if np.isfinite(value := values[y, x]):
                    text = f"{value:{'+' * signed}.1f}" + "*" * ((row, column) in heat.starred)
                    ink = "white" if (abs(value) > 0.6 * limit if signed else value < 60) else "black"
                    axes.text(x + 0.5, y + 0.5, text, color=ink, ha="center", va="center", in_layout=False)
                    if (row, column) in heat.framed:
                        axes.add_patch(Rectangle((x + 0.03, y + 0.05), 0.94, 0.9, fill=False, lw=1.6))
            slant: Any = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
            axes.set_xticks(np.arange(wide) + 0.5, shortened(first.columns), **slant)
            axes.set_yticks(np.arange(tall) + 0.5, shortened(first.index))
            axes.set_ylim(tall, 0)
            axes.tick_params(length=0)
            axes.spines[:].set_visible(False)
        figure.colorbar(mesh, ax=grid, label=measure, aspect=6 * height, shrink=min(1, 3 / height))
        figure.supylabel(axis_names[0], fontsize=9)
        figure.supxlabel(axis_names[1], fontsize=9)
        return as_svg(figure)


def ladder_plot(panels: Mapping[str, tuple[pd.DataFrame, Sequence[str]]], measure: str) -> bytes:
    """Each panel has rungs by lines, of which the last is drawn in black, and a note for each rung."""
    columns, rows = grid_for(len(panels), 2)
    styles = styles_of([name for means, _ in panels.values() for name in means.columns[:-1]])
    with new_figure(WIDTH if columns > 1 else 7.2, 3.6 * rows) as figure:
        for axes, (means, notes) in zip(panels_of(figure, panels, 2), panels.values(), strict=True):
            lines = [
                axes.plot(means[name].to_numpy(), **styles[name], marker=".")[0]
                for name in means.columns[:-1]
            ]
            lines += axes.plot(means.iloc[:, -1].to_numpy(), "o-", color="black", linewidth=2.4)
            for place, note in enumerate(notes):
                where = axes.get_xaxis_transform()
                axes.text(place, 0.98, note, transform=where, ha="center", va="top", weight="bold")
            axes.set_xticks(range(len(means)), shortened(means.index), rotation=25, ha="right")
            low, high = axes.get_ylim()
            axes.set(xlim=(-0.4, len(means) - 0.6), ylim=(low, high + 0.12 * (high - low)), ylabel=measure)
            axes.grid(axis="y", color=GRID)
            names = shortened(means.columns)
            axes.legend(lines, names, frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
        return as_svg(figure)


def curves_plot(panels: Mapping[str, Mapping[str, pd.Series]], across: str) -> bytes:
    styles = styles_of([name for panel in panels.values() for name in panel])
    per_line = max(1, int(7 / (room_for(list(styles)) + 0.3)))
    with new_figure(min(WIDTH, 3 * len(panels) + 4), 3 + 0.2 * -(-len(styles) // per_line)) as figure:
        for axes, panel in zip(panels_of(figure, panels, 3), panels.values(), strict=True):
            for name, curve in panel.items():
                axes.plot(
                    curve.index, curve.to_numpy(), **styles[name], marker="." if len(curve) < 12 else ""
                )
            axes.set_xlabel(across)
            axes.grid(color=GRID)
        keys = [Line2D([], [], **style) for style in styles.values()]
        figure.legend(keys, shortened(styles), loc="outside lower center", ncols=per_line, frameon=False)
        return as_svg(figure)


def grid_for(panels: int, most: int) -> tuple[int, int]:
    """Columns and rows, with the rows as evenly filled as can be."""
    rows = -(-panels // most)
    return -(-panels // rows), rows


def panels_of(figure: Figure, titles: Mapping[str, Any], most: int, **shared: Any) -> list[Axes]:
    columns, rows = grid_for(len(titles), most)
    grid = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for axes in grid[len(titles) :]:
        axes.remove()
    for axes, title in zip(grid, shortened(titles, 60), strict=False):
        axes.set_title(title, fontsize=9, weight="bold")
        axes.set_axisbelow(True)
        axes.tick_params(labelbottom=True)
    return grid[: len(titles)]


def styles_of(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    looks = cycle(product(("-", "--", ":", "-."), COLOURS))
    return {
        name: {"linestyle": dashes, "color": colour, "linewidth": 1.3}
        for name, (dashes, colour) in zip(dict.fromkeys(names), looks, strict=False)
    }


def shortened(names: Any, most: int = _LONGEST_NAME) -> list[str]:
    """Long names lose their middle, as neighbours tend to differ at the end."""
    return [name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}" for name in names]


def room_for(names: Any) -> float:
    return 0.07 * max(map(len, shortened(names))) + 0.3


def as_svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()
