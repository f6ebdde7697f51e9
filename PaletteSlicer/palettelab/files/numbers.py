"""Numbers as spreadsheets show them: `0,85`, `85%`, `1 234,5`, `1,234.5`."""

import re
from collections.abc import Iterable
from functools import cached_property

_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<gap>[.,'\u2019\s])\d{3}((?P=gap)\d{3})*(?!(?P=gap))([.,]\d+)?")
_DECIMAL = re.compile(r"[+-]?(?:\d*|[1-9]\d{0,2}(?:\D\d{3})+)([.,])\d+(?:[eE][+-]?\d+)?")


class Notation:
    """One table's way of writing numbers. Its cells are looked at only for a number like `1,234`."""

    def __init__(self, cells: Iterable[str] = (), separator: str = ";") -> None:
        self._cells, self._separator = cells, separator

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """Those of the cells that leave no doubt."""
        return {
            found[1]
            for text in self._cells
            if (found := _DECIMAL.fullmatch(text))
            and text.count(found[1]) == 1
            and not _EITHER.fullmatch(text)
        }

    def number(self, text: str) -> float:
        """The error's text ends a sentence about the cell."""
        if text.endswith("%"):
            return self.number(text[:-1].strip()) / 100
        text = text.replace("−", "-")
        if either := _EITHER.fullmatch(text):
            mark, marks = either[1], self._decimal_marks
            if not (mark in marks if marks else mark == "." or self._separator == ";"):
                whole, _, rest = text.partition(mark)
                raise ValueError(
                    f"could be {whole}{rest} or {whole} and a fraction. "
                    "Save the table with one decimal mark, and no thousands separators"
                )
        elif grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped["gap"], "")
        try:
            return float(text.replace(",", ".").replace("_", "?"))
        except ValueError:
            raise ValueError("is not a number") from None
