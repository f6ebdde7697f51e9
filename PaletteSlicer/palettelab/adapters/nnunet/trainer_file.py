"""The file through which nnU-Net finds a recipe. nnU-Net names a results folder after its class."""

import re
from os import PathLike
from pathlib import Path
from pprint import pformat
from textwrap import indent

from palettelab.augment.recipes import find_recipe
from palettelab.files import UserError
from palettelab.files.atomic import staged_files
from palettelab.files.text import read_text

TEMPLATE = '''"""Written by `palettelab nnunet`. nnU-Net finds it when nnUNet_extTrainer names this folder."""

from palettelab.adapters.nnunet.trainer import RecipeTrainer


class {name}(RecipeTrainer):
    steps = {steps}
    origin = {origin!r}
    recipe = (
{recipe}
    )
'''


def write_trainer(name_or_file: str | PathLike[str], folder: Path, steps: int | None = None) -> Path:
    """Write a trainer that holds the recipe itself, and return its file, whose stem is its name."""
    recipe = find_recipe(name_or_file)
    origin = str(Path(name_or_file).resolve()) if Path(name_or_file).is_file() else None
    # nnU-Net splits a folder's name at double underscores.
    words = re.findall(r"[A-Za-z0-9]+", recipe.name) + ([f"{steps}steps"] if steps else [])
    name = "_".join(["RecipeTrainer", *(words or ["unnamed"])])
    content = pformat(recipe.model_dump(mode="json"), width=100, sort_dicts=False)
    text = TEMPLATE.format(name=name, steps=steps, origin=origin, recipe=indent(content, " " * 8))
    path = folder / f"{name}.py"
    if path.exists() and read_text(path) != text:
        raise UserError(
            f"{path}: a different trainer has this name. Give the recipe another `name`, or delete the file."
        )
    with staged_files(folder) as stage:
        (stage / path.name).write_text(text, encoding="utf-8")
    return path
