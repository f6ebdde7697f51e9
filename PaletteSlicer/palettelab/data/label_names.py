"""Names of labels, and which of them have a side."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from palettelab.data.cohort import Cohort
from palettelab.files import UserError
from palettelab.files.tables import read_table

_SIDES = {"left": 0, "l": 0, "lh": 0, "right": 1, "r": 1, "rh": 1}


def add_label_names(cohort: Cohort, folders: Sequence[Path]) -> None:
    """Take the names from the first `dseg.tsv` in these folders, if there is one."""
    table = next((folder / "dseg.tsv" for folder in folders if (folder / "dseg.tsv").is_file()), None)
    try:
        for row in read_table(table, ("index", "name")) if table else ():
            index = row.number("index")
            if not index.is_integer():
                raise UserError(f"{row.where}: the index '{row['index']}' is not a whole number.")
            if index and row["name"]:
                cohort.label_names[int(index)] = row["name"]
    except UserError as error:
        cohort.problems.append(str(error))


def left_right_pairs(labels: Sequence[int], names: Mapping[int, str]) -> list[tuple[int, int]] | None:
    """The labels that swap under a left-right mirror, or None where mirroring could mislabel a side.

    That is so if a name has a side but no partner, or if there are several labels and some have no name.
    """
    if len(labels) > 1 and any(label not in names for label in labels):
        return None
    sided: dict[tuple[str, ...], list[tuple[int, int]]] = defaultdict(list)
    for label in labels:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", names.get(label, ""))
        words = re.findall(r"[^\W_]+", spaced.casefold())
        if side := next((word for word in words if word in _SIDES), None):
            sided[tuple(word for word in words if word != side)].append((_SIDES[side], label))
    groups = [sorted(group) for group in sided.values()]
    if any([side for side, _ in group] != [0, 1] for group in groups):
        return None
    return [(left, right) for (_, left), (_, right) in groups]
