"""The plots of one setting."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from palettelab.report.page import Picture
from palettelab.report.plots import Estimate, dot_plot, forest_plot, paired_plot
from palettelab.stats.paired import ALPHA
from palettelab.stats.scores import POOLED
from palettelab.study.report.findings import Findings

MOST_ARMS = 4
FILLED = f"with 95% intervals. Filled dots have p < {ALPHA}, after Holm's correction where it applies."


def estimate(row: Any) -> Estimate:
    return Estimate(100 * row.delta, 100 * row.ci_low, 100 * row.ci_high, row.p_holm < ALPHA)


def column_title(findings: Findings, column: str) -> str:
    if column == POOLED:
        return "unseen, pooled"
    return f"{column} ({'unseen' if column in findings.unseen else 'trained on'})"


def forest(findings: Findings) -> Iterator[Picture]:
    """Arms within contrasts or, for a single arm, contrasts."""
    panels: dict[str, dict[str, Estimate]] = {}
    for column in findings.columns:
        for arm in findings.rivals:
            if row := findings.effect(arm, column):
                names = column_title(findings, column), findings.name(arm)
                panel, line = names if len(findings.rivals) > 1 else names[::-1]
                panels.setdefault(panel, {})[line] = estimate(row)
    if panels:
        image = forest_plot(panels, f"Dice points more than {findings.against}")
        yield Picture(f"Paired differences from {findings.against}, {FILLED}", image, findings.file("forest"))


def seed_spread(findings: Findings) -> Iterator[Picture]:
    if any(len(seeds) > 1 for seeds in findings.seeds.values()):
        panels = {
            column_title(findings, column): {
                findings.name(arm): 100 * means
                for arm in findings.arms
                if len(means := findings.seed_means(arm, column))
            }
            for column in findings.columns
        }
        caption = (
            "Each dot is one seed's mean over subjects. The tests do not see this spread, "
            "so distrust a difference that is no larger than it."
        )
        yield Picture(caption, dot_plot(panels, "Dice (points)"), findings.file("seeds"))


def subject_lines(findings: Findings) -> Iterator[Picture | str]:
    arms = findings.most_changed(MOST_ARMS)
    if len(arms) < len(findings.rivals):
        yield f"These are the {len(arms)} arms that differ most from {findings.against}."
    yield from (_lines(findings, arm) for arm in arms)


def _lines(findings: Findings, arm: str) -> Picture:
    cube, names = findings.cube, (findings.against, arm)
    cases = np.concatenate([cube.cases[name][..., :1] for name in names], axis=-1)
    cases[np.isnan(cases).any(-1)] = np.nan
    values = 100 * cube.per_subject(cases)[:, :, -1]
    panels = {}
    for contrast in findings.contrasts:
        pairs = values[:, cube.contrasts.index(contrast)]
        if len(pairs := pairs[np.isfinite(pairs[:, 0])]):
            panels[column_title(findings, contrast)] = pairs
    caption = (
        f"One line per subject: blue where {arm} is better, orange where it is worse. Black is the mean."
    )
    return Picture(caption, paired_plot(panels, names, "Dice (points)"), findings.file("subjects", arm))
