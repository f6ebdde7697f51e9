"""Writes the files in a results folder's `status`, on the standard library alone.

`queue.json` lists the current tasks, `tasks/NAME.json` is the record of one, and `runner.json` is
that of a local command. A record counts only if it has the queue's `batch`, which each invocation draws.
"""

import errno
import os
import secrets
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from palettelab.files.documents import read_document, read_json, write_document
from palettelab.files.errors import PARTIAL, UserError, naming

QUEUE = Path("status", "queue.json")
SLURM_FILES = Path("status", "slurm")
SECONDS_PER_BEAT = 5.0


def new_batch() -> str:
    """A name for one invocation, which is also the name of its Slurm jobs."""
    return f"palettelab-{secrets.token_hex(4)}"


def write_queue(folder: Path, content: dict[str, Any]) -> None:
    (folder / "status" / "tasks").mkdir(parents=True, exist_ok=True)
    _replace(folder / QUEUE, content)


def read_queue(folder: Path) -> dict[str, Any] | None:
    """Status files are not flushed to the disk, so one that a power cut damaged counts as absent."""
    try:
        read_json(folder / QUEUE)
    except UserError:
        return None
    return read_document(folder / QUEUE, "status")


def is_gone(pid: int) -> bool:
    """Whether that process of this machine has ended. On Windows the answer is always no."""
    if os.name == "posix":
        try:
            os.kill(pid, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
    return False


@dataclass(frozen=True)
class Slot:
    """Where one task, or without a name the local command, keeps its files."""

    folder: Path
    batch: str
    name: str = ""

    def file(self, ending: str = ".json") -> Path:
        return self.folder / "status" / (f"tasks/{self.name}{ending}" if self.name else f"runner{ending}")

    def write(self, **record: object) -> None:
        writer = {"batch": self.batch, "host": socket.gethostname(), "pid": os.getpid(), "time": time.time()}
        _replace(self.file(), writer | record)


class Heartbeat:
    """Rewrites a record every few seconds, and at the end with `outcome`."""

    def __init__(self, slot: Slot) -> None:
        self.outcome = {"state": "interrupted"}
        self._slot = slot
        self._latest = ("", 0.0)
        self._samples: deque[tuple[float, str, float]] = deque(maxlen=60)
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, daemon=True)

    def report(self, step: str, done: float) -> None:
        self._latest = (step, float(done))

    def __enter__(self) -> Self:
        self._beat()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()
        try:
            self._slot.write(**self.outcome)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            self._slot.file().unlink(missing_ok=True)  # makes room to say that the disk is full
            self._slot.write(**self.outcome)

    def _keep_beating(self) -> None:
        while not self._ended.wait(SECONDS_PER_BEAT):
            with suppress(OSError):  # a network folder may be away for a moment
                self._beat()

    def _beat(self) -> None:
        now, (step, share) = time.monotonic(), self._latest
        left = None
        # A share of 0 is no sample, since a resumed task leaps from there to its checkpoint.
        if share > 0:
            if self._samples and (step != self._samples[-1][1] or share < self._samples[-1][2]):
                self._samples.clear()
            self._samples.append((now, step, share))
            then, _, before = self._samples[0]
            left = round((1 - share) * (now - then) / (share - before)) if share > before else None
        self._slot.write(state="running", step=step, share=share, seconds_left=left)


def _replace(path: Path, content: dict[str, Any]) -> None:
    partial = path.with_name(f"{PARTIAL}{secrets.token_hex(4)}")
    try:
        with naming(path.parent):
            write_document(partial, "status", content)
        for _ in range(20):
            with suppress(PermissionError):  # Windows refuses while someone reads the file
                partial.replace(path)
                return
            time.sleep(0.05)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
