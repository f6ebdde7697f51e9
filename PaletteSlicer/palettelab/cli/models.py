"""Commands that check a cohort, train a model and run it."""

from pathlib import Path
from typing import Annotated

import typer

from palettelab.cli.console import print_json, showing_progress
from palettelab.cli.options import Cohort, Device, Json, Output, Recipe, Seed, app


@app.command()
def check(cohort: Cohort, json: Json = False) -> None:
    """List every problem of a cohort, before any training.

    Exits with 2 if there is an error. Example: palettelab check data/glioma
    """
    from palettelab.data.check import check_cohort

    checked = check_cohort(cohort)
    summary = checked.summary()
    if json:
        print_json(summary)
    else:
        print(f"{summary['subjects']} subjects, {summary['scans']} scans")
        print("Contrasts:", ", ".join(f"{name} ({scans})" for name, scans in summary["contrasts"].items()))
        print("Labels:", ", ".join(f"{label} {name}".strip() for label, name in summary["labels"].items()))
        for warning in checked.warnings:
            print("Warning:", warning)
        if not checked.errors:
            print("No errors.")
    checked.require_sound()


@app.command()
def train(
    cohort: Cohort,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="MODEL", help="A new folder for the model.")
    ],
    contrast: Annotated[str | None, typer.Option(help="The one to train on, if there are several.")] = None,
    recipe: Recipe = "auglab+palette",
    budget: Annotated[
        str | None, typer.Option(help="brief, quick (CPU default), full (GPU default), published.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Train for this many steps.")] = None,
    minutes: Annotated[float | None, typer.Option(min=0.001, help="Train for this long.")] = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Train a 3-D U-Net on one contrast of a cohort.

    Example: palettelab train data/glioma --contrast FLAIR --recipe palette -o model
    """
    from palettelab.segment.train import train as train_model

    with showing_progress() as progress:
        card = train_model(
            cohort,
            output,
            contrast=contrast,
            recipe=recipe,
            budget=budget,
            steps=steps,
            minutes=minutes,
            seed=seed,
            device=device,
            progress=progress,
        ).card
    print(
        f"{output}: {card.recipe} on {card.contrast}, {card.steps_done} steps in {card.seconds / 60:.1f} min"
    )


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(help="A model folder.")],
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="The scans.")],
    output: Output,
    device: Device = "auto",
) -> None:
    """Segment scans, each on its own grid.

    Example: palettelab predict model T2w.nii.gz CT.nii.gz -o predictions
    """
    from palettelab.segment.predict import predict as predict_files

    with showing_progress() as progress:
        written = predict_files(model, images, output, device=device, progress=progress)
    print(*written, sep="\n")
