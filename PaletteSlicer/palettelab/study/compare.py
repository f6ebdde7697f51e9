"""From tables of scores to comparisons and a report."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from palettelab.files import UserError, suggest
from palettelab.files.tables import spelling, write_table
from palettelab.report.export import REPORT, linked_files, staged_report, write_report
from palettelab.report.page import Page
from palettelab.stats.comparisons import COLUMNS, compare_arms
from palettelab.study.manifest import MANIFEST, read_manifest
from palettelab.study.report import splits
from palettelab.study.report.findings import all_findings
from palettelab.study.report.layout import lay_out
from palettelab.study.report.sources import SCORES, Source, merge

COMPARISONS, SPLITS = "comparisons.csv", "splits.csv"


def compare(
    tables: Path | Sequence[Path],
    against: str,
    output: Path,
    *,
    by: Sequence[str] = (),
    participants: Path | None = None,
    ladders: Sequence[Sequence[str]] = (),
) -> Page:
    """Each of `tables` is a table of scores or a study's folder."""
    paths = [tables] if isinstance(tables, Path) else tables
    if output.is_dir() and (output / REPORT).exists() and not _has_comparisons(output):
        raise UserError(f"{output / REPORT}: exists and is not from a comparison. Choose another folder.")
    sources = list({source.path.resolve(): source for source in map(Source.at, paths)}.values())
    is_own = [source.path.resolve() for source in sources] == [(output / SCORES).resolve()]
    if read_manifest(output) and not is_own:
        raise UserError(f"{output}: holds a study, whose report this would replace. Choose another folder.")
    if participants and not by:
        raise UserError(f"{participants}: name the column to split by, with --by.")
    inputs = [*(source.path for source in sources), *filter(None, [participants])]
    with staged_report(output, inputs, [SPLITS]) as stage:
        page = write_comparison(sources, against, stage, by, participants, ladders)
        is_ours = _has_comparisons(output) or (output / MANIFEST).exists()
        for name in () if is_ours else sorted(linked_files(stage / REPORT)):
            if (output / name).exists():
                raise UserError(f"{output / name}: exists and is not from a report. Choose another folder.")
    return page


def _has_comparisons(folder: Path) -> bool:
    """Ours, as opposed to another table of that name."""
    path = folder / COMPARISONS
    return path.is_file() and path.read_bytes().startswith(",".join(COLUMNS[:4]).encode())


def write_comparison(
    sources: Sequence[Source],
    against: str,
    output: Path,
    by: Sequence[str] = (),
    participants: Path | None = None,
    asked_ladders: Sequence[Sequence[str]] = (),
) -> Page:
    scores, path = merge(sources), sources[0].path
    manifests = [source.manifest for source in sources if source.manifest]
    # An arm of a study is known even if all of its runs failed.
    planned = [arm.name for manifest in manifests for arm in manifest.arms]
    arms = {spelling(arm): arm for arm in [*planned, *scores["arm"].unique()]}

    def spelled(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(arms.get(spelling(name), name) for name in names)

    for name in [against, *(rung for rungs in asked_ladders for rung in rungs)]:
        if spelling(name) not in arms:
            raise UserError(f"{path}: there is no arm '{name}'. {suggest(name, arms.values())}")
    [against] = spelled([against])
    ladders: dict[str, tuple[str, ...]] = {}
    for rungs in map(spelled, asked_ladders):
        if len(set(rungs)) < max(2, len(rungs)):
            raise UserError(f"The ladder '{','.join(rungs)}' needs two or more arms, each of them once.")
    named = [item for manifest in manifests for item in manifest.ladders.items()]
    for name, rungs in [*named, *((f"{rungs[0]} to {rungs[-1]}", tuple(rungs)) for rungs in asked_ladders)]:
        if len(rungs := spelled(rungs)) > 1 and rungs not in ladders.values():
            ladders[f"{name} ({len(ladders) + 1})" if name in ladders else name] = rungs
    steps = [(arm, before) for rungs in ladders.values() for before, arm in pairwise(rungs)]
    stated = [(arm, other) for manifest in manifests for arm, other in map(spelled, manifest.pairs)]
    pairs = list(dict.fromkeys([*stated, *steps]))

    groups = splits.find_groups(scores, sources, by, participants)
    comparisons = compare_arms(scores, against, pairs)
    incomplete = any(manifest.failures for manifest in manifests) or against not in set(scores["arm"])
    if scores["arm"].nunique() > 1 and not comparisons["n"].any() and not incomplete:
        raise UserError(f"{path}: no other arm was scored on the same subjects and contrasts as '{against}'.")
    settings = all_findings(scores, comparisons, against)
    parts = splits.split(settings, groups, pairs)
    page = lay_out(scores, settings, sources, pairs, ladders, parts)
    write_table(output / COMPARISONS, COLUMNS, comparisons.to_dict("records"))
    page.files.append(COMPARISONS)
    if parts:
        write_table(output / SPLITS, splits.COLUMNS, splits.split_records(parts))
        page.files.append(SPLITS)
    write_report(page, output / REPORT)
    return page
