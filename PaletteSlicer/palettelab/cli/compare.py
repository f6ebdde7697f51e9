"""The command that reports on scores that exist already."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from palettelab.cli.options import Output, app

if TYPE_CHECKING:
    from palettelab.report.page import Page


@app.command()
def compare(
    scores: Annotated[
        Path, typer.Argument(metavar="SCORES.csv", help="A study's scores, or a table like them.")
    ],
    against: Annotated[str, typer.Option(metavar="ARM", help="The reference arm.")],
    output: Output,
) -> None:
    """Compare the arms in a table of scores.

    Example: palettelab compare results/scores.csv --against baseline -o comparison
    """
    from palettelab.study.compare import compare as compare_scores

    print_answer(compare_scores(scores, against, output), output)


def print_answer(page: "Page", folder: Path) -> None:
    print(*page.answers, *page.cautions, f"Report: {folder / 'report.html'}", sep="\n")
