"""The command that adapts a model to unlabelled scans."""

from pathlib import Path
from typing import Annotated

import typer

from palettelab.cli.console import showing_progress
from palettelab.cli.early import small_images
from palettelab.cli.options import Device, Seed, app


@app.command()
def adapt(
    model: Annotated[Path, typer.Argument(help="The folder of the model to start from.")],
    cohort: Annotated[
        Path,
        typer.Argument(help="A cohort, or a folder of scans. They need no labels.", callback=small_images),
    ],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="MODEL", help="A new folder for the adapted model.")
    ],
    contrast: Annotated[str | None, typer.Option(help="The one to adapt to, if there are several.")] = None,
    method: Annotated[
        str, typer.Option(help="tone-vote, mp-uda, fixed-prototypes or entropy.")
    ] = "tone-vote",
    steps: Annotated[int | None, typer.Option(min=1, help="By default, 6% of the model's own.")] = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Adapt a model to your own scans, without labels and without its training data.

    Run it again to resume. Example: palettelab adapt model data/our-site --contrast CT -o model-ct
    """
    from palettelab.adapt import adapt as adapt_model

    with showing_progress() as progress:
        record = adapt_model(
            model,
            cohort,
            output,
            contrast=contrast,
            method=method,
            steps=steps,
            seed=seed,
            device=device,
            progress=progress,
        ).card.adaptation
    assert record is not None
    print(f"{output}: {record.method}, {record.seconds / 60:.1f} min. {record.verdict}")
