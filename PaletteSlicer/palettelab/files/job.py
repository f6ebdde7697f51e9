"""A study that was started detached, as from Slicer: where it stands, and how to stop it.

Its process keeps a record as a task does, from before the cohort is read. It is stopped by a file that it
watches, so no process id is ever signalled, and the request may come from any machine that sees the folder.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from palettelab.files.records import QUEUE, Slot, read_queue
from palettelab.files.status import ANY_BATCH, TaskStatus, folder_time, read_record, read_status

STUDY_FILE = "study.yaml"


@dataclass(frozen=True)
class Standing:
    """`state` is one of `Status`'s, or `new` for a folder where nothing has begun."""

    state: str
    summary: str = ""
    share: float = 0.0
    tasks: list[TaskStatus] = field(default_factory=list)
    message: str = ""
    """Why the job failed, or what to do about a study on Slurm."""
    stoppable: bool = False

    @property
    def is_active(self) -> bool:
        return self.state in ("running", "waiting")


def job_slot(folder: Path, batch: str = ANY_BATCH) -> Slot:
    return Slot(folder, batch, "job")


def stop_file(slot: Slot) -> Path:
    """Named by the batch, so that it cannot stop a later job."""
    return slot.file(f".{slot.batch}.stop")


def read_job(folder: Path) -> dict[str, Any]:
    slot = job_slot(folder)
    return read_record(slot, folder_time(slot.file().parent), False) if slot.file().is_file() else {}


def stop_job(folder: Path) -> bool:
    """Ask the folder's job to stop, and return whether there was one."""
    if (job := read_job(folder)).get("state") != "running":
        return False
    stop_file(job_slot(folder, job["batch"])).touch()
    return True


def read_standing(folder: Path) -> Standing:
    job, queue = read_job(folder), read_queue(folder)
    status = read_status(folder) if queue or (folder / "study.json").is_file() else None
    tasks, summary = (status.tasks, status.summary) if status else ([], "")
    share = sum(task.share or task.state == "done" for task in tasks) / max(1, len(tasks))
    if job.get("state") == "running":
        if status and status.state == "running":
            return Standing("running", summary, share, tasks, stoppable=True)
        return Standing("running", job["step"] if job["share"] else "", job["share"], stoppable=True)
    # A command or a cluster may have worked here since.
    if job and not (queue and (folder / QUEUE).stat().st_mtime > job_slot(folder).file().stat().st_mtime):
        if job["state"] == "failed":
            return Standing("failed", summary, share, tasks, job["message"])
        # Windows cannot tell from their records that the workers are gone.
        if job["state"] == "interrupted" and job.get("stopped") and status and status.state == "running":
            return Standing("interrupted", share=share)
    if status:
        advice = status.advice if queue and queue["slurm"] and status.state != "done" else ""
        killed = job.get("message", "") if job.get("state") == status.state == "interrupted" else ""
        return Standing(status.state, summary, share, tasks, advice or killed)
    if (folder / "texture.json").is_file():
        return Standing("done", share=1)
    return Standing("interrupted", message=job.get("message", "")) if job else Standing("new")
