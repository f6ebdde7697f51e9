"""The breakdown of one setting by label."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from palettelab.report.page import Block, Cell, Picture, Table
from palettelab.report.plots import Heat, heatmap
from palettelab.stats.paired import ALPHA
from palettelab.study.report.findings import Findings
from palettelab.study.report.tables import (
    BOLD,
    LONG,
    effect_cell,
    effect_columns,
    header,
    mean_cell,
    narrowed,
)

MOST_DRAWN, MOST_ACROSS = 30, 10


def by_label(findings: Findings) -> Iterator[Block]:
    if len(findings.labels) < 2:
        return
    if len(findings.rivals) == 1:
        yield from label_map(findings, findings.rivals[0], findings.against, "labels")
    elif findings.rivals:
        arms = findings.most_changed(MOST_ACROSS)
        cells = {arm: (arm, findings.headline, findings.against) for arm in arms}
        what = f"each arm minus {findings.against} on {findings.role(findings.headline)}"
        what += f", for the {len(arms)} arms that differ most" * (len(arms) < len(findings.rivals))
        yield from _map(findings, cells, "Arm", what, "labels")
    for contrast in dict.fromkeys([findings.headline, findings.contrasts[0]]):
        yield _means(findings, contrast)
    for arm in findings.rivals:
        yield labels_table(findings, arm, findings.against, "labels", folded=True)


def labels_table(findings: Findings, arm: str, against: str, name: str, folded: bool = False) -> Table:
    columns = effect_columns(findings)
    rows = [
        [Cell(text), *(effect_cell(findings.effect(arm, c, "dice", label, against)) for c in columns)]
        for label, text in findings.labels.items()
    ]
    caption = findings.titled(f"Dice points per label: {arm} minus {against}")
    return Table(
        caption,
        header(findings, "Label", columns),
        rows,
        folded or len(rows) > LONG,
        findings.file(name, arm),
    )


def label_map(findings: Findings, arm: str, against: str, name: str) -> Iterator[Picture]:
    cells = {column: (arm, column, against) for column in findings.columns}
    return _map(findings, cells, "Tested on", f"{arm} minus {against}", name)


def _map(
    findings: Findings, columns: Mapping[str, tuple[str, str, str]], across: str, what: str, name: str
) -> Iterator[Picture]:
    """Each column is an arm, a contrast and the arm to subtract."""
    effects: dict[tuple[str, str], Any] = {
        (label, column): row
        for label in findings.labels
        for column, (arm, contrast, against) in columns.items()
        if (row := findings.effect(arm, contrast, "dice", label, against))
    }
    if not effects:
        return
    deltas = pd.Series({key: 100 * row.delta for key, row in effects.items()}).unstack()
    largest = deltas.abs().max(axis=1).nlargest(MOST_DRAWN).index
    shown = deltas.reindex([label for label in findings.labels if label in largest], columns=list(columns))
    starred = [
        (findings.labels[label], column) for (label, column), row in effects.items() if row.p_holm < ALPHA
    ]
    heat = Heat(shown.rename(findings.labels), starred)
    some = f", in the {len(shown)} of {len(deltas)} labels that differ most" * (len(shown) < len(deltas))
    caption = f"{findings.titled('Dice points per label')}: {what}{some}. * marks p < {ALPHA}."
    yield Picture(
        caption, heatmap({findings.place: heat}, ("Label", across), "Dice points", True), findings.file(name)
    )


def _means(findings: Findings, contrast: str) -> Table:
    rows = [
        [
            Cell(text),
            *(
                mean_cell(
                    findings.values(arm, contrast, label=label), findings.effect(arm, contrast, label=label)
                )
                for arm in findings.arms
            ),
        ]
        for label, text in findings.labels.items()
    ]
    caption = findings.titled(f"Dice per label on {findings.role(contrast)}")
    caption += f", and below it the paired difference from {findings.against}. {BOLD}" * bool(findings.rivals)
    folded = len(rows) > LONG or contrast != findings.headline
    titles = [Cell("Label"), *map(Cell, findings.arms)]
    return narrowed(Table(caption, titles, rows, folded, findings.file("label-means", contrast)))
