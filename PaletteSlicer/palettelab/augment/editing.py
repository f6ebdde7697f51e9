"""A recipe as a form to fill in, and the recipe that the filled form means."""

import inspect
from pathlib import Path
from typing import Any

from palettelab.augment.recipes import Recipe
from palettelab.augment.transform import Transform
from palettelab.data.config import validate
from palettelab.files import UserError

# Changed parameters, by the `key` that `describe` gives their step.
Edits = dict[str, dict[str, Any]]
# Edits travel in scenes, and must not decide what code runs.
_FIXED = ("path", "arguments")


def _opened(recipe: Recipe) -> tuple[Recipe, dict[str, Transform]]:
    """A recipe's own steps can be edited. A base alone has none, and is written out."""
    recipe = recipe if recipe.steps else recipe.flattened()
    return recipe, {f"{number}. {step.name}": step for number, step in enumerate(recipe.steps, 1)}


def describe(recipe: Recipe) -> list[dict[str, Any]]:
    """Each step's values, with the JSON Schema of each parameter. Nothing that a step names is imported."""
    return [
        {
            "key": key,
            "about": (inspect.getdoc(type(step)) or "").split("\n\n")[0].replace("\n", " "),
            "values": step.model_dump(mode="json"),
            "properties": {
                name: schema
                for name, schema in step.model_json_schema()["properties"].items()
                if name not in _FIXED
            },
        }
        for key, step in _opened(recipe)[1].items()
    ]


def edited(recipe: Recipe, edits: Edits) -> Recipe:
    if not edits:
        return recipe
    recipe, steps = _opened(recipe)
    for key, changes in edits.items():
        if key not in steps or changes.keys() & _FIXED:
            raise UserError(f"The changes to '{key}' do not fit the recipe '{recipe.name}'. Reset them.")
        step = steps[key]
        checked = validate(step.model_dump() | changes, type(step), Path(step.name))
        # A copy, because a `call` step remembers the folder that its code lies in.
        steps[key] = step.model_copy(update=dict(checked))
    return recipe.model_copy(update={"steps": tuple(steps.values())})
