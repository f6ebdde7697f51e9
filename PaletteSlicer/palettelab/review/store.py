"""The JSON documents of a review, and the paths in them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from palettelab.files import UserError
from palettelab.files.atomic import staged_files
from palettelab.files.documents import read_document, write_document


def write_part(path: Path, part: str, content: dict[str, Any]) -> None:
    with staged_files(path.parent) as stage:
        write_document(stage / path.name, "review", {"part": part, **content})


@contextmanager
def read_part(path: Path, part: str) -> Iterator[dict[str, Any]]:
    """Yield the document to a block that takes it apart, and blame the file if that fails."""
    content = read_document(path, "review")
    if content.pop("part", None) != part:
        raise UserError(f"{path}: this is not a review's {part} file.")
    try:
        yield content
    except UserError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UserError(f"{path}: the file is damaged ({error!r}).") from None


def relative(path: Path, folder: Path) -> str:
    """The path from `folder`, where the system allows."""
    path, folder = path.resolve(), folder.resolve()
    return Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()
