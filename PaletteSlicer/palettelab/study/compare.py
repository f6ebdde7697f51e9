"""From a table of scores to comparisons and a report."""

from pathlib import Path

from palettelab.files import UserError, suggest
from palettelab.files.atomic import staged_files
from palettelab.files.tables import spelling, write_table
from palettelab.report.page import Page
from palettelab.stats.comparisons import COLUMNS, compare_arms
from palettelab.stats.scores import read_scores
from palettelab.study.manifest import Manifest, read_manifest
from palettelab.study.report.layout import lay_out

SCORES, COMPARISONS, REPORT = "scores.csv", "comparisons.csv", "report.html"


def compare(scores: Path, against: str, output: Path) -> Page:
    """Scores that lie in their study's folder also get pictures of the worst cases."""
    if read_manifest(output) and (output / SCORES).resolve() != scores.resolve():
        raise UserError(f"{output}: holds a study, whose report this would replace. Choose another folder.")
    if (output / REPORT).exists() and not (output / COMPARISONS).exists():
        raise UserError(f"{output / REPORT}: exists and is not from a comparison. Choose another folder.")
    manifest = read_manifest(scores.parent) if scores.name == SCORES else None
    with staged_files(output, inputs=[scores]) as stage:
        return write_comparison(scores, against, stage, manifest, scores.parent)


def write_comparison(
    path: Path, against: str, output: Path, manifest: Manifest | None, results: Path
) -> Page:
    scores = read_scores(path)
    arms = {spelling(arm): arm for arm in scores["arm"].unique()}
    if spelling(against) not in arms:
        raise UserError(f"{path}: there is no arm '{against}'. {suggest(against, arms.values())}")
    against = arms[spelling(against)]
    comparisons = compare_arms(scores, against)
    if len(arms) > 1 and not comparisons["n"].any():
        raise UserError(f"{path}: no other arm was scored on the same subjects and contrasts as '{against}'.")
    page = lay_out(scores, comparisons, against, manifest, results)
    write_table(output / COMPARISONS, COLUMNS, comparisons.to_dict("records"))
    page.write(output / REPORT)
    return page
