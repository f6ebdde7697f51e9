"""The command that reports on scores that exist already."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from palettelab.cli.early import small_enough
from palettelab.cli.options import Output, app

if TYPE_CHECKING:
    from palettelab.report.page import Page


@app.command()
def compare(
    scores: Annotated[
        list[Path],
        typer.Argument(
            metavar="SCORES.csv...",
            help="Tables of scores, or the folders of studies.",
            callback=small_enough,
        ),
    ],
    against: Annotated[str, typer.Option(metavar="ARM", help="The reference arm.")],
    output: Output,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A participants column to split by; repeat it for more."),
    ] = None,
    participants: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The table with those columns. By default: the study's."),
    ] = None,
    ladder: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B,C", help="Arms to test each against the one before; repeat it for more."),
    ] = None,
) -> None:
    """Compare the arms of studies and other tables of scores.

    Example: palettelab compare results nnunet.csv --against baseline --by site -o comparison
    """
    from palettelab.study.compare import compare as compare_scores

    ladders = [[rung.strip() for rung in rungs.split(",") if rung.strip()] for rungs in ladder or ()]
    page = compare_scores(scores, against, output, by=by or (), participants=participants, ladders=ladders)
    print_answer(page, output)


def print_answer(page: "Page", folder: Path) -> None:
    print(*page.answers, *page.cautions, f"Report: {folder / 'report.html'}", sep="\n")
