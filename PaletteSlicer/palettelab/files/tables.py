"""Tables as people save them: any usual separator, a title above the header, empty rows, any letter case."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from palettelab.files.documents import read_text
from palettelab.files.errors import UserError

# A spreadsheet runs a cell that starts with one of these, so such text is written behind an apostrophe.
_FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass(frozen=True)
class Row:
    """One line of a table, by lower-case column name."""

    where: str
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def required(self, column: str) -> str:
        if not self[column]:
            raise UserError(f"{self.where}: the column '{column}' is empty.")
        return self[column]

    def number(self, column: str) -> float:
        """The cell as a number, with a decimal point or comma; NaN where it is blank."""
        text = self[column]
        if text.casefold() in ("", "na", "n/a", "#n/a", "null", "none"):
            return float("nan")
        try:
            return float(text.replace(",", ".").replace("−", "-"))
        except ValueError:
            raise UserError(f"{self.where}: '{text}' in the column '{column}' is not a number.") from None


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
    text = read_text(path)
    missing = list(required)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        lines = ((f"{path}, line {reader.line_num}", cells) for cells in reader)
        try:
            for where, cells in lines:
                names = list(map(column_name, cells))
                header = [(aliases or {}).get(name, name) for name in names]
                missing = min(missing, [name for name in required if name not in header], key=len)
                if not missing:
                    if twice := [name for name in header if name and header.count(name) > 1]:
                        raise UserError(f"{where}: there are two columns for '{twice[0]}'.")
                    return _rows(lines, header, cells)
        except csv.Error as error:
            raise UserError(f"{path}, line {reader.line_num}: not a readable table ({error}).") from None
    raise UserError(f"{path}: no column named {', '.join(missing)}. The header needs {', '.join(required)}.")


def _rows(lines: Iterable[tuple[str, list[str]]], header: list[str], header_cells: list[str]) -> list[Row]:
    rows = []
    for where, cells in lines:
        values = [_unescape(cell.strip()) for cell in cells]
        if not any(values) or cells == header_cells:
            continue
        if any(values[len(header) :]):
            raise UserError(f"{where}: more cells than the header has. Quote cells that hold the separator.")
        rows.append(Row(where, dict(zip(header, values, strict=False))))
    return rows


def write_table(path: Path, columns: Sequence[str], records: Iterable[Mapping[str, object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([_cell(record.get(column)) for column in columns] for record in records)


def _cell(value: object) -> object:
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"
    return "" if value is None or value != value else value


def _unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(_FORMULA_STARTS) else text
