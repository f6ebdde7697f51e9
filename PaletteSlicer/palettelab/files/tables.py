"""Tables as people save them: any usual separator, a title above the header, empty rows, any letter case."""

import csv
import math
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TextIO

from palettelab.files.errors import UserError
from palettelab.files.numbers import Notation
from palettelab.files.text import open_text

LONGEST_LINE, LAST_HEADER_ROW = 1_000_000, 100
NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "null")
_UNSEEN = "\0\u200b\u200e\u200f\u202a\u202c\ufeff"  # come along when text is pasted or exported
# A spreadsheet runs a cell that starts like this, so such text is written behind an apostrophe.
_FORMULA = re.compile(r"'*\s*[=+@-]")


@dataclass(frozen=True)
class Row:
    """One line of a table, by lower-case column name."""

    where: str
    cells: dict[str, str]
    notation: Notation = field(default_factory=Notation, compare=False, repr=False)

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def required(self, column: str) -> str:
        if not self[column]:
            raise UserError(f"{self.where}: the column '{column}' is empty.")
        return self[column]

    def number(self, column: str) -> float:
        """The cell as a number, in the notation of its table; NaN where it is blank."""
        text = self[column]
        if text.casefold() in (*NO_VALUE, "none"):
            return math.nan
        try:
            return self.notation.number(text)
        except ValueError as error:
            raise UserError(f"{self.where}: '{text}' in the column '{column}' {error}.") from None


def spelling(name: str) -> str:
    """What two ways of typing one name share: letter case, spacing and Unicode form aside."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def person(subject: str) -> str:
    """What all spellings of one subject share. BIDS's `sub-` is optional, and `007` is not `7`."""
    return spelling(subject).removeprefix("sub-")


def unpadded(subject: str) -> str:
    """What a spreadsheet leaves of a subject: it drops the zeros that lead a number."""
    return re.sub(r"^0+(?=\d+$)", "", person(subject))


def pair_subjects(typed: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """The known subject that each typed name means, where it can mean only one.

    `7` means `007` only if no subject is `7`, and `007` is not also typed in full.
    """
    typed, known = set(typed), set(known)
    pairs = {name: name for name in typed & known}
    for plain in (person, unpadded):
        sharing = Counter(map(plain, known))
        free = known - set(pairs.values()) if plain is unpadded else known
        only = {plain(name): name for name in free if sharing[plain(name)] == 1}
        pairs |= {name: only[plain(name)] for name in typed - set(pairs) if plain(name) in only}
    return pairs


def column_name(text: str) -> str:
    return re.sub(r"[\s_-]+", "_", spelling(text))


def read_table(path: Path, required: Sequence[str], aliases: Mapping[str, str] | None = None) -> list[Row]:
    """The rows below the first line that names every required column."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise UserError(f"{path}: this is a workbook. Save its sheet as CSV, in UTF-8.")
    missing = list(required)
    with open_text(path) as file:
        for separator in ",;\t|":
            file.seek(0)
            lines = _lines(file, separator, path)
            for _, cells in islice(lines, LAST_HEADER_ROW):
                header = [(aliases or {}).get(name, name) for name in map(column_name, map(_unescape, cells))]
                missing = min(missing, [name for name in required if name not in header], key=len)
                if not missing:
                    return _whole(_rows(lines, header, cells, separator), path)
    raise UserError(f"{path}: no column named {', '.join(missing)}. The header needs {', '.join(required)}.")


def _lines(file: TextIO, separator: str, path: Path) -> Iterator[tuple[str, list[str]]]:
    """Each row's place and cells. A quote that is never closed would swallow the rest, so that is refused."""
    ended = False

    def text() -> Iterator[str]:
        nonlocal ended
        while line := file.readline(LONGEST_LINE + 1):
            if len(line) > LONGEST_LINE:
                raise csv.Error(f"the line is past the limit of {LONGEST_LINE:,} characters")
            yield line
        ended = True

    reader, where = csv.reader(text(), delimiter=separator, skipinitialspace=True), f"{path}, line 1"
    try:
        for cells in reader:
            if ended:
                raise csv.Error("a quotation mark is never closed")
            yield where, cells
            where = f"{path}, line {reader.line_num + 1}"
    except csv.Error as error:
        raise UserError(f"{where}: not a readable table ({error}).") from None


def _rows(
    lines: Iterable[tuple[str, list[str]]], header: list[str], header_cells: list[str], separator: str
) -> list[Row]:
    """A column may be repeated, if its cells are too."""
    rows: list[Row] = []
    notation = Notation((text for row in rows for text in row.cells.values()), separator)
    last = {name: place for place, name in enumerate(header)}
    repeated = [(place, name) for place, name in enumerate(header) if name and last[name] != place]
    for where, cells in lines:
        values = [_unescape(cell.strip().strip(_UNSEEN).strip()) for cell in cells]
        if not any(values) or cells == header_cells:
            continue
        if any(values[len(header) :]):
            raise UserError(f"{where}: more cells than the header has. Quote cells that hold the separator.")
        row = Row(where, dict(zip(header, values, strict=False)), notation)
        for place, name in repeated:
            if place < len(values) and values[place] != row[name]:
                titles = " and ".join(f"'{header_cells[at].strip()}'" for at in (place, last[name]))
                raise UserError(f"{where}: there are two columns for '{name}', {titles}, and they differ.")
        rows.append(row)
    return rows


def _whole(rows: list[Row], path: Path) -> list[Row]:
    """A last row that alone lacks cells, and a line break too, is where a copy broke off."""
    if len(rows) > 2 and len(rows[-1].cells) < min(len(row.cells) for row in rows[:-1]):
        with path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            if file.read() not in b"\r\n":
                raise UserError(
                    f"{rows[-1].where}: ends in the middle of a row. Was the file cut short? "
                    "If not, end it with a line break."
                )
    return rows


def write_table(path: Path, columns: Sequence[str], records: Iterable[Mapping[str, object]]) -> None:
    """With tabs if the name ends in `.tsv`."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",", lineterminator="\n")
        writer.writerow(map(_cell, columns))
        writer.writerows([_cell(record.get(column)) for column in columns] for record in records)


def _cell(value: object) -> object:
    if isinstance(value, str) and _FORMULA.match(value):
        return f"'{value}"
    return "" if value is None or value != value else value


def _unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
