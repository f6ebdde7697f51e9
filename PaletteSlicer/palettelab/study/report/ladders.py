"""Ladders: each rung against the one before, and the last step in detail."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from palettelab.report.page import Block, Cell, Picture, Section, Table
from palettelab.report.plots import Estimate, forest_plot, ladder_plot
from palettelab.stats.paired import ALPHA
from palettelab.stats.scores import POOLED
from palettelab.study.report.findings import Findings
from palettelab.study.report.labels import label_map, labels_table
from palettelab.study.report.overview import settings_table
from palettelab.study.report.plots import FILLED, estimate
from palettelab.study.report.tables import (
    BOLD,
    LONG,
    MEASURES,
    arm_cell,
    effect_cell,
    effect_columns,
    header,
    mean_cell,
)

_OVER_STEPS = "and below it the paired step from the rung before"


def ladder(
    name: str, rungs: Sequence[str], settings: Sequence[Findings], recipes: Mapping[str, str]
) -> Section:
    """`recipes` has the recipe's name for the arms whose study is known."""
    settings = [findings for findings in settings if len(set(rungs) & set(findings.arms)) > 1]
    title = "Ladder" + f": {name}" * (name.casefold() != "ladder")
    file = f"ladder-{name}".removesuffix("-ladder")
    if not settings:
        return Section(title, ["Fewer than two of its rungs have scores."])
    before = dict(zip(rungs, ["", *rungs], strict=False))
    blocks: list[Block] = [_plot(before, settings, file)]
    tables = [
        _table(found, before, metric, file)
        for metric in ("dice", "hd95")
        for found in settings
        if metric in found.cube.metrics
    ]
    if len(settings) > 1:
        blocks.append(settings_table(settings, before, _OVER_STEPS, file))
        if any("hd95" in found.cube.metrics for found in settings):
            tables.insert(0, settings_table(settings, before, _OVER_STEPS, file, "hd95"))
    else:
        blocks.append(tables.pop(0))
    if tables:
        blocks.append(
            Section("Every contrast, and HD95" if len(settings) > 1 else "HD95", tables, folded=True)
        )
    other, arm = rungs[-2:]
    is_swap = "noise-fill" in recipes.get(other, other).lower() and "palette" in recipes.get(arm, arm).lower()
    if last := list(_last_step(arm, other, settings, f"{file}-last-step")):
        blocks.append(Section(f"The {'fill swap' if is_swap else 'last step'}: {other} → {arm}", last))
    return Section(title, blocks)


def _plot(before: Mapping[str, str], settings: Sequence[Findings], file: str) -> Picture:
    panels = {}
    for found in settings:
        means = pd.DataFrame(
            [[100 * found.mean(rung, column) for column in found.columns] for rung in before],
            [found.name(rung) for rung in before],
            ["unseen, pooled" if column == POOLED else column for column in found.columns],
        )
        steps = [
            other and found.effect(rung, found.headline, against=other) for rung, other in before.items()
        ]
        notes = [f"{100 * row.delta:+.1f}{'*' * (row.p_holm < ALPHA)}" if row else "" for row in steps]
        panels[found.place or f"trained on {found.train_contrast}"] = means, notes
    caption = (
        f"Mean Dice of each rung. The numbers are the black line's paired steps, and * marks p < {ALPHA}."
    )
    return Picture(caption, ladder_plot(panels, "Dice (points)"), file)


def _table(found: Findings, before: Mapping[str, str], metric: str, file: str) -> Table:
    rows = [
        [
            arm_cell(found, rung),
            *(
                mean_cell(
                    found.values(rung, c, metric),
                    found.effect(rung, c, metric, against=other) if other else None,
                    metric,
                )
                for c in found.columns
            ),
        ]
        for rung, other in before.items()
    ]
    caption = f"{found.titled(MEASURES[metric].title)}, {_OVER_STEPS}. {BOLD}"
    return Table(caption, header(found, "Rung", found.columns), rows, name=found.file(file, metric))


def _last_step(arm: str, other: str, settings: Sequence[Findings], file: str) -> Iterator[Block]:
    settings = [found for found in settings if found.overall(arm, other)]
    lines: dict[str, Estimate] = {}
    for found in settings:
        prefix = f"{found.dataset}: " * (len({each.dataset for each in settings}) > 1)
        for column in found.columns:
            if row := found.effect(arm, column, against=other):
                target = "unseen, pooled" if column == POOLED else column
                lines[f"{prefix}{found.train_contrast} → {target}"] = estimate(row)
    if lines:
        image = forest_plot({"": lines}, f"Dice points: {arm} minus {other}")
        yield Picture(f"The step for each training and test contrast, {FILLED}", image, file)
        yield _steps_table(arm, other, settings, file)
    for found in settings:
        if len(found.labels) > 1:
            yield from label_map(found, arm, other, f"{file}-labels")
            yield labels_table(found, arm, other, f"{file}-labels", folded=True)


def _steps_table(arm: str, other: str, settings: Sequence[Findings], file: str) -> Table:
    rows = [
        [Cell(found.dataset), Cell(found.train_contrast), Cell(column), effect_cell(row, ", ")]
        for found in settings
        for column in effect_columns(found)
        if (row := found.effect(arm, column, against=other))
    ]
    titles = list(map(Cell, ("Dataset", "Trained on", "Tested on", "Step")))
    caption = f"Dice points per contrast: {arm} minus {other}"
    return Table(caption, titles, rows, len(rows) > LONG, file, text_columns=3)
