"""Commands that check a cohort and train a model on it."""

from pathlib import Path
from typing import Annotated

import typer

from palettelab.cli.console import print_json, showing_progress
from palettelab.cli.options import Cohort, Device, Json, Recipe, Seed, app
from palettelab.files.default_recipes import TRAINING_RECIPE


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
    contrast: Annotated[
        str | None, typer.Option(help="The one to train on, if there are several; or channels, as FLAIR+T1w.")
    ] = None,
    recipe: Recipe = TRAINING_RECIPE,
    budget: Annotated[
        str | None, typer.Option(help="brief, quick (CPU default), full (GPU default), published.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Train for this many steps.")] = None,
    minutes: Annotated[float | None, typer.Option(min=0.001, help="Train for this long.")] = None,
    init: Annotated[Path | None, typer.Option(metavar="MODEL", help="Fine-tune this model.")] = None,
    network: Annotated[str | None, typer.Option(help="unet (default), resenc, classic or enet.")] = None,
    planes: Annotated[
        str | None, typer.Option(help="Train a 2-D network on these: axial, coronal, sagittal.")
    ] = None,
    normalisation: Annotated[str | None, typer.Option(help="foreground (default), min-max or ct.")] = None,
    loss: Annotated[str | None, typer.Option(help="dice+ce (default), dice or ce.")] = None,
    region: Annotated[
        list[str] | None, typer.Option(metavar="NAME=1,2", help="Learn nested regions; repeat it for each.")
    ] = None,
    ignore: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The label of voxels that nobody labelled.")
    ] = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Train a model on one contrast of a cohort, or fine-tune one.

    Run it again to resume. Example: palettelab train data/glioma --contrast FLAIR --recipe palette -o model
    """
    from palettelab.data.config import validate
    from palettelab.metrics import parse_regions
    from palettelab.segment.design import Design
    from palettelab.segment.train import train as train_model

    options = {"budget": budget, "steps": steps, "network": network, "planes": planes, "loss": loss}
    given = {name: value for name, value in {**options, "normalisation": normalisation}.items() if value}
    with showing_progress() as progress:
        card = train_model(
            cohort,
            output,
            contrast=contrast,
            recipe=recipe,
            design=validate(given, Design, Path("The options")),
            minutes=minutes,
            regions=parse_regions(region or []),
            ignore=ignore,
            initial=init,
            seed=seed,
            device=device,
            progress=progress,
        ).card
    print(
        f"{output}: {card.recipe} on {card.contrast}, {card.steps_done} steps in {card.seconds / 60:.1f} min"
    )
