"""Commands that end in a report."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from palettelab.cli.console import showing_progress
from palettelab.cli.options import Device, Output, app

if TYPE_CHECKING:
    from palettelab.report.page import Page


@app.command()
def study(
    study_file: Annotated[
        Path, typer.Argument(metavar="STUDY.yaml", help="The cohort, arms, folds and seeds.")
    ],
    output: Output,
    device: Device = "auto",
) -> None:
    """Cross-validate recipes, and test them on unseen contrasts.

    Run it again to resume. Example: palettelab study study.yaml -o results
    """
    from palettelab.study.engine import run_study

    with showing_progress() as progress:
        page = run_study(study_file, output, device=device, progress=progress)
    _print_answer(page, output)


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

    _print_answer(compare_scores(scores, against, output), output)


@app.command()
def demo(
    output: Output = Path("demo-output"),
    subjects: Annotated[int, typer.Option(min=2, max=99, help="How many to simulate.")] = 10,
    steps: Annotated[int, typer.Option(min=1, help="Training steps for each of the four models.")] = 500,
    device: Device = "auto",
) -> None:
    """Preview, train and compare on a simulated cohort.

    Example: palettelab demo -o demo-output
    """
    from palettelab.demo import run_demo

    with showing_progress() as progress:
        page = run_demo(output, subjects=subjects, steps=steps, device=device, progress=progress)
    print("Variants of a simulated scan:", *(output / "variants").glob("*.png"))
    _print_answer(page, output / "study")


def _print_answer(page: "Page", folder: Path) -> None:
    print(*page.answers, *page.cautions, f"Report: {folder / 'report.html'}", sep="\n")
