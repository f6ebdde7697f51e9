"""What the commands that run many tasks print when they end."""

from collections.abc import Sequence
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING

import typer

from palettelab.cli.compare import print_answer
from palettelab.cli.console import print_json

if TYPE_CHECKING:
    from palettelab.report.page import Page


def print_submitted(ids: Sequence[str], output: Path, json: bool) -> None:
    if json:
        return print_json({"jobs": ids})
    print(f"Submitted Slurm jobs {', '.join(ids)}. Follow them with: palettelab status {quote(str(output))}")


def exit_with_answer(page: "Page", output: Path, json: bool) -> None:
    """The status is 1 if any task failed."""
    from palettelab.runs.tasks import failures

    failed = failures(output)
    if json:
        print_json({"answers": page.answers, "cautions": page.cautions, "failures": failed})
    else:
        print_answer(page, output)
    raise typer.Exit(bool(failed))
