"""The error that users can fix, and help for wording it."""

from collections.abc import Iterable
from pathlib import Path


class UserError(ValueError):
    """A mistake in the input. The message names the file and the cause, and is shown without a traceback."""


def require_file(path: Path) -> None:
    if not path.is_file():
        raise UserError(f"{path}: {'this is a folder, not a file' if path.is_dir() else 'no such file'}.")


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence with the choice nearest to a mistyped name, or with all of them."""
    from difflib import get_close_matches

    known = {choice.casefold(): choice for choice in choices}
    if nearest := get_close_matches(name.casefold(), known, n=1):
        return f"Did you mean '{known[nearest[0]]}'?"
    return f"Choose from: {', '.join(known.values())}."
