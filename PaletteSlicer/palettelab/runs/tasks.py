"""What the executors run, and one attempt at it."""

import logging
import pickle
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from palettelab.files.errors import explain
from palettelab.files.progress import Progress
from palettelab.files.records import Heartbeat, Slot, write_queue
from palettelab.files.status import read_status

Work = Callable[[str, Progress], None]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    name: str
    """Unique, stable between invocations, and safe as a file name."""
    title: str
    work: Work
    """Picklable, and called with a device's name. It may be killed at any moment, and called again."""
    done: bool = False
    """Already finished: listed in the status, and not run."""
    light: bool = False
    """Needs no GPU."""


Stages = Sequence[Sequence[Task]]
"""A stage starts when all of the one before has ended, well or not."""


class Packed:
    """Work that is unpickled only when called, so that a missing library is the task's own failure."""

    def __init__(self, work: Work) -> None:
        self._pickled = pickle.dumps(work)

    def __call__(self, device: str, progress: Progress) -> None:
        pickle.loads(self._pickled)(device, progress)


def announce(folder: Path, stages: Stages, batch: str, jobs: dict[str, str] | None = None) -> None:
    """Make these the folder's current tasks. On Slurm, `jobs` has the job id for each task's name."""
    tasks = [
        {"name": t.name, "title": t.title, "stage": at, "done": t.done, "job": (jobs or {}).get(t.name)}
        for at, stage in enumerate(stages)
        for t in stage
    ]
    write_queue(folder, {"batch": batch, "slurm": jobs is not None, "tasks": tasks})


def failures(folder: Path) -> dict[str, str]:
    """The title and the reason for each of the current tasks that failed or was lost."""
    tasks = read_status(folder).tasks
    return {task.title: task.message for task in tasks if task.state in ("failed", "interrupted")}


def attempt(slot: Slot, work: Work, device: str, progress: Progress) -> str | None:
    """Do a task under its lock, keeping its record up to date. Returns why it failed, if it did."""
    lock = FileLock(slot.file(".lock"))
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        log.warning("Another process is working on %s. Waiting for it to end.", slot.name)
        held = lock.acquire()
    with held, Heartbeat(slot) as heartbeat:

        def report(step: str, done: float) -> None:
            heartbeat.report(step, done)
            progress(step, done)

        slot.file(".log").unlink(missing_ok=True)
        try:
            work(device, report)
        except Exception as error:
            message = explain(error) or _describe_fault(slot, error)
            heartbeat.outcome = {"state": "failed", "message": message}
            return message
        heartbeat.outcome = {"state": "done"}
        return None


def _describe_fault(slot: Slot, error: Exception) -> str:
    path = slot.file(".log")
    path.write_text("".join(traceback.format_exception(error)), encoding="utf-8", errors="replace")
    # Torch follows its first line with general advice, so that is the one to show.
    line = f"{type(error).__name__}: {error}".splitlines()[0].rstrip(": .")
    return f"{line}. The traceback is in {path.relative_to(slot.folder).as_posix()}."
