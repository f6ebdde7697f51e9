"""Ready features: any table with a row for each subject or visit, FreeSurfer's among them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from palettelab.data.layouts.listing import SUBJECT_ALIASES
from palettelab.files import UserError, suggest
from palettelab.files.tables import Row, column_name, pair_subjects, person, read_table
from palettelab.files.text import read_text
from palettelab.probe.config import Ready
from palettelab.probe.features import Features, Visit
from palettelab.probe.freesurfer import read_subjects
from palettelab.probe.guards import refuse_name, refuse_numbering

_SESSION_ALIASES = dict.fromkeys(("session_id", "ses", "visit", "visit_id", "timepoint"), "session")
_SCAN_COLUMNS = ("scan", "scan_id", "image_id", "run")  # tell a subject's rows apart if nothing else does
_FREESURFER_CORNER = r"(?i)\b[lr]h\.[\w.-]+\.[a-z]+(?=[\"\t,;])|\bMeasure:\w+"
_SUMMARY = re.compile(r"(?i)((grand )?totals?|sum|mean|average|median|sd|std|min|max):?")
_NO_PARCEL = re.compile(r"medial_wall|^[lr]h_(unknown|\?\?\?)_")


def read_rows(path: Path, subject: str | None) -> list[tuple[Visit, Row]]:
    """The subject's column is the one named, the first of FreeSurfer's tables, or one with a usual name."""
    corner = None if subject else re.search(_FREESURFER_CORNER, read_text(path)[:500])
    key = column_name(subject or (corner[0] if corner else "subject"))
    try:
        rows = read_table(path, (key,), _SESSION_ALIASES | ({} if subject or corner else SUBJECT_ALIASES))
    except UserError as error:
        hint = " If the subjects' column has another name, give it as `subject`."
        is_the_key = re.search("no column named subject|two columns for 'subject'", str(error))
        raise UserError(f"{error}{hint * bool(is_the_key)}") from None
    rows = [row for row in rows if not _SUMMARY.fullmatch(row[key])]
    if not rows:
        raise UserError(f"{path}: the table has no rows.")
    is_repeated = len({(row[key], row["session"]) for row in rows}) < len(rows)
    scan = next((name for name in _SCAN_COLUMNS if is_repeated and name != key and rows[0][name]), None)
    found, spellings = [], dict[str, str]()
    for row in rows:
        # FreeSurfer repeats what it was given, which may be a path.
        name = Path(row.required(key)).name if corner else row.required(key)
        visit = Visit.typed(name, row["session"])
        if scan:
            visit = Visit.typed(visit.subject, f"{visit.session} {row[scan]}")
        visit = visit._replace(subject=spellings.setdefault(person(visit.subject), visit.subject))
        cells = {column: cell for column, cell in row.cells.items() if column not in (key, "session", "")}
        found.append((visit, replace(row, cells=cells)))
    return found


def read_features(ready: Ready, targets: Collection[str], described: Collection[str]) -> Features:
    """`described` are the columns of the participants table."""
    if ready.freesurfer:
        parts = [read_subjects(ready.freesurfer, ready.atlas, ready.measures)]
    else:
        parts = [_read(path, ready, targets, described) for path in ready.table]
    features = _side_by_side(parts, ready.table)
    where = ready.freesurfer or ready.table[0]
    for pattern in (*ready.columns, *ready.exclude):
        if not any(_matches(column, [pattern]) for column in [*features.columns, *features.dropped]):
            raise UserError(
                f"{where}: no column matches '{pattern}'. {suggest(pattern, features.columns[:40])}"
            )
    features = features.without({name: "no parcel" for name in features.columns if _NO_PARCEL.search(name)})
    features = features.without({name: "" for name in features.columns if not _is_chosen(name, ready)})
    return replace(features, dropped={name: why for name, why in features.dropped.items() if why})


def _matches(column: str, patterns: Sequence[str]) -> bool:
    return any(column == name or fnmatchcase(column, name) for name in map(column_name, patterns))


def _is_chosen(column: str, ready: Ready) -> bool:
    return (not ready.columns or _matches(column, ready.columns)) and not _matches(column, ready.exclude)


def _read(path: Path, ready: Ready, targets: Collection[str], described: Collection[str]) -> Features:
    rows: dict[Visit, Row] = {}
    for visit, row in read_rows(path, ready.subject):
        if rows.setdefault(visit, row).cells != row.cells:
            raise UserError(f"{row.where}: {visit} has another row. Tell visits apart in a column 'session'.")
    names = list(dict.fromkeys(name for row in rows.values() for name in row.cells))
    # A participants table that holds the measures too does not tell them from the rest.
    others = described if 2 * len(set(names) & set(described)) <= len(names) else ()
    asked = set(map(column_name, ready.columns))
    kept, dropped = {}, {}
    for name in names:
        if not _is_chosen(name, ready):
            dropped[name] = ""
        elif reason := refuse_name(name, targets, others, name in asked):
            dropped[name] = reason
        elif (numbers := read_numbers(list(rows.values()), name)) is None:
            dropped[name] = "text"
        else:
            kept[name] = numbers
    values = np.array(list(kept.values())).reshape(len(kept), len(rows)).T
    features = Features(list(rows), list(kept), values, dropped)
    return features.without(refuse_numbering(features))


def read_numbers(rows: Sequence[Row], column: str) -> np.ndarray | None:
    """None for a column that is mostly text. Among numbers, text is a mistake."""
    numbers, errors = np.full(len(rows), np.nan), []
    for at, row in enumerate(rows):
        try:
            numbers[at] = row.number(column)
        except UserError as error:
            if re.fullmatch(r"-?\d+,\d{3}", row[column]):  # a number, though it is unclear which
                raise
            errors.append(error)
    if errors and len(errors) < np.isfinite(numbers).sum():
        raise errors[0]
    return None if errors else np.where(np.abs(numbers) < np.finfo(np.float32).max, numbers, np.nan)


def _side_by_side(parts: Sequence[Features], paths: Sequence[Path]) -> Features:
    """The visits that every table has. A column that they repeat, as they do eTIV, is kept once."""
    if len(parts) == 1:
        return parts[0]
    known, places = {visit.subject for visit in parts[0].visits}, []
    for part in parts:
        same = pair_subjects((visit.subject for visit in part.visits), known)
        places.append({Visit(same.get(who, who), when): at for at, (who, when) in enumerate(part.visits)})
    visits = [visit for visit in places[0] if all(visit in place for place in places)]
    everyone = [visit for place in places for visit in place]
    columns: dict[str, np.ndarray] = {}
    absent, dropped = dict[Visit, str](), dict[str, str]()
    for part, place, path in zip(parts, places, paths, strict=True):
        absent |= {visit: f"not in {path.name}" for visit in everyone if visit not in place}
        dropped |= part.dropped
        for name, values in zip(part.columns, part.values[[place[v] for v in visits]].T, strict=True):
            while not np.array_equal(columns.setdefault(name, values), values, equal_nan=True):
                name = f"{column_name(path.stem)}:{name}"
    values = np.array(list(columns.values())).reshape(len(columns), len(visits)).T
    return Features(visits, list(columns), values, dropped, absent)
