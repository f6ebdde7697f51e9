"""A study's results in one table, from the statistics that its report is made with."""

from pathlib import Path
from typing import Any

from palettelab.files import UserError
from palettelab.report.wording import effect_cells
from palettelab.segment.model import CARD
from palettelab.stats.comparisons import compare_arms
from palettelab.stats.scores import POOLED, present_metrics
from palettelab.study.report.answers import answers
from palettelab.study.report.findings import all_findings
from palettelab.study.report.sources import Source, merge
from palettelab.study.report.tables import MEASURES


def summarise(folder: Path, metric: str = "dice") -> dict[str, Any]:
    """A row for each setting, contrast and arm, in the report's units. `cases` says what is behind a row."""
    source = Source.at(folder)
    if (manifest := source.manifest) is None:
        raise UserError(f"{folder}: this is not the results folder of a study.")
    scores, against = merge([source]), manifest.arms[0].name
    metrics = {name: MEASURES[name].name for name in present_metrics(scores)}
    metric = metric if metric in metrics else "dice"
    measure, rows = MEASURES[metric], []
    comparisons = compare_arms(scores, against, metrics=sorted({"dice", metric}))
    for found in (settings := all_findings(scores, comparisons, against)):
        for contrast in found.columns:
            for arm in found.arms:
                if len(values := found.values(arm, contrast, metric)):
                    cases = {"arm": arm, "trainContrast": found.train_contrast, "dataset": found.dataset}
                    rows.append(
                        {
                            "arm": found.name(arm),
                            "contrast": contrast,
                            "setting": found.place,
                            "n": len(values),
                            "values": sorted((measure.scale * values).tolist()),
                            "mean": round(measure.scale * float(values.mean()), measure.digits),
                            **effect_cells(
                                found.effect(arm, contrast, metric), measure.scale, measure.digits
                            ),
                            "cases": cases | {"contrast": None if contrast == POOLED else contrast},
                        }
                    )
    usable = {(run.arm, run.train_contrast) for run in manifest.runs if (folder / run.model / CARD).is_file()}
    models = [
        {"arm": arm.name, "trainContrast": arm.train_contrast}
        for arm in manifest.arms
        if (arm.name, arm.train_contrast) in usable and not arm.outer_mask
    ]
    return {
        "answers": list(answers(settings)),
        "metrics": metrics,
        "metric": metric,
        "title": measure.title,
        "against": against,
        "rows": rows,
        "models": models,
    }
