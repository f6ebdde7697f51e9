"""Writes that appear whole or not at all."""

import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from palettelab.files.errors import UserError

PARTIAL = ".partial-"


@contextmanager
def staged_files(folder: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` once the block has succeeded.

    After a failure nothing is left, not even `folder` if it is new. A file among `inputs` is never replaced.
    """
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder}: this is a file, and the output needs a folder.")
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    stage = folder / f"{PARTIAL}{secrets.token_hex(4)}"
    folder.mkdir(parents=True, exist_ok=True)
    stage.mkdir()
    try:
        yield stage
        moves = {path: folder / path.relative_to(stage) for path in stage.rglob("*") if path.is_file()}
        protected = {path.resolve() for path in inputs}
        for target in moves.values():
            if target.resolve() in protected:
                raise UserError(f"{target}: the output would replace this input. Choose another place.")
        # JSON documents go last, the outermost after all, because they mark a result as finished.
        for path in sorted(moves, key=lambda path: (path.suffix == ".json", -len(path.parts))):
            moves[path].parent.mkdir(parents=True, exist_ok=True)
            path.replace(moves[path])
    finally:
        shutil.rmtree(stage)
        for path in created:
            with suppress(OSError):
                path.rmdir()


def write_new(path: Path, text: str) -> None:
    """Write a text file that the user will edit, and so never over one that differs."""
    if path.exists() and not (path.is_file() and path.read_bytes() == text.encode()):
        raise UserError(f"{path}: already exists. Choose another name, or delete it.")
    with staged_files(path.parent) as stage:
        (stage / path.name).write_bytes(text.encode())


def is_vacant(folder: Path) -> bool:
    """Whether a folder is absent or holds only what a killed write left behind."""
    if not folder.is_dir():
        return not folder.exists()
    return all(path.name.startswith(PARTIAL) for path in folder.iterdir())
