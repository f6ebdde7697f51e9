"""Numbers as reports say them."""

from collections.abc import Iterable
from math import isnan
from typing import Any


def interval(row: Any, scale: float = 1, digits: int = 1) -> str:
    if isnan(row.ci_low):
        return "no interval"
    return f"95% CI {scale * row.ci_low:+.{digits}f} to {scale * row.ci_high:+.{digits}f}"


def p_value(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}"


def effect_cells(row: Any, scale: float, digits: int) -> dict[str, str]:
    """A comparison's difference, interval and corrected p, as cells of a table; empty without one."""
    if row is None:
        return dict.fromkeys(("delta", "interval", "p"), "")
    return {
        "delta": f"{scale * row.delta:+.{digits}f}",
        "interval": interval(row, scale, digits).removeprefix("95% CI "),
        "p": p_value(row.p_holm).removeprefix("p ").removeprefix("= "),
    }


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def listed(names: Iterable[str], most: int = 6) -> str:
    """As in 'a, b and c', or 'a, b and 7 more'."""
    names = list(dict.fromkeys(names))
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
