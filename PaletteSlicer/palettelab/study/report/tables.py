"""The tables of a study's report."""

from typing import Any, NamedTuple

import pandas as pd

from palettelab.report.page import Cell, Table
from palettelab.report.wording import count, interval, p_value
from palettelab.stats.comparisons import pool, subject_means
from palettelab.stats.paired import ALPHA
from palettelab.stats.scores import MACRO, POOLED
from palettelab.study.report.findings import Findings


class Measure(NamedTuple):
    title: str
    scale: int


MEASURES = {
    "dice": Measure("Dice in points (higher is better)", 100),
    "hd95": Measure("HD95 in mm (lower is better)", 1),
    "assd": Measure("ASSD in mm (lower is better)", 1),
}
_NOTHING = Cell("–")


def means_table(findings: Findings, metric: str) -> Table:
    columns = [*findings.contrasts, *([POOLED] if len(findings.unseen) > 1 else [])]
    rows = []
    for arm in findings.arms:
        scores = findings.of_arm(arm)
        values = _with_pooled(findings, scores, metric)
        seeds = pd.DataFrame(
            [_with_pooled(findings, one, metric).mean() for _, one in scores.groupby("seed")]
        )
        cells = [Cell(arm, strong=True)]
        for column in columns:
            subjects = values.get(column, pd.Series()).dropna()
            if subjects.empty:
                cells.append(_NOTHING)
                continue
            details = [f"n = {len(subjects)}"]
            if len(seeds) > 1:
                details.append(f"seeds {seeds[column].min():.1f} to {seeds[column].max():.1f}")
            tested = scores[scores["contrast"].isin(findings.unseen if column == POOLED else [column])]
            spread = f" ± {subjects.std():.1f}" if len(subjects) > 1 else ""
            cells.append(Cell(f"{subjects.mean():.1f}{spread}", "\n".join([*details, *_failures(tested)])))
        rows.append(cells)
    return Table(
        f"{MEASURES[metric].title}: mean ± SD over subjects", _header(findings, "Arm", columns), rows
    )


def effects_table(findings: Findings, metric: str) -> Table:
    columns = _effect_columns(findings)
    rows = [
        [Cell(arm, strong=True), *(_effect_cell(findings.effect(arm, c, metric), metric) for c in columns)]
        for arm in findings.arms[1:]
    ]
    return Table(f"Paired difference from {findings.against}", _header(findings, "Arm", columns), rows)


def labels_table(findings: Findings, arm: str) -> Table:
    columns = _effect_columns(findings)
    names = dict(zip(findings.scores["label"], findings.scores["label_name"], strict=True))
    rows = [
        [
            Cell(name or label),
            *(_effect_cell(findings.effect(arm, c, "dice", label), "dice") for c in columns),
        ]
        for label, name in names.items()
    ]
    caption = f"Dice points per label: {arm} minus {findings.against}"
    return Table(caption, _header(findings, "Label", columns), rows, folded=len(rows) > 8)


def _with_pooled(findings: Findings, scores: pd.DataFrame, metric: str) -> pd.DataFrame:
    values = MEASURES[metric].scale * subject_means(scores, metric)
    return values.assign(**{POOLED: pool(values, findings.train_contrast)})


def _failures(scores: pd.DataFrame) -> list[str]:
    missed = int((scores["outcome"] == "missed").sum())
    spurious = scores.loc[scores["outcome"] == "false-positive", "predicted_ml"]
    notes = [f"{missed} of {scores['dice'].count()} masks missed"] if missed else []
    if len(spurious):
        notes.append(
            f"{count(len(spurious), 'false positive')} on empty references ({spurious.mean():.1f} ml each)"
        )
    return notes


def _effect_columns(findings: Findings) -> list[str]:
    return [*findings.contrasts, *([POOLED, MACRO] if len(findings.unseen) > 1 else [])]


def _effect_cell(row: Any, metric: str) -> Cell:
    if row is None:
        return _NOTHING
    scale = MEASURES[metric].scale
    return Cell(
        f"{scale * row.delta:+.1f}", f"{interval(row, scale)}\n{p_value(row.p_holm)}", row.p_holm < ALPHA
    )


def _header(findings: Findings, first: str, columns: list[str]) -> list[Cell]:
    roles = {
        findings.train_contrast: "trained on",
        POOLED: "unseen, by subject",
        MACRO: "unseen, by contrast",
    }
    return [Cell(first), *(Cell(column, roles.get(column, "unseen")) for column in columns)]
