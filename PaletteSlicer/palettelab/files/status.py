"""Where a study stands, read from its folder with the standard library alone."""

import os
import socket
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from palettelab.files import UserError
from palettelab.files.documents import read_document, read_json
from palettelab.files.records import QUEUE, SLURM_FILES, Slot, is_gone, read_queue

STATES = ("done", "running", "waiting", "failed", "interrupted")
ANY_BATCH = ""
STALE_SECONDS = 180
"""Far above the heartbeat's period, since a network folder may show a file a minute late."""
KILLED = "Its process was killed, perhaps for lack of memory."
_AGAIN = "run the same command again"


@dataclass(frozen=True)
class TaskStatus:
    name: str
    title: str
    state: str
    step: str = ""
    share: float | None = None
    seconds_left: float | None = None
    host: str | None = None
    job: str | None = None
    message: str = ""


@dataclass(frozen=True)
class Status:
    state: str
    """`done`, `running`, `waiting` for Slurm, `failed` when all has ended but not well, or `interrupted`."""
    summary: str
    advice: str
    tasks: list[TaskStatus]


def read_status(folder: Path) -> Status:
    try:
        queue = read_queue(folder)
        return _current(folder, queue) if queue else _without_records(folder)
    except (KeyError, TypeError):
        raise UserError(f"{folder}: its status files are damaged. To rewrite them, {_AGAIN}.") from None


def _current(folder: Path, queue: dict[str, Any]) -> Status:
    batch, on_slurm, entries = queue["batch"], queue["slurm"], queue["tasks"]
    clock = folder_time(folder / QUEUE.parent)
    records = [read_record(Slot(folder, batch, entry["name"]), clock, on_slurm) for entry in entries]
    begun = max((entry["stage"] for entry, record in zip(entries, records, strict=True) if record), default=0)
    tasks = [_task(folder, entry, record, begun) for entry, record in zip(entries, records, strict=True)]
    states = {task.state for task in tasks}
    is_open = any(
        task.state in ("waiting", "interrupted") and entry["stage"] >= begun
        for task, entry in zip(tasks, entries, strict=True)
    )
    if states <= {"done"}:
        return _status("done", _finished(folder), tasks)
    if "running" in states or read_record(Slot(folder, batch), clock, False).get("state") == "running":
        stop = f" To stop it: scancel --name {batch}" * on_slurm
        return _status("running", f"Nothing to do but wait.{stop}", tasks)
    if not is_open:
        return _status("failed", f"Mend the cause, then {_AGAIN}. It repeats only what is unfinished.", tasks)
    if on_slurm:
        advice = f"Waiting for Slurm. If `squeue --name {batch}` lists no job, {_AGAIN}."
        return _status("waiting", advice, tasks)
    return _status("interrupted", f"Nothing is running. To carry on, {_AGAIN}.", tasks)


def _task(folder: Path, entry: dict[str, Any], record: dict[str, Any], begun: int) -> TaskStatus:
    state, message = "done" if entry["done"] else record.get("state", "waiting"), record.get("message", "")
    job = entry["job"]
    if state not in ("done", "failed"):
        log = f" See {SLURM_FILES.as_posix()}/{job}_0_log.out." if job else ""
        if job and (folder / SLURM_FILES / f"{job}.failed").exists():
            causes = "It may have run out of memory." if record else "Check the site's `setup` and `python`."
            state, message = "failed", f"Its Slurm job ended early. {causes}{log}"
        elif state == "interrupted" or entry["stage"] < begun:
            stopped = f"It was stopped before it finished.{log}" if record else "It never started."
            state, message = "interrupted", message or stopped
    progress = {key: record[key] for key in ("step", "share", "seconds_left") if state == "running"}
    return TaskStatus(
        entry["name"], entry["title"], state, host=record.get("host"), job=job, message=message, **progress
    )


def read_record(slot: Slot, folder_clock: float, on_slurm: bool) -> dict[str, Any]:
    """Empty unless it is of this batch. One that says `running` while its writer is gone is corrected."""
    try:
        record, modified = read_document(slot.file(), "status"), slot.file().stat().st_mtime
    except (UserError, OSError):  # not there yet, or left empty by a power cut
        return {}
    if slot.batch not in (record["batch"], ANY_BATCH):
        return {}
    if record["state"] == "running":
        # The writer's clock may differ from ours, so the file server's has a say as well.
        age = min(abs(time.time() - record["time"]), abs(folder_clock - modified))
        if not on_slurm and record["host"] == socket.gethostname() and is_gone(record["pid"]):
            record |= {"state": "interrupted", "message": KILLED}
        elif age > STALE_SECONDS:
            record["state"] = "interrupted"
    return record


def folder_time(folder: Path) -> float:
    """The time by the clock that stamps this folder's files, or ours if it is read-only."""
    if os.name == "posix":
        with suppress(OSError), tempfile.TemporaryFile(dir=folder) as probe:
            return os.fstat(probe.fileno()).st_mtime
    return time.time()


def _without_records(folder: Path) -> Status:
    """A study from before there were status files, which wrote its scores once every run was done."""
    if not (folder / "study.json").is_file():
        cause = "this is not the results folder of a study" if folder.exists() else "no such folder"
        raise UserError(f"{folder}: {cause}.")
    finished = (folder / "scores.csv").is_file()
    tasks = [
        TaskStatus(
            Path(run["folder"]).name,
            f"{run['arm']}, seed {run['seed']}, fold {run['fold']}",
            "done" if finished or (folder / run["folder"] / "run.json").is_file() else "waiting",
        )
        for run in read_json(folder / "study.json")["runs"]
    ]
    if finished:
        return _status("done", _finished(folder), tasks)
    return _status("interrupted", f"There are no scores yet. Unless it is still at work, {_AGAIN}.", tasks)


def _finished(folder: Path) -> str:
    return f"Report: {folder / 'report.html'}" if (folder / "report.html").is_file() else "Nothing is left."


def _status(state: str, advice: str, tasks: list[TaskStatus]) -> Status:
    counts = Counter(task.state for task in tasks)
    rest = "".join(f", {counts[name]} {name}" for name in STATES[1:] if counts[name])
    return Status(state, f"{counts['done']} of {len(tasks)} done{rest}.", advice, tasks)
