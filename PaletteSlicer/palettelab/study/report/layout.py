"""The order of a study's report."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

import pandas as pd

from palettelab.report.page import Block, Cell, Page, Section, Table
from palettelab.report.wording import listed
from palettelab.stats.comparisons import Pair
from palettelab.study.report import methods
from palettelab.study.report.adaptation import find_adaptations
from palettelab.study.report.answers import answers
from palettelab.study.report.cautions import cautions, failures, missing_reference, unscored_datasets
from palettelab.study.report.curves import learning_curves
from palettelab.study.report.findings import Findings, further_pairs
from palettelab.study.report.labels import by_label
from palettelab.study.report.ladders import ladder
from palettelab.study.report.overview import heatmaps, overview_table
from palettelab.study.report.plots import forest, seed_spread, subject_lines
from palettelab.study.report.reversals import find_reversals, reversal_cautions, reversals_table
from palettelab.study.report.screening import screening, screening_cautions
from palettelab.study.report.sources import Source
from palettelab.study.report.splits import Split, split_blocks
from palettelab.study.report.tables import BOLD, effects_table, means_table
from palettelab.study.report.worst_cases import worst_cases


def lay_out(
    scores: pd.DataFrame,
    settings: Sequence[Findings],
    sources: Sequence[Source],
    pairs: Sequence[Pair],
    ladders: Mapping[str, Sequence[str]],
    splits: Sequence[Split],
) -> Page:
    manifests = [source.manifest for source in sources if source.manifest]
    steps = {(arm, before) for rungs in ladders.values() for before, arm in pairwise(rungs)}
    controlled = [pair for pair in pairs if pair not in steps]
    last_steps = [(rungs[-1], rungs[-2]) for rungs in ladders.values()]
    reversals = find_reversals(settings, [*last_steps, *controlled])
    title = listed(manifest.title for manifest in manifests)
    warnings = [
        *failures(sources),
        *missing_reference(settings),
        *(sentence for manifest in manifests for sentence in screening_cautions(manifest)),
        *reversal_cautions(reversals, settings[0].against),
        *unscored_datasets(scores, settings),
        *cautions(settings),
    ]
    recipes = {arm.name: arm.recipe for manifest in manifests for arm in manifest.arms}
    several = len(settings) > 1
    overview = _section("Overview", [overview_table(settings), *heatmaps(settings)] if several else [])
    results = [
        Section(
            re.sub("^trained", "Trained", found.place) or "Results" + f": {title}" * bool(title),
            list(_setting(found, sources, controlled, len(settings))),
        )
        for found in settings
    ]
    adaptations = find_adaptations(settings, sources)
    designs = [
        *_section("Adaptation", (block for each in adaptations for block in each.blocks())),
        *_section("Screening", _per_study(sources, [list(screening(each)) for each in manifests])),
        *(ladder(name, rungs, settings, recipes) for name, rungs in ladders.items()),
    ]
    sections = [
        *overview,
        *designs,
        *results,
        *_section("Sign reversals", [reversals_table(reversals)] if reversals else []),
        *_section("Groups", split_blocks(splits, settings)),
        *_section("Learning curves", _curves(sources)),
        *_section("Failed runs", _failed(sources)),
        *_section("Method", _method(scores, settings, sources)),
    ]
    heading = f"PaletteSlicer study: {title}" if title else "PaletteSlicer comparison"
    opening = [sentence for each in adaptations for sentence in each.answers()] or list(answers(settings))
    return Page(heading, opening, list(dict.fromkeys(warnings)), sections)


def _setting(
    found: Findings, sources: Sequence[Source], pairs: Sequence[Pair], settings: int
) -> Iterator[Block]:
    pairs, many = further_pairs(found, pairs), settings > 2

    def tables(metric: str) -> Iterator[Table]:
        yield means_table(found, metric)
        if found.rivals:
            yield effects_table(found, metric)
        if pairs:
            yield effects_table(found, metric, pairs)

    if found.is_ensemble:
        yield f"{found.dataset} is a test set, segmented by the ensemble of the folds' models."
    yield from tables("dice")
    if found.rivals or pairs:
        yield f"{BOLD}{', Holm-corrected over the unseen contrasts' * (len(found.unseen) > 1)}."
    yield from forest(found)
    if settings == 1:
        yield from heatmaps([found])
    yield from _section("Labels", by_label(found), many)
    yield from _section("Spread over seeds", seed_spread(found), many)
    yield from _section("Subject by subject", subject_lines(found), many or len(found.rivals) > 2)
    yield from _section("Worst cases", worst_cases(found, sources), many)
    further = [table for metric in found.cube.metrics[1:] for table in tables(metric)]
    yield from _section("Further metrics", further, folded=True)


def _section(title: str, blocks: Iterable[Block], folded: bool = False) -> list[Section]:
    blocks = list(filter(None, blocks))
    return [Section(title, blocks, folded)] if blocks else []


def _studies(sources: Sequence[Source]) -> list[tuple[Source, str]]:
    """Each study, with a name if there are several."""
    studies = [source for source in sources if source.manifest]
    names = [source.cohort for source in studies]
    if len(set(names)) < len(names):
        names = [f"{source.cohort} in {source.results.resolve().name}" for source in studies]
    return list(zip(studies, names if len(studies) > 1 else [""], strict=False))


def _per_study(sources: Sequence[Source], blocks: Sequence[Sequence[Block]]) -> Iterator[Block]:
    for (_, name), own in zip(_studies(sources), blocks, strict=True):
        yield from _section(name, own) if name else own


def _curves(sources: Sequence[Source]) -> Iterator[Block]:
    for source, name in _studies(sources):
        assert source.manifest
        yield from learning_curves(source.manifest, source.results, name)


def _failed(sources: Sequence[Source]) -> Iterator[Table]:
    rows = [
        [Cell(run, name), Cell(cause)]
        for source, name in _studies(sources)
        if source.manifest
        for run, cause in source.manifest.failures.items()
    ]
    if rows:
        yield Table(
            "Running the study again retries these", [Cell("Run"), Cell("Cause")], rows, text_columns=2
        )


def _method(scores: pd.DataFrame, settings: Sequence[Findings], sources: Sequence[Source]) -> Iterator[Block]:
    manifests = [source.manifest for source in sources if source.manifest]
    yield from map(methods.training, manifests)
    tables = [index for index, source in enumerate(sources) if not source.manifest]
    if manifests and len(joined := scores.loc[scores["source"].isin(tables), "arm"].unique()):
        yield f"The scores of {listed(joined, len(joined))} came from outside these runs."
    yield methods.scoring(scores, manifests)
    if any(len(found.arms) > 1 for found in settings):
        yield methods.statistics(max(len(found.unseen) for found in settings), scores["dataset"].nunique())
