"""Commands that end in a report."""

from pathlib import Path
from typing import Annotated

import typer

from palettelab.cli.compare import print_answer
from palettelab.cli.console import print_json, showing_progress
from palettelab.cli.options import Cohort, Device, Json, Output, Seed, app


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
    print_answer(page, output)


@app.command()
def texture(
    cohort: Cohort,
    output: Output,
    recipe: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME|FILE",
            help="A recipe to measure; repeat it for more. The first is the reference of the tests. "
            "By default: palette and its eight rivals.",
        ),
    ] = None,
    contrast: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A contrast to use; repeat it for more. By default: all."),
    ] = None,
    variants: Annotated[
        int, typer.Option("-n", "--variants", min=1, max=1000, help="Variants per scan, recipe and form.")
    ] = 10,
    seed: Seed = 0,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Measure how much texture recipes keep, with and without blur.

    Example: palettelab texture data/ms --recipe palette --recipe auglab --contrast FLAIR -o texture
    """
    from palettelab.texture.study.engine import run_texture_study

    with showing_progress() as progress:
        page, summary = run_texture_study(
            cohort,
            output,
            recipes=recipe or (),
            contrasts=contrast or (),
            variants=variants,
            seed=seed,
            device=device,
            progress=progress,
        )
    if json:
        return print_json(summary)
    print_answer(page, output)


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
    print_answer(page, output / "study")
