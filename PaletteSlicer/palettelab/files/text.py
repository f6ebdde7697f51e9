"""Text and JSON files, within limits that are judged before the file is read."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any, TextIO

from palettelab.files.errors import UserError, require_file

MEGABYTE = 10**6
LARGEST_TEXT = 500 * MEGABYTE  # tables, and the documents of a results folder
LARGEST_TYPED_JSON = 10 * MEGABYTE
DEEPEST_NESTING = 32


@contextmanager
def open_text(path: Path, largest: int = LARGEST_TEXT) -> Iterator[TextIO]:
    require_file(path)
    if (size := path.stat().st_size) > largest:
        raise UserError(f"{path}: {size:,} bytes is past the limit of {largest // MEGABYTE} MB.")
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise UserError(f"{path}: this is not UTF-8 text. Save it with the UTF-8 encoding.") from None


def read_text(path: Path, largest: int = LARGEST_TEXT) -> str:
    with open_text(path, largest) as file:
        return file.read()


def typed_path(folder: Path, text: str) -> Path:
    """A path as typed in a file in `folder`, with either kind of slash, or in Explorer's quotes."""
    typed = text.strip().removeprefix('"').removesuffix('"').replace("\\", "/")
    if re.search(r"[\0-\x1f]", typed):
        raise UserError(f"{text!r} is no path. In YAML, put Windows paths in single quotes; in JSON, use /.")
    path = Path(os.path.expanduser(typed))  # noqa: PTH111 (pathlib's fails on a name like ~scan.nii)
    if PureWindowsPath(typed).is_absolute() and not path.is_absolute():
        raise UserError(
            f"{text} is a place on a Windows machine. Give the path on this one, or a relative one."
        )
    return folder / path


def too_deep(where: object) -> UserError:
    return UserError(f"{where}: nested past the limit of {DEEPEST_NESTING} levels.")


def parse_json(path: Path, largest: int = LARGEST_TEXT) -> Any:
    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        content = dict(pairs)
        if len(content) < len(pairs) and (twice := [key for key, value in pairs if content[key] != value]):
            raise UserError(f"{path}: '{twice[0]}' is given twice.")
        return content

    text = read_text(path, largest)
    try:
        content = json.loads(text, object_pairs_hook=distinct)
    except UserError:
        raise
    except json.JSONDecodeError as error:
        hint = " Write paths with forward slashes." * ("escape" in error.msg)
        whole = text.rstrip()
        cut = error.pos >= len(whole) or not whole.endswith(("}", "]"))
        hint += " Was the file cut short?" * cut
        raise UserError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).{hint}") from None
    except RecursionError:
        raise too_deep(path) from None
    except ValueError:
        raise UserError(f"{path}: holds a number with thousands of digits.") from None
    level = [[content]]
    for _ in range(DEEPEST_NESTING + 1):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [value for values in inside for value in values if isinstance(value, list | dict)]  # type: ignore[misc]
    if level:
        raise too_deep(path)
    return content
