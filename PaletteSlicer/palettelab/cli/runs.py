"""Following a study that runs elsewhere."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from palettelab.cli.console import print_json
from palettelab.cli.options import Json, app

if TYPE_CHECKING:
    from palettelab.files.status import TaskStatus


@app.command()
def status(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A study's results folder.")],
    json: Json = False,
) -> None:
    """Show how far a study is, from any machine that sees its folder.

    Example: palettelab status results
    """
    from dataclasses import asdict

    from palettelab.files.status import read_status

    found = read_status(folder)
    if json:
        return print_json(asdict(found))
    width = max((len(task.title) for task in found.tasks), default=0)
    for task in found.tasks:
        print(f"{task.state:<11}  {task.title:<{width}}  {_details(task)}".rstrip())
    print(found.summary, found.advice, sep="\n")


def _details(task: "TaskStatus") -> str:
    job = f"job {task.job}" if task.job and task.state != "done" else ""
    if task.state != "running":
        return task.message or job
    step = "" if task.step == task.title else task.step
    parts = [f"{step} {task.share or 0:.0%}".strip(), "", f"on {task.host}", job]
    if task.seconds_left is not None:
        hours, minutes = divmod(max(1, round(task.seconds_left / 60)), 60)
        parts[1] = f"{hours} h " * (hours > 0) + f"{minutes} min left"
    return ", ".join(filter(None, parts))
