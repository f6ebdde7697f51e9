"""Writes that appear whole or not at all, after a kill or a power cut too.

Files are made in a hidden stage, flushed to the disk, and then renamed. A stage is marked as whole before the
first of several renames, so the next write into that folder can finish what a kill cut short.
"""

import os
import secrets
import shutil
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from palettelab.files.documents import file_name
from palettelab.files.errors import PARTIAL, UserError, naming
from palettelab.files.images import image_files
from palettelab.files.records import is_gone

__all__ = ["PARTIAL", "is_vacant", "recover", "resumable", "staged_files", "write_new"]

_WHOLE = f"{PARTIAL}whole"
# What speaks of other files comes after them, and a JSON document marks a result as finished.
_ORDER = {".csv": 1, ".html": 2, ".json": 3}


@contextmanager
def staged_files(folder: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` once the block has succeeded.

    After a failure nothing is left, not even `folder` if it is new. A file among `inputs` is never replaced.
    """
    stage = folder / f"{PARTIAL}{secrets.token_hex(4)}"
    claim = _own_claim(stage)
    with _making(folder), naming(folder):
        recover(folder)
        stage.mkdir()
        try:
            claim.touch()
            yield stage
            names = _contents(stage)
            _require_free([folder / name for name in names], inputs)
            for name in names:
                _flush(stage / name)
            if len(names) > 1:
                for holder in {(stage / name).parent for name in names}:
                    _flush_folder(holder)
                claim.replace(stage / _WHOLE)
                _flush_folder(stage)
            _move(stage, names)
        finally:
            _discard(stage)


@contextmanager
def resumable(folder: Path, name: str) -> Iterator[Path]:
    """Yield a hidden place in `folder` for the finished pieces of long work, to write with `staged_files`.

    It outlasts an interruption or a fault, and goes once the work has succeeded or its input is refused.
    """
    work = folder / f"{PARTIAL}{name}"
    with _making(folder), _making(work):
        try:
            yield work
        except UserError:
            shutil.rmtree(work, ignore_errors=True)
            raise
        shutil.rmtree(work, ignore_errors=True)


def recover(folder: Path) -> None:
    """Finish the killed writes that were whole, and drop the others, if their writer was on this machine."""
    for stage in list(folder.glob(f"{PARTIAL}{'[0-9a-f]' * 8}")):
        if stage.is_symlink():
            continue
        with suppress(FileNotFoundError):  # its writer has just finished
            writers = [claim.name.rpartition("-")[2] for claim in stage.glob(f"{_claim_prefix()}[0-9]*")]
            abandoned = any(is_gone(int(pid)) for pid in writers if pid.isdecimal())
            if whole := (stage / _WHOLE).exists():
                _move(stage, _contents(stage))
            if whole or abandoned:
                _discard(stage)


def write_new(path: Path, text: str) -> None:
    """Write a text file that the user will edit, and so never over one that differs."""
    if path.exists() and not (path.is_file() and path.read_bytes() == text.encode()):
        raise UserError(f"{path}: already exists. Choose another name, or delete it.")
    with staged_files(path.parent) as stage:
        (stage / path.name).write_bytes(text.encode())


def is_vacant(folder: Path) -> bool:
    """Whether a folder is absent or, once recovered, holds only what killed writes left behind."""
    if not folder.is_dir():
        return not folder.exists()
    recover(folder)
    return all(path.name.startswith(PARTIAL) for path in folder.iterdir())


@contextmanager
def _making(folder: Path) -> Iterator[None]:
    """The folders that this makes are removed again if they stay empty."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder}: this is a file, and the output needs a folder.")
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in created:
            _flush_folder(path.parent)
        yield
    finally:
        for path in created:
            with suppress(OSError):
                path.rmdir()


def _claim_prefix() -> str:
    return f"{PARTIAL}by-{file_name(socket.gethostname())}-process-"


def _own_claim(stage: Path) -> Path:
    return stage / f"{_claim_prefix()}{os.getpid()}"


def _contents(stage: Path) -> list[Path]:
    """In the order of moving, which ends with the outermost document."""
    files = [path for path in stage.rglob("*") if path.is_file() and not path.name.startswith(PARTIAL)]
    return sorted((path.relative_to(stage) for path in files), key=lambda name: (_rank(name), name))


def _rank(name: Path) -> tuple[int, int]:
    return _ORDER.get(name.suffix, 0), -len(name.parts)


def _require_free(targets: list[Path], inputs: Iterable[Path]) -> None:
    """Letter case may or may not tell two files apart, so the system has the last word."""
    files = {file.resolve() for path in inputs for file in (path, *image_files(path)) if file.exists()}
    spelled = {str(file).casefold() for file in files}
    for target in filter(Path.exists, targets):
        if target.is_dir():
            raise UserError(f"{target}: this is a folder, where the output needs a file.")
        if str(target.resolve()).casefold() in spelled and any(map(target.samefile, files)):
            raise UserError(f"{target}: the output would replace this input. Choose another place.")


def _move(stage: Path, names: list[Path]) -> None:
    folder = stage.parent
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            (stage / name).replace(folder / name)
        except FileNotFoundError:
            if (stage / name).exists() or not (folder / name).exists():  # or another process has helped
                raise
    for holder in {parent for name in names for parent in name.parents}:
        _flush_folder(folder / holder)


def _discard(stage: Path) -> None:
    """The claim goes last, so that `recover` knows whose remains a kill has left."""
    with suppress(OSError):
        (stage / _WHOLE).replace(_own_claim(stage))
    with suppress(OSError):
        for path in [path for path in stage.iterdir() if not path.name.startswith(PARTIAL)]:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    shutil.rmtree(stage, ignore_errors=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _flush_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network folders cannot
        _flush(folder)
