"""The tables and results folders that a report is made from, as one table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from palettelab.files import UserError
from palettelab.files.tables import spelling
from palettelab.stats.joining import join
from palettelab.stats.scores import CASE, SETTING, one_spelling, parse_scores, refuse, renamed, settle
from palettelab.study.manifest import Manifest, read_manifest

SCORES = "scores.csv"


@dataclass(frozen=True)
class Source:
    """A table, and its study if it lies in one. `datasets` has the report's name for each of its own."""

    path: Path
    manifest: Manifest | None
    results: Path
    datasets: dict[str, str] = field(default_factory=dict)

    @classmethod
    def at(cls, path: Path) -> "Source":
        if path.is_dir():
            if not (path / SCORES).is_file():
                raise UserError(f"{path}: has no {SCORES}. Name a table, or the folder of a finished study.")
            path /= SCORES
        return cls(path, read_manifest(path.parent) if path.name == SCORES else None, path.parent)

    @property
    def cohort(self) -> str:
        """The report's name for the dataset that a study's models were trained on."""
        return self.datasets.get(self.manifest.dataset, self.manifest.dataset) if self.manifest else ""


def merge(sources: Sequence[Source]) -> pd.DataFrame:
    """All scores, with each row's index among the sources as `source`."""
    tables = [parse_scores(source.path).assign(source=index) for index, source in enumerate(sources)]
    known = pd.DataFrame()
    for index in sorted(range(len(sources)), key=lambda at: _vagueness(tables[at], sources[at])):
        source, table = sources[index], tables[index]
        if source.manifest:
            table["dataset"] = table["dataset"].replace("", source.manifest.dataset)
            _name_datasets(table, known, source, sources)
        elif len(known) and not _stands_alone(table, known):
            table = join(table, known, source.path)
        known = (
            _without_repeats(one_spelling(pd.concat([known, table], ignore_index=True)))
            if len(known)
            else table
        )
    return settle(known)


def _vagueness(table: pd.DataFrame, source: Source) -> tuple[int, ...]:
    """Studies come first, in their order. The tables that say least take their names from the others."""
    if source.manifest:
        return (0,)
    return (
        1,
        *(int((table[column] == "").all()) for column in ("label", "dataset", "scan")),
        -table["arm"].nunique(),
    )


def _stands_alone(table: pd.DataFrame, known: pd.DataFrame) -> bool:
    """Whether it repeats an arm on another cohort or training contrast, as opposed to adding one."""

    def spelled(rows: pd.DataFrame, columns: list[str]) -> set[tuple[str, ...]]:
        return {tuple(map(spelling, names)) for names in rows[columns].drop_duplicates().to_numpy()}

    named = (table["dataset"] != "").any() or (known["dataset"] == "").all()
    arms, settings = (spelled(table, columns) & spelled(known, columns) for columns in (["arm"], SETTING))
    return bool(named and arms and not settings)


def _name_datasets(
    table: pd.DataFrame, known: pd.DataFrame, source: Source, sources: Sequence[Source]
) -> None:
    """A name that an earlier study uses is shared only for the same scans, after the same training cohort."""
    assert source.manifest
    for name in dict.fromkeys([source.manifest.dataset, *table["dataset"].unique()]):
        own, chosen, tries = table[table["dataset"] == name], name, 0
        while len(known) and len(theirs := known[renamed(known["dataset"], spelling) == spelling(chosen)]):
            cohort = chosen if name == source.manifest.dataset else source.cohort
            earlier = sources[theirs["source"].iloc[0]]
            if spelling(earlier.cohort) == spelling(cohort) and _same_cohort(own, theirs, source, earlier):
                chosen = theirs["dataset"].iloc[0]
                break
            tries += 1
            chosen = f"{name} ({source.results.resolve().name}{f' {tries}' * (tries > 1)})"
        source.datasets[name] = chosen
    table["dataset"] = table["dataset"].map(source.datasets)


def _same_cohort(own: pd.DataFrame, theirs: pd.DataFrame, *sources: Source) -> bool:
    """By the references' volumes or, where no case is shared, by the images' places."""
    volumes = [rows.groupby(["subject", "contrast", "label"])["reference_ml"].max() for rows in (own, theirs)]
    shared = pd.concat(volumes, axis=1).dropna().to_numpy()
    if len(shared := shared[shared.any(axis=1)]):
        return bool(np.isclose(shared[:, 0], shared[:, 1], rtol=1e-4).mean() > 0.5)
    ours, others = (
        {(source.results / scan.image).resolve().parent for scan in source.manifest.scans.values()}
        for source in sources
        if source.manifest
    )
    return bool(ours & others)


def _without_repeats(scores: pd.DataFrame) -> pd.DataFrame:
    """Two studies may share an arm, if they agree on its scores."""
    first = scores.groupby(["arm", "seed", "train_contrast", *CASE])[["source", "dice"]].transform("first")
    repeated = scores["source"] != first["source"]
    refuse(
        scores,
        repeated & ~np.isclose(scores["dice"], first["dice"], equal_nan=True),
        "another table has a different score for this arm, seed, scan and label. "
        "Rename the arm in one of them or, for different cohorts, give each a column 'dataset'.",
    )
    return scores[~repeated].reset_index(drop=True)
