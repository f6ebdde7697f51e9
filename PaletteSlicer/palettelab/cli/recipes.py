"""The command that lists and prints recipes."""

from pathlib import Path
from typing import Annotated

import typer

from palettelab.cli.console import print_json
from palettelab.cli.options import Json, app
from palettelab.files import UserError
from palettelab.files.atomic import write_new
from palettelab.files.default_recipes import TRAINING_RECIPE


@app.command()
def recipes(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME|FILE]", help="A recipe, a model folder, or the JSON beside a variant."),
    ] = None,
    flat: Annotated[bool, typer.Option("--flat", help="Write out the base's steps too.")] = False,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="A new YAML file to write.")
    ] = None,
    json: Json = False,
) -> None:
    """List the recipes, or print one as YAML with all its parameters.

    Example: palettelab recipes auglab+palette -o mine.yaml
    """
    from palettelab.augment.built_in import BUILT_IN
    from palettelab.augment.recipes import find_recipe

    if name is None:
        if output or flat:
            raise UserError("Name the recipe to write, as in `palettelab recipes palette -o mine.yaml`.")
        if json:
            return print_json(
                [{"name": key, "base": base, "about": about} for key, (about, base, _) in BUILT_IN.items()]
            )
        print(*(f"{key:<15}{entry.about}" for key, entry in BUILT_IN.items()), sep="\n")
        return print(
            "\nJoin names with +, as in auglab+palette or ct-rotate+ct-shift. "
            f"The default of train is {TRAINING_RECIPE}."
        )
    recipe = find_recipe(name, to_run=False)
    recipe = recipe.flattened() if flat else recipe
    if output:
        write_new(output, recipe.to_yaml())
    if json:
        return print_json(recipe.model_dump(mode="json"))
    print(output or recipe.to_yaml().rstrip())
