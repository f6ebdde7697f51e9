"""The command that hands a recipe to nnU-Net."""

import sys
from typing import Annotated

import typer

from palettelab.cli.options import Output, Recipe, app


@app.command()
def nnunet(
    recipe: Recipe,
    output: Output,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Train for this many steps, not nnU-Net's 250,000.")
    ] = None,
) -> None:
    """Write an nnU-Net v2 trainer that runs a recipe, and print its name.

    Example: palettelab nnunet --recipe palette -o trainers
    """
    from palettelab.adapters.nnunet.trainer_file import write_trainer

    path = write_trainer(recipe, output, steps)
    print(path.stem)
    print(f"Set nnUNet_extTrainer to {output.resolve()}, and give nnU-Net this name as -tr.", file=sys.stderr)
