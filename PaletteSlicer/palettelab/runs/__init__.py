"""Run keys and locks. The modules run tasks here or on Slurm."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from palettelab.files import UserError


def run_key(**determinants: object) -> str:
    """A short hash of all that determines a result, so that an equal request finds it done."""
    return hashlib.sha256(json.dumps(determinants, sort_keys=True).encode()).hexdigest()[:12]


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keep other processes out of a results folder. The lock dies with its process."""
    try:
        held = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise UserError(f"{folder}: another process is working in this folder.") from None
    with held:
        yield
