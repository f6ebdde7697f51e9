"""What the Study tab and its batch script say about a study."""

from slicer.i18n import tr as _

from palettelab.files.job import Standing
from palettelab.files.status import TaskStatus
from PaletteSlicerLib.BackendClient import Message


def duration(minutes: float) -> str:
    if minutes < 120:
        return _("{:.0f} min").format(max(1, minutes))
    return _("{:.1f} h").format(minutes / 60)


def describeEstimate(estimate: Message) -> str:
    if not (left := sum(not run["done"] for run in estimate["runs"])):
        return _("Every run is done.")
    text = _(
        "{left} runs, {at_once} at a time: about {time}, {memory_gb:.1f} GB of memory each and "
        "{disk_gb:.2f} GB of disk. The times are from {basis}."
    )
    return text.format(left=left, time=duration(estimate["minutes"]), **estimate)


def describeExport(folder: object, command: str) -> str:
    text = _("Copy {folder} to the cluster, edit its site.yaml, and run this in it:\n{command}")
    return text.format(folder=folder, command=command)


def describeStanding(standing: Standing) -> str:
    state = {
        "new": "",
        "running": _("Running. It carries on if Slicer is closed.") if standing.stoppable else _("Running."),
        "waiting": "",
        "interrupted": _("Stopped before it finished."),
        "failed": _("It did not all succeed."),
        "done": _("Finished."),
    }[standing.state]
    failure = next((describeTask(task) for task in standing.tasks if task.state == "failed"), "")
    return "\n".join(filter(None, [f"{state} {standing.summary}".strip(), standing.message, failure]))


def describeTask(task: TaskStatus) -> str:
    details = task.message
    if task.state == "running":
        details = f"{task.step} {task.share or 0:.0%}".strip()
        if task.seconds_left is not None:
            details += ", " + _("{} left").format(duration(task.seconds_left / 60))
    return f"{task.title}: {task.state}. {details}".strip()
