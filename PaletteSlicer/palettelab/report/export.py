"""A page's figures as SVG files, and its tables as CSV and LaTeX."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from html import unescape
from itertools import pairwise
from pathlib import Path

from palettelab.files.atomic import staged_files
from palettelab.files.documents import file_name
from palettelab.files.tables import write_table
from palettelab.report.page import Cell, Page, Picture, Table

REPORT = "report.html"
_ROWS_ON_A_PAGE = 14
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "→": r"$\rightarrow$",
    "−": "$-$",
    "–": "--",
    "…": r"\dots{}",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    # Babel takes the first for an accent, and the second joins ! or ? into another sign.
    '"': r"{\ttfamily\char34}",
    "`": r"\textasciigrave{}",
}
_LATEX |= {chr(code): " " for code in range(32)}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi"
_LATEX |= {
    chr(ord("\N{GREEK SMALL LETTER ALPHA}") + at): f"$\\{name}$" for at, name in enumerate(_GREEK.split())
}


def write_report(page: Page, path: Path) -> None:
    """The page, with `figures/` and `tables/` beside it."""
    stems, seen = {}, Counter[str]()
    for block in (block for section in page.sections for block in section.walk()):
        if isinstance(block, Table | Picture) and block.name:
            name = "_".join(map(file_name, block.name.split("/")[:3]))
            stem = f"{'tables' if isinstance(block, Table) else 'figures'}/{name}".lower()
            seen[stem] += 1
            stems[id(block)] = stem = stem if seen[stem] == 1 else f"{stem}.{seen[stem]}"
            (path.parent / stem).parent.mkdir(exist_ok=True)
            if isinstance(block, Picture):
                (path.parent / f"{stem}.svg").write_bytes(block.image)
            else:
                _write_csv(block, path.parent / f"{stem}.csv")
                (path.parent / f"{stem}.tex").write_text(latex(block), encoding="utf-8")
    page.write(path, stems)


@contextmanager
def staged_report(folder: Path, inputs: Sequence[Path] = (), optional: Sequence[str] = ()) -> Iterator[Path]:
    """As `staged_files`; afterwards the earlier report's figures, tables and `optional` files are gone."""
    earlier, protected = linked_files(folder / REPORT), {path.resolve() for path in inputs}
    with staged_files(folder, inputs) as stage:
        yield stage
    for name in earlier - linked_files(folder / REPORT):
        if ("/" in name or name in optional) and (folder / name).resolve() not in protected:
            (folder / name).unlink(missing_ok=True)


def linked_files(page: Path) -> set[str]:
    """The files that were written with a page, which is their only list."""
    text = page.read_text("utf-8", errors="replace") if page.is_file() else ""
    return set(re.findall(r'<a href="((?:figures/|tables/)?[\w+.-]+\.(?:svg|csv|tex))">', text))


def opening(page: Path) -> dict[str, list[str]]:
    """The answers and cautions that a written page opens with."""
    text = page.read_text("utf-8", errors="replace") if page.is_file() else ""
    tags = {"answers": '(?:h1|p class="answer")', "cautions": 'p class="caution"'}
    return {kind: list(map(unescape, re.findall(f"<{tag}>([^<]*)", text))) for kind, tag in tags.items()}


def latex(table: Table) -> str:
    """A table for `\\input`: shrunk to the line's width, or broken over pages if it is long."""
    columns = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    header, *rows = (
        " & ".join(_latex_cell(cell, side) for cell, side in zip(row, columns, strict=True)) + r" \\"
        for row in (table.header, *table.rows)
    )
    caption, head = rf"\caption{{{_escaped(table.caption)}}}", [r"\toprule", header, r"\midrule"]
    if len(rows) > _ROWS_ON_A_PAGE:
        lines = [r"% Needs \usepackage{booktabs,longtable}", r"{\small\setlength{\tabcolsep}{3pt}"]
        lines += [rf"\begin{{longtable}}{{{columns}}}", caption + r" \\", *head, r"\endfirsthead", *head]
        lines += [r"\endhead", *rows, r"\bottomrule", r"\end{longtable}}"]
    else:
        lines = [r"% Needs \usepackage{booktabs,graphicx}", r"\begin{table}[htbp]", r"\centering", caption]
        lines += [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
        lines += [rf"\begin{{tabular}}{{{columns}}}", *head, *rows, r"\bottomrule", r"\end{tabular}}"]
        lines += [r"\end{table}"]
    return "\n".join(lines) + "\n"


def _latex_cell(cell: Cell, side: str) -> str:
    text = rf"\textbf{{{_escaped(cell.text)}}}" if cell.strong else _escaped(cell.text)
    if not cell.detail:
        return text
    lines = [text, *(rf"\scriptsize {_escaped(line)}" for line in cell.detail.splitlines())]
    return rf"\begin{{tabular}}[t]{{@{{}}{side}@{{}}}}" + r"\\[-2pt]".join(lines) + r"\end{tabular}"


def _escaped(text: str) -> str:
    text = re.sub(r"(?<![\w-])-(?=\d)", "−", unicodedata.normalize("NFC", text))
    return "".join(
        _LATEX.get(one, one + "{}" * (one + after in ("--", "''"))) for one, after in pairwise(f"{text} ")
    )


def _write_csv(table: Table, path: Path) -> None:
    """The text columns, then a column for each number behind the others."""
    records = []
    for row in table.rows:
        record: dict[str, object] = {}
        for place, (title, cell) in enumerate(zip(table.header, row, strict=True)):
            if place < table.text_columns:
                record[title.text] = _plain(cell)
            record |= {f"{key}: {_plain(title)}": value for key, value in cell.values.items()}
        records.append(record)
    fullest_first = sorted(records, key=len, reverse=True)
    write_table(path, list(dict.fromkeys(key for record in fullest_first for key in record)), records)


def _plain(cell: Cell) -> str:
    return f"{cell.text} ({cell.detail})" if cell.detail else cell.text
