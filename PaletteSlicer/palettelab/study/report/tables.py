"""The tables of one setting, and the cells that all tables are made of."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from palettelab.report.page import Cell, Table
from palettelab.report.wording import count, interval, p_value
from palettelab.stats.comparisons import Pair
from palettelab.stats.paired import ALPHA
from palettelab.stats.scores import MACRO, POOLED
from palettelab.study.report.findings import Findings


class Measure(NamedTuple):
    name: str
    unit: str = "points"
    better: str = "higher"
    digits: int = 1

    @property
    def scale(self) -> int:
        return 1 if self.unit == "mm" else 100

    @property
    def title(self) -> str:
        return f"{self.name} in {self.unit} ({self.better} is better)"


MEASURES = {
    "dice": Measure("Dice"),
    "hd95": Measure("HD95", "mm", "lower"),
    "assd": Measure("ASSD", "mm", "lower"),
    "nsd": Measure("NSD"),
    "sensitivity": Measure("Sensitivity"),
    "specificity": Measure("Specificity", digits=2),
    "volume_error": Measure("Absolute volume error", "% of the reference", "lower"),
    "auroc": Measure("AUROC", digits=2),
    "auprc": Measure("AUPRC"),
    "lesion_dice": Measure("Lesion-wise Dice"),
    "lesion_hd95": Measure("Lesion-wise HD95", "mm", "lower"),
    "lesion_f1": Measure("Lesion detection F1"),
}
NOTHING = Cell("–")
LONG = 12  # rows; a longer breakdown is folded
BOLD = f"Bold marks p < {ALPHA}"


def means_table(findings: Findings, metric: str) -> Table:
    measure, outcomes = MEASURES[metric], _outcomes(findings) if metric in ("dice", "hd95", "assd") else {}
    rows = []
    for arm in findings.arms:
        cells = [arm_cell(findings, arm)]
        for column in findings.columns:
            if not len(values := measure.scale * findings.values(arm, column, metric)):
                cells.append(NOTHING)
                continue
            numbers = {"mean": values.mean(), "sd": values.std(ddof=1) if len(values) > 1 else np.nan}
            text = " ± ".join(f"{x:.{measure.digits}f}" for x in numbers.values() if np.isfinite(x))
            details = [f"n = {len(values)}"]
            if len(findings.seeds[arm]) > 1:
                seeds = measure.scale * findings.seed_means(arm, column, metric)
                details.append(f"seeds {seeds.min():.{measure.digits}f} to {seeds.max():.{measure.digits}f}")
            details += outcomes.get((arm, column), [])
            cells.append(Cell(text, _separator(findings).join(details), values=numbers | {"n": len(values)}))
        rows.append(cells)
    caption = findings.titled(f"{measure.title}: mean ± SD over subjects")
    return Table(
        caption, header(findings, "Arm", findings.columns), rows, name=findings.file("means", metric)
    )


def effects_table(findings: Findings, metric: str, pairs: Sequence[Pair] = ()) -> Table:
    """Of every arm against the reference, or else of the pairs."""
    columns, measure = effect_columns(findings), MEASURES[metric]
    rows = [
        [
            Cell(
                arm, ", ".join(filter(None, [f"minus {other}" * bool(pairs), findings.coverage(arm)])), True
            ),
            *(
                effect_cell(findings.effect(arm, c, metric, against=other), _separator(findings))
                for c in columns
            ),
        ]
        for arm, other in pairs or [(arm, findings.against) for arm in findings.rivals]
    ]
    what = "further paired differences" if pairs else f"paired difference from {findings.against}"
    caption = findings.titled(f"{measure.name} in {measure.unit}: {what}")
    name = findings.file("pairs" if pairs else "differences", metric)
    return Table(caption, header(findings, "Arm", columns), rows, name=name)


def effect_cell(row: Any, separator: str = "\n") -> Cell:
    if row is None:
        return NOTHING
    measure = MEASURES[row.metric]
    text = f"{measure.scale * row.delta:+.{measure.digits}f}"
    detail = f"{interval(row, measure.scale, measure.digits)}{separator}{p_value(row.p_holm)}"
    return Cell(text, detail, row.p_holm < ALPHA, _numbers(row))


def mean_cell(values: np.ndarray, row: Any, metric: str = "dice") -> Cell:
    """A mean, over its paired difference if it has one."""
    if not len(values):
        return NOTHING
    measure = MEASURES[metric]
    mean = measure.scale * values.mean()
    if row is None:
        return Cell(
            f"{mean:.{measure.digits}f}", f"n = {len(values)}", values={"mean": mean, "n": len(values)}
        )
    detail = f"{measure.scale * row.delta:+.{measure.digits}f}, {p_value(row.p_holm)}"
    return Cell(f"{mean:.{measure.digits}f}", detail, row.p_holm < ALPHA, {"mean": mean, **_numbers(row)})


def narrowed(table: Table) -> Table:
    """A table with a column for each arm, turned if it is too wide for the page and that helps."""
    if len(table.header) - 1 <= max(6, len(table.rows)):
        return table
    first, *rows = zip(table.header, *table.rows, strict=True)
    return replace(table, header=[Cell("Arm"), *first[1:]], rows=rows)


def arm_cell(findings: Findings, arm: str) -> Cell:
    return Cell(arm, findings.coverage(arm), strong=True)


def effect_columns(findings: Findings) -> list[str]:
    return [*findings.columns, *([MACRO] if POOLED in findings.columns else [])]


def header(findings: Findings, first: str, columns: Sequence[str]) -> list[Cell]:
    roles = {
        findings.train_contrast: "trained on",
        POOLED: "unseen, by subject",
        MACRO: "unseen, by contrast",
    }
    return [Cell(first), *(Cell(column, roles.get(column, "unseen")) for column in columns)]


def _separator(findings: Findings) -> str:
    return "\n" if len(findings.columns) > 2 else ", "


def _numbers(row: Any) -> dict[str, float]:
    scale = MEASURES[row.metric].scale
    figures = {name: scale * getattr(row, name) for name in ("delta", "ci_low", "ci_high")}
    return {**figures, "p_holm": row.p_holm, "pairs": row.n}


def _outcomes(findings: Findings) -> dict[tuple[str, str], list[str]]:
    """The misses and false positives of each arm and column."""
    scores = findings.scores
    spurious = scores["outcome"] == "false-positive"
    tallies = pd.DataFrame(
        {
            "masks": scores["dice"].notna(),
            "missed": scores["outcome"] == "missed",
            "spurious": spurious,
            "ml": scores["predicted_ml"].where(spurious),
        }
    )
    sums = tallies.groupby([scores["arm"], scores["contrast"]]).sum()
    pooled = sums[sums.index.isin(findings.unseen, level="contrast")].groupby("arm").sum()
    pooled.index = [(arm, POOLED) for arm in pooled.index]
    notes = {}
    for key, masks, missed, false, ml in (*sums.itertuples(), *pooled.itertuples()):
        notes[key] = [f"{missed} of {masks} masks missed"] * bool(missed)
        if false:
            notes[key].append(
                f"{count(false, 'false positive')} on empty\nreferences ({ml / false:.1f} ml each)"
            )
    return notes
