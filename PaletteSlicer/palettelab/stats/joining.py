"""Pairing the rows of another tool's table with a study's."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from palettelab.files import UserError
from palettelab.files.tables import pair_subjects, spelling
from palettelab.stats.scores import refuse, renamed

_PAIRED_BY = ("dataset", "train_contrast", "subject", "contrast", "scan", "label")


def join(table: pd.DataFrame, known: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The table in the names of the known rows, with the dataset, scan and label that it leaves out."""
    known = known.drop_duplicates([*_PAIRED_BY, "label_name"])
    table = table.copy()
    subjects = pair_subjects(table["subject"].unique(), known["subject"].unique())
    table["subject"] = renamed(table["subject"], lambda old: subjects.get(old, old))
    for column in (column for column in _PAIRED_BY if column != "subject"):
        names = _unambiguous(known[column].unique())
        if column == "label":
            named = zip(known["label_name"], known["label"], strict=True)
            names = {spelling(name): label for name, label in named if name} | names
        table[column] = table[column].map(
            {old: names.get(spelling(old), old) for old in table[column].unique()}
        )
    if (table["dataset"] == "").all():
        table["dataset"] = _the_only(table, known, "dataset", ["subject"])
        # Subjects that the study lacks go with the others, and are reported as unpaired.
        table["dataset"] = table["dataset"].fillna(table["dataset"].mode().get(0, known["dataset"].iloc[0]))
    for column, given in (("scan", ["dataset", "subject", "contrast"]), ("label", ["dataset"])):
        if (table[column] == "").all():
            table[column] = _the_only(table, known, column, given).fillna("")
        elif column == "scan" and (known["scan"] == "").all():
            several = table.groupby(given)["scan"].transform("nunique") > 1
            refuse(table, several, "is one of several scans, and the other table has no column 'scan'.")
            table["scan"] = ""
    _require_pairs(table, known, path)
    return table


def _the_only(table: pd.DataFrame, known: pd.DataFrame, column: str, given: list[str]) -> pd.Series:
    """For each row, the value that the known rows have where they agree with it in the given columns."""
    found = table[given].join(known.groupby(given)[column].agg(["first", "nunique"]), on=given)
    cause = f"could belong to more than one {column} of the other scores. Add a column '{column}'."
    refuse(table, found["nunique"] > 1, cause)
    return found["first"].astype(object)


def _require_pairs(table: pd.DataFrame, known: pd.DataFrame, path: Path) -> None:
    for depth, column in enumerate(_PAIRED_BY, 1):
        columns = list(_PAIRED_BY[:depth])
        ours, theirs = (pd.MultiIndex.from_frame(rows[columns]) for rows in (table, known))
        if not ours.isin(theirs).any():
            raise UserError(
                f"{path}: no row pairs with the other scores. Its column '{column}' has "
                f"{_some(table[column])}, where theirs has {_some(known[column])}."
            )
        table, known = table[ours.isin(theirs)], known[theirs.isin(ours)]


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(f"'{name}'" for name in distinct[:3]) + ", …" * (len(distinct) > 3)


def _unambiguous(names: Sequence[str]) -> dict[str, str]:
    sharing = Counter(map(spelling, names))
    return {spelling(name): name for name in names if name and sharing[spelling(name)] == 1}
