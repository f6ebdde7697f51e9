"""The results within groups of subjects, such as sites or grades."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import pandas as pd

from palettelab.data.participants import Participants
from palettelab.files import UserError
from palettelab.files.tables import column_name, person
from palettelab.report.page import Block, Cell, Table
from palettelab.report.wording import count, listed
from palettelab.stats.comparisons import COLUMNS as COMPARED
from palettelab.stats.comparisons import Pair, compare_arms
from palettelab.stats.paired import ALPHA, subjects_needed
from palettelab.stats.scores import renamed
from palettelab.study.report.findings import Findings
from palettelab.study.report.sources import Source
from palettelab.study.report.tables import BOLD, LONG, mean_cell, narrowed

COLUMNS = ("column", "value", *COMPARED)
Groups = dict[str, dict[str, dict[str, str]]]  # by dataset, column and subject
_METRICS, _MOST_NUMBERS, _UNKNOWN = ("dice", "hd95", "assd"), 8, "(not given)"


@dataclass(frozen=True)
class Split:
    whole: Findings
    column: str
    groups: dict[str, Findings]


def find_groups(
    scores: pd.DataFrame, sources: Sequence[Source], by: Sequence[str], participants: Path | None
) -> Groups:
    """The studies' own groups, and those of the columns `by`."""
    groups: Groups = {}
    tables = {participants: list(scores["dataset"].unique())} if participants else {}
    for source in sources:
        if manifest := source.manifest:
            for dataset, columns in manifest.groups.items():
                groups.setdefault(source.datasets.get(dataset, dataset), {}).update(columns)
            if manifest.participants and not participants:
                path = (source.results / manifest.participants).resolve()
                tables[path] = list(dict.fromkeys([*tables.get(path, []), *source.datasets.values()]))
    if by and not tables:
        raise UserError(f"{sources[0].path}: names no participants table. Give one with --participants.")
    for column in dict.fromkeys(map(column_name, by)):
        errors, served = [], False
        for path, datasets in tables.items():
            taken: set[str] = set()
            for dataset in datasets:
                subjects = set(scores.loc[scores["dataset"] == dataset, "subject"])
                # A table has one person of each name, so another cohort that shares names is not its own.
                if not subjects & taken:
                    try:
                        values = Participants(path).column(column, subjects)
                    except UserError as error:
                        errors.append(error)
                        continue
                    own = groups.setdefault(dataset, {})
                    own[next((name for name in own if column_name(name) == column), column)] = values
                    taken, served = taken | subjects, True
        if not served:
            raise errors[0]
    return groups


def split(settings: Sequence[Findings], groups: Groups, pairs: Sequence[Pair]) -> list[Split]:
    splits = []
    for whole in settings:
        metrics = [metric for metric in _METRICS if metric in whole.cube.metrics]
        for column, values in groups.get(whole.dataset, {}).items():
            by_person = {person(subject): value for subject, value in _binned(values).items()}
            group_of = renamed(whole.scored["subject"], person).map(by_person).fillna(_UNKNOWN)
            parts = {
                value: replace(
                    whole, scores=rows, comparisons=compare_arms(rows, whole.against, pairs, metrics)
                )
                for value, rows in sorted(whole.scored.groupby(group_of), key=lambda part: _order(part[0]))
            }
            splits.append(Split(whole, column, parts))
    return splits


def split_records(splits: Sequence[Split]) -> Iterator[Mapping[str, object]]:
    for each in splits:
        for value, part in each.groups.items():
            yield from part.comparisons.assign(column=each.column, value=value).to_dict("records")


def split_blocks(splits: Sequence[Split], settings: Sequence[Findings]) -> Iterator[Block]:
    for each in splits:
        whole, sizes = each.whole, {value: len(part.cube.subjects) for value, part in each.groups.items()}
        for contrast in dict.fromkeys([whole.headline, whole.contrasts[0]]):
            rows = [
                [
                    Cell(value, count(sizes[value], "subject")),
                    *(
                        mean_cell(part.values(arm, contrast), part.effect(arm, contrast))
                        for arm in whole.arms
                    ),
                ]
                for value, part in each.groups.items()
            ]
            caption = whole.titled(f"Dice by {each.column} on {whole.role(contrast)}")
            caption += f", and below it the paired difference from {whole.against}. {BOLD}" * bool(
                whole.rivals
            )
            titles = [Cell("Group"), *(Cell(arm, whole.coverage(arm)) for arm in whole.arms)]
            folded = len(rows) > LONG or contrast != whole.headline
            yield narrowed(Table(caption, titles, rows, folded, whole.file(f"by-{each.column}", contrast)))
        if whole.rivals and (small := [value for value, size in sizes.items() if size < subjects_needed()]):
            yield f"With fewer than six subjects, the tests for {listed(small)} cannot reach p < {ALPHA}."
    if splits:
        served = {each.whole.dataset for each in splits}
        if others := [found.dataset for found in settings if found.dataset not in served]:
            yield f"No participants table describes {listed(others)}."
        yield "Each group is tested alone. Significance in only one does not show that they differ."


def _binned(values: Mapping[str, str]) -> Mapping[str, str]:
    """A column of many different numbers, such as age, is cut at its median."""
    numbers = {subject: _number(value) for subject, value in values.items()}
    if len(set(values.values())) <= _MOST_NUMBERS or not all(map(math.isfinite, numbers.values())):
        return values
    middle = median(numbers.values())
    return {subject: f"{'at most' if x <= middle else 'over'} {middle:g}" for subject, x in numbers.items()}


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.inf


def _order(value: str) -> tuple[bool, float, str]:
    return value == _UNKNOWN, _number(value), value.casefold()
