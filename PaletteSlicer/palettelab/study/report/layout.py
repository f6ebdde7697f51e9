"""The order and wording of a study's report."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from palettelab.metrics import HD95_DEFINITIONS
from palettelab.report.figures import paired_plot
from palettelab.report.page import Page, Picture, Section, Table
from palettelab.report.wording import count
from palettelab.stats.comparisons import paired_cases, per_subject
from palettelab.stats.scores import present_metrics
from palettelab.study.manifest import Manifest
from palettelab.study.report.findings import Findings
from palettelab.study.report.tables import MEASURES, effects_table, labels_table, means_table
from palettelab.study.report.worst_cases import worst_cases

_STATISTICS = (
    "The subject is the unit: scores are averaged over seeds, folds, scans and labels within a subject "
    "first. Intervals are paired t intervals, and p-values come from two-sided Wilcoxon signed-rank "
    "tests. In the tables they are Holm-corrected over the unseen contrasts, and bold marks p < 0.05. "
    "Pooled is the mean over subjects of their unseen contrasts. Macro weighs the unseen contrasts "
    "equally, and is tested by flipping all of a subject's signs together."
)
_EMPTY_MASKS = (
    "A missed mask scores Dice 0 and the image's diagonal as its distances. "
    "A label that is absent from a reference is left out of every arm's mean."
)


def lay_out(
    scores: pd.DataFrame, comparisons: pd.DataFrame, against: str, manifest: Manifest | None, results: Path
) -> Page:
    page = Page(f"PaletteSlicer study: {manifest.title}" if manifest else "PaletteSlicer comparison")
    groups = scores.groupby("train_contrast", sort=False)
    for contrast, trained in groups:
        findings = Findings(
            trained, comparisons[comparisons["train_contrast"] == contrast], contrast, against
        )
        page.answers += findings.answers()
        page.cautions = list(dict.fromkeys([*page.cautions, *findings.cautions()]))
        for title, blocks in _sections(findings, manifest, results):
            if blocks:
                page.sections.append(Section(title + f", trained on {contrast}" * (len(groups) > 1), blocks))
    page.sections.append(Section("Method", list(_method(scores, manifest))))
    return page


def _sections(
    findings: Findings, manifest: Manifest | None, results: Path
) -> Iterator[tuple[str, list[str | Table | Picture]]]:
    rivals = findings.arms[1:] if findings.against in findings.arms else []

    def tables(metrics: list[str]) -> list[str | Table | Picture]:
        kinds = (means_table, effects_table) if rivals else (means_table,)
        return [table(findings, metric) for metric in metrics for table in kinds]

    metrics = [metric for metric in present_metrics(findings.scores) if metric in MEASURES]
    yield f"Results: {manifest.title}" if manifest else "Results", tables(metrics[:1])
    yield "Subject by subject", [plot for arm in rivals for plot in _paired_plot(findings, arm)]
    if manifest:
        yield (
            "Worst cases",
            [worst_cases(findings, contrast, manifest, results) for contrast in findings.contrasts],
        )
    yield "Surface distances", tables(metrics[1:])
    if findings.scores["label"].nunique() > 1:
        yield "Labels", [labels_table(findings, arm) for arm in rivals]


def _paired_plot(findings: Findings, arm: str) -> Iterator[Picture]:
    names = (findings.against, arm)
    pairs = paired_cases(findings.scores, arm, findings.against, "dice")
    sides = [100 * per_subject(pairs[name]) for name in names]
    panels = {
        f"{contrast} ({'unseen' if contrast in findings.unseen else 'trained on'})": (
            pd.concat([side[contrast] for side in sides], axis=1).dropna().to_numpy()
        )
        for contrast in findings.contrasts
        if contrast in sides[0]
    }
    if panels:
        caption = (
            f"One line per subject: blue where {arm} is better, orange where it is worse. Black is the mean."
        )
        yield Picture(caption, paired_plot(panels, names, "Dice (points)"))


def _method(scores: pd.DataFrame, manifest: Manifest | None) -> Iterator[str]:
    if manifest:
        plans = "; ".join(dict.fromkeys(plan.describe() for arm in manifest.arms for plan in arm.plans))
        seeds, steps = count(scores["seed"].nunique(), "seed"), manifest.arms[0].plans[0].steps
        yield (
            f"{manifest.folds}-fold cross-validation by subject, with {seeds}. 3-D U-Nets were trained "
            f"on {manifest.train_contrasts[0]} for {steps} steps and tested as they stood at the last one. "
            f"Each fold's plan came from its training subjects alone ({plans})."
        )
    yield _STATISTICS
    if "hd95" in present_metrics(scores):
        unknown = "as the scores' source defined it"
        definitions = {HD95_DEFINITIONS.get(name, unknown) for name in scores["hd95_definition"].unique()}
        yield f"HD95 is {', or '.join(sorted(definitions))}."
    if manifest:
        yield f"ASSD pools both directions. {_EMPTY_MASKS}"
