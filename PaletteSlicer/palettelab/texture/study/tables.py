"""The tables of a texture study's report."""

from math import isnan
from typing import Any

import pandas as pd

from palettelab.report.page import Cell, Table
from palettelab.report.wording import count, interval, p_value
from palettelab.stats.paired import ALPHA
from palettelab.stats.scores import POOLED
from palettelab.texture.study.findings import Findings
from palettelab.texture.study.real import ROI

UNFOLDED_LABELS = 12
_NOTHING = Cell("–")


def means_table(findings: Findings, blur: bool) -> Table:
    tables = {column: findings.subjects[blur, column] for column in _columns(findings)}
    rows = [
        [
            Cell(recipe, strong=True),
            *(Cell(_spread(t[recipe].mean(), t[recipe].std())) for t in tables.values()),
        ]
        for recipe in findings.recipes
    ]
    rows.append([Cell("Chance"), *(Cell(findings.chance(column, 3)) for column in tables)])
    header = [Cell("Recipe"), *(Cell(column, count(len(t), "subject")) for column, t in tables.items())]
    return Table("NGF (higher keeps more texture): mean ± SD over subjects", header, rows)


def tests_table(findings: Findings, blur: bool) -> Table:
    columns = _columns(findings)
    rows = [
        [Cell(recipe, strong=True), *(_test_cell(findings.test(recipe, blur, column)) for column in columns)]
        for recipe in findings.recipes[1:]
    ]
    caption = f"Paired difference from {findings.recipes[0]}, with its 95% interval and Holm-corrected p"
    return Table(caption, [Cell("Recipe"), *map(Cell, columns)], rows, folded=blur)


def real_tables(means: pd.DataFrame) -> list[Table]:
    """The ROI and then the labels, which get a folded table of their own if they are many."""
    found = {(row.contrast, row.other_contrast) for row in means.itertuples()}
    pairs = sorted(found, key=lambda pair: [name.casefold() for name in pair])
    cells = {
        (row.label, row.contrast, row.other_contrast): Cell(
            _spread(row.mean, row.sd, 2), f"{count(row.n, 'subject')}\n{row.voxels:,.0f}\xa0voxels"
        )
        for row in means.itertuples()
    }
    names = {row.label: row.label_name or f"Label {row.label}" for row in means.itertuples()}
    names[ROI] = "Whole ROI"
    rows = [
        [Cell(names[label], strong=True), *(cells.get((label, *pair), _NOTHING) for pair in pairs)]
        for label in (ROI, *sorted(set(names) - {ROI}))
    ]
    header = [Cell("Region"), *(Cell(first, f"and {second}") for first, second in pairs)]
    caption = "NGF between real contrasts: mean ± SD over subjects, and the median size of the region"
    if len(rows) - 1 <= UNFOLDED_LABELS:
        return [Table(caption, header, rows)]
    return [Table(caption, header, rows[:1]), Table("Within each label", header, rows[1:], folded=True)]


def _columns(findings: Findings) -> list[str]:
    return [*findings.contrasts, *([POOLED] if len(findings.contrasts) > 1 else [])]


def _spread(mean: float, sd: float, digits: int = 3) -> str:
    return _NOTHING.text if isnan(mean) else f"{mean:.{digits}f}" + f" ± {sd:.{digits}f}" * (not isnan(sd))


def _test_cell(row: Any) -> Cell:
    if row is None:
        return _NOTHING
    bounds = interval(row, digits=3).removeprefix("95% CI ")
    agreeing = f"higher in {row.n_higher}" if row.delta > 0 else f"lower in {row.n_lower}"
    detail = f"{bounds}\n{p_value(row.p_holm)}\n{agreeing} of {row.n}"
    return Cell(f"{row.delta:+.3f}", detail, row.p_holm < ALPHA)
