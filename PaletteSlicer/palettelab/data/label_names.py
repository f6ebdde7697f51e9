"""Names of labels, and which of them have a side."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from palettelab.data.cohort import Cohort
from palettelab.data.volume import read_labels
from palettelab.files import UserError
from palettelab.files.tables import read_table, spelling
from palettelab.formats import segments_in
from palettelab.formats.segments import Segment, label_names, overlap, regions_of
from palettelab.metrics.labelmaps import label_values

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


def add_segment_names(cohort: Cohort) -> None:
    """Take names from .seg.nrrd label files and, where their segments overlap, regions.

    Slicer numbers segments as they are drawn, so files may disagree, which would train on mixed-up labels.
    """
    files: dict[Path, tuple[Segment, ...]] = {}
    for path in dict.fromkeys(scan.labels for scan in cohort.scans if scan.labels):
        with suppress(UserError, OSError):  # `check` names a missing or damaged file
            files[path] = segments_in(path)
    names: dict[int, tuple[str, Path]] = {}
    values: dict[str, tuple[list[int], Path]] = {}
    for path, segments in files.items():
        own = label_names(segments)
        for value, name in own.items():
            numbers = [number for number in own if spelling(own[number]) == spelling(name)]
            known_name, named_in = names.setdefault(value, (name, path))
            known_numbers, numbered_in = values.setdefault(spelling(name), (numbers, path))
            if spelling(known_name) != spelling(name):
                conflict = f"the label {value} is '{name}', but '{known_name}' in {named_in}"
            elif not set(known_numbers) & set(numbers):
                conflict = f"'{name}' is the label {value}, but {known_numbers[0]} in {numbered_in}"
            else:
                continue
            cohort.problems.append(
                f"{path}: {conflict}. Give a segment one name and value in all files, or export them as "
                "label maps with one colour table."
            )
            break
    cohort.label_names = {value: name for value, (name, _) in sorted(names.items())} | cohort.label_names
    if not cohort.regions and any(map(overlap, files.values())):
        _add_regions(cohort, files)


def _add_regions(cohort: Cohort, files: Mapping[Path, Sequence[Segment]]) -> None:
    cohort.regions = regions_of(
        replace(segment, name=cohort.label_names[segment.value]) for one in files.values() for segment in one
    )
    try:
        cohort.targets().outside_in()
    except UserError as error:
        cohort.warnings.append(f"{cohort.path}: its segments can be scored, but not trained on. {error}")
    for path in (path for path, segments in files.items() if segments):
        present = set(label_values(read_labels(path).array))
        own = regions_of(replace(segment, name=cohort.label_names[segment.value]) for segment in files[path])
        for name, members in own.items():
            if strays := sorted(present.intersection(cohort.regions[name]).difference(members)):
                cohort.problems.append(
                    f"{path}: '{cohort.label_names[strays[0]]}' lies outside '{name}', but inside it in "
                    "another file. Make the segments overlap alike in all files."
                )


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
