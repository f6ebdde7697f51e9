"""The participants table, and the targets that it gives."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from palettelab.files import UserError, suggest
from palettelab.files.tables import NO_VALUE, Row, column_name, spelling
from palettelab.probe.features import LeftOut, Visit
from palettelab.probe.guards import words
from palettelab.probe.protocol import Protocol, Target
from palettelab.probe.tables import read_numbers, read_rows

MOST_CODES = 5  # whole numbers with no more values than this are classes
_UNKNOWN = (*NO_VALUE, "unknown", "?", "-", ".")
_CODED_UNKNOWN = re.compile(r"-9{3,}([.,]0+)?")  # as in ABIDE's tables
_SEX_COLUMNS, _SEXES = ("sex", "gender"), {"m": "M", "male": "M", "f": "F", "female": "F"}
_ALWAYS_CLASSES = {*_SEX_COLUMNS, "diagnosis", "dx", "group", "site"}


@dataclass(frozen=True)
class Column:
    """Numbers, or text in one spelling, by subject and then by session."""

    name: str
    values: Mapping[str, Mapping[str, str | float]]

    def of(self, visit: Visit) -> str | float | None:
        """That of the visit's session, or else the one that serves all of the subject's visits."""
        own = self.values.get(visit.subject, {})
        if visit.session in own or "" in own:
            return own.get(visit.session, own.get(""))
        # Sex is the same at a visit that has no row, and age is not.
        alike = set(own.values())
        value = alike.pop() if len(alike) == 1 else None
        return value if isinstance(value, str) or not visit.session else None


@dataclass(frozen=True)
class Participants:
    path: Path
    subjects: list[str]
    described: set[str]
    """The names of all columns."""
    targets: list[Column]
    sex: Column | None
    groups: Column | None

    def problems(self, visits: Sequence[Visit], protocol: Protocol) -> tuple[list[Target], list[LeftOut]]:
        """The targets of these visits, each age followed by itself for each sex, and who lacks one."""
        targets, left_out = [], list[LeftOut]()
        for column in self.targets:
            lacking = {row: "no value" for row, visit in enumerate(visits) if column.of(visit) is None}
            known = {row: (visit.subject, column.of(visit)) for row, visit in enumerate(visits)}
            sizes = Counter(value for _, value in set(known.values()) if isinstance(value, str))
            for row, (_, value) in known.items():
                if isinstance(value, str) and sizes[value] <= protocol.folds:
                    lacking[row] = f"in a class of fewer than {protocol.folds + 1} subjects"
            rows = [row for row in known if row not in lacking]
            stay = {visits[row].subject for row in rows}
            for row, reason in lacking.items():
                if (subject := visits[row].subject) in stay:
                    left_out.append(LeftOut("session", str(visits[row]), column.name, reason))
                else:
                    left_out.append(LeftOut("subject", subject, column.name, reason))
            target = self._target(column, visits, rows)
            if obstacle := _obstacle(target, protocol):
                raise UserError(f"{self.path}: '{column.name}' cannot be predicted: {obstacle}.")
            targets += [target, *self._by_sex(column, target, visits, protocol)]
        return targets, list(dict.fromkeys(left_out))

    def _target(self, column: Column, visits: Sequence[Visit], rows: Sequence[int]) -> Target:
        chosen = [visits[row] for row in rows]
        values = [value for value in map(column.of, chosen) if value is not None]
        classes = sorted({value for value in values if isinstance(value, str)})
        numbers = [float(classes.index(value) if isinstance(value, str) else value) for value in values]
        groups = [str(self.groups.of(visit)) for visit in chosen] if self.groups else []
        return Target(column.name, rows, [visit.subject for visit in chosen], numbers, classes, groups)

    def _by_sex(
        self, column: Column, whole: Target, visits: Sequence[Visit], protocol: Protocol
    ) -> Iterator[Target]:
        if self.sex and not whole.classes and "age" in words(column.name):
            rows = defaultdict(list)
            for row in whole.rows:
                rows[self.sex.of(visits[row])].append(row)
            for sex in sorted(map(str, filter(None, rows))):
                part = self._target(column, visits, rows[sex])
                if len(part.rows) < len(whole.rows) and not _obstacle(part, protocol):
                    yield replace(part, name=f"{whole.name} ({self.sex.name} {sex})", part_of=whole.name)


def read_participants(
    path: Path, subject: str | None, targets: Mapping[str, str], group_by: str | None
) -> Participants:
    rows = read_rows(path, subject)
    described = dict.fromkeys(name for _, row in rows for name in row.cells)
    group_by = group_by and column_name(group_by)
    for name in filter(None, [*targets, group_by]):
        if name not in described:
            raise UserError(f"{path}: there is no column '{name}'. {suggest(name, list(described)[:40])}")
    if group_by in targets:
        raise UserError(f"{path}: '{group_by}' cannot be a target while its groups are kept out of training.")
    sex = next((_column(rows, name, "classes") for name in _SEX_COLUMNS if name in described), None)
    groups = _column(rows, group_by, "classes") if group_by else None
    for name, own in groups.values.items() if groups else ():
        if len(set(own.values())) > 1:
            raise UserError(f"{path}: {name} has more than one {group_by}, and would straddle a split.")
    columns = [_column(rows, name, kind) for name, kind in targets.items()]
    subjects = list(dict.fromkeys(visit.subject for visit, _ in rows))
    return Participants(path, subjects, set(described), columns, sex, groups)


def _column(everyone: Sequence[tuple[Visit, Row]], name: str, kind: str) -> Column:
    rows = [(visit, row) for visit, row in everyone if spelling(row[name]) not in _UNKNOWN]
    rows = [(visit, row) for visit, row in rows if not _CODED_UNKNOWN.fullmatch(row[name])]
    is_number = kind == "number" or (kind == "auto" and _is_number([row for _, row in rows], name))
    values: dict[str, dict[str, str | float]] = defaultdict(dict)
    spellings = dict(_SEXES) if name in _SEX_COLUMNS else {}
    for visit, row in rows:
        value: str | float
        if not is_number:
            value = spellings.setdefault(re.sub(r"[.,]0+$", "", spelling(row[name])), row[name])
        elif not np.isfinite(value := row.number(name)):
            continue
        elif value < 0 and name == "age":
            raise UserError(f"{row.where}: the age is {row[name]}. Leave an unknown age blank.")
        if values[visit.subject].setdefault(visit.session, value) != value:
            raise UserError(
                f"{row.where}: {visit} has another {name} in an earlier row. "
                "Tell visits apart in a column 'session'."
            )
    return Column(name, dict(values))


def _is_number(rows: Sequence[Row], name: str) -> bool:
    if set(words(name)) <= _ALWAYS_CLASSES or (numbers := read_numbers(rows, name)) is None:
        return False
    levels = np.unique(numbers[np.isfinite(numbers)])
    return name == "age" or len(levels) > (2 if (levels % 1).any() else MOST_CODES)


def _obstacle(target: Target, protocol: Protocol) -> str | None:
    subjects, groups = len(set(target.subjects)), len(set(target.groups))
    if len(set(target.values)) < 2:
        return f"the subjects with features need two different values, and {protocol.folds + 1} in each class"
    if subjects < (fewest := 2 * protocol.folds + 2):
        return f"{subjects} subjects have it and the features, and {protocol.folds} folds need {fewest}"
    if 0 < groups < protocol.folds:
        return (
            f"its {groups} groups cannot fill {protocol.folds} folds. Lower `folds`, or leave out `group_by`"
        )
    return None
