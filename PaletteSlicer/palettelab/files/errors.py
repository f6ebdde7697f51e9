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


def explain(error: BaseException) -> str | None:
    """The message for a failure that the user can mend; None for one that is a fault of the program."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return "Out of memory. Close other programs, or use a smaller scan or budget."
    return None
