"""Recipes: by name, in YAML files or stored with a result, and the forms in which they run."""

import re
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator, Field, PlainSerializer, ValidationInfo, field_validator

from palettelab.augment.built_in import BASES, BUILT_IN
from palettelab.augment.pipeline import Pipeline
from palettelab.augment.transform import Intensity, Spatial, Transform
from palettelab.augment.transforms import TRANSFORMS
from palettelab.augment.transforms.call import Call
from palettelab.data.config import Settings, read_config, validate
from palettelab.files import UserError, suggest
from palettelab.files.documents import read_document, read_json
from palettelab.files.text import typed_path
from palettelab.files.variant_names import AS_TRAINED

MOST_STEPS = 200


def _spelled(name: str) -> str:
    return re.sub(r"[\s_]+", "-", name.strip().lower())


def _parse_step(given: Any, info: ValidationInfo) -> Any:
    if isinstance(given, Transform):
        return given
    if isinstance(given, str):
        given = {given: None}
    if not isinstance(given, dict) or len(given) != 1:
        raise ValueError(
            "a step is a transform's name, or 'name: {parameter: value}' with its parameters indented"
        )
    [(name, parameters)] = given.items()
    if _spelled(name) not in TRANSFORMS:
        hint = f"Write 'call: {name}' to import it." if "." in name else suggest(name, TRANSFORMS)
        if (entry := BUILT_IN.get(_spelled(name))) and entry.step:
            hint = f"That is a recipe, and `palettelab recipes {_spelled(name)}` shows its step."
        raise ValueError(f"there is no transform '{name}'. {hint}")
    return TRANSFORMS[_spelled(name)].model_validate(parameters or {}, context=info.context)


def _in_order(steps: tuple[Transform, ...]) -> tuple[Transform, ...]:
    return tuple(sorted(steps, key=lambda step: not isinstance(step, Spatial)))


def dump_step(step: Transform) -> dict[str, Any]:
    return {step.name: step.model_dump(mode="json")}


Step = Annotated[Transform, BeforeValidator(_parse_step), PlainSerializer(dump_step)]


class Recipe(Settings):
    """A base, and steps that go between the base's spatial and intensity steps."""

    format_version: int = Field(1, ge=1, le=1)
    name: str = ""
    base: str = "none"
    steps: tuple[Step, ...] = Field((), max_length=MOST_STEPS)

    @field_validator("base")
    @classmethod
    def _known_base(cls, base: str) -> str:
        if _spelled(base) not in BASES:
            raise ValueError(f"there is no base '{base}'. {suggest(base, BASES)}")
        return _spelled(base)

    @field_validator("name", "base", "steps", mode="before")
    @classmethod
    def _may_be_empty(cls, given: Any, info: ValidationInfo) -> Any:
        return given or cls.model_fields[str(info.field_name)].default

    @field_validator("steps")
    @classmethod
    def _spatial_first(cls, steps: tuple[Transform, ...]) -> tuple[Transform, ...]:
        if steps != _in_order(steps):
            raise ValueError("spatial steps must come first, because they are one resampling")
        return steps

    def as_trained(self) -> tuple[Transform, ...]:
        base = BASES[self.base]
        moves = [step for step in base if isinstance(step, Spatial)]
        return (*moves, *self.steps, *base[len(moves) :])

    def as_variants(self) -> tuple[Transform, ...]:
        """No voxel moves, synthesis always applies, and a mild base is left out unless it is all there is."""
        own = [step for step in self.steps if not step.moves_voxels]
        steps = own if own and self.base in ("baseline", "sharp") else self.as_trained()
        return tuple(
            step.model_copy(update={"p": 1.0})
            if isinstance(step, Intensity) and step.synthesis and step.p
            else step
            for step in steps
            if not step.moves_voxels
        )

    def pipeline(self, *, training: bool = False, blur: bool = True) -> Pipeline:
        """Imports the code that `call` steps name."""
        steps = self.as_trained() if training else self.as_variants()
        if not blur:
            steps = tuple(sharp for step in steps if (sharp := step.without_blur()))
        for step in steps:
            if isinstance(step, Call):
                step.resolve()
        return Pipeline(self.name, steps)

    def flattened(self) -> "Recipe":
        """The same training, with the base's steps written out."""
        return Recipe(name=self.name, steps=self.as_trained())

    def to_yaml(self) -> str:
        """Every parameter, and no name, so that a copy goes by its file's."""
        content = self.model_dump(mode="json", exclude={"name"})
        return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


class Replay(Recipe):
    """The steps that stored variants were made with, which are in their final form already."""

    def as_variants(self) -> tuple[Transform, ...]:
        return self.steps

    def as_trained(self) -> tuple[Transform, ...]:
        if not self.name.endswith(AS_TRAINED):
            raise UserError(
                f"The record of '{self.name}' holds only its variant form. To train, name the recipe itself."
            )
        return self.steps


class _Dumper(yaml.SafeDumper):
    """A line for each parameter, ranges included."""

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        flat = not any(isinstance(item, dict) for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=flat)


_Dumper.add_representer(list, _Dumper.represent_list)

RECIPES = {
    name: Recipe(name=name, base=base, steps=(step,) if step else ())
    for name, (_, base, step) in BUILT_IN.items()
}


def find_recipe(name: str | PathLike[str], folder: Path = Path(), *, to_run: bool = True) -> Recipe:
    """A built-in recipe, several joined by `+`, a YAML file, or the one in a model or beside variants.

    Paths may be relative to `folder`. A stored recipe that names code is refused, except to be read.
    """
    text, path = str(name), typed_path(folder, str(name))
    if built_in := RECIPES.get(_spelled(text)):
        return built_in
    if "+" in text and not path.is_file() and any(_spelled(part) in RECIPES for part in text.split("+")):
        return joined([find_recipe(part.strip(), folder, to_run=to_run) for part in text.split("+")])
    if path.name and (path / "model.json").is_file():
        path /= "model.json"
    if path.suffix.lower() == ".json" and "format" in read_json(path):
        return _stored(path, to_run)
    if path.suffix.lower() not in (".yaml", ".yml") and not path.is_file():
        raise UserError(f"There is no recipe '{text}'. {suggest(text, [*RECIPES, 'auglab+palette'])}")
    from_file = read_config(path, Recipe)
    return from_file.model_copy(update={"name": from_file.name or path.stem})


def recipe(name: str | PathLike[str], *, blur: bool = True, training: bool = False) -> Pipeline:
    """A recipe as a function of images and labels: its variant form, or exactly the trainer's draws."""
    return find_recipe(name).pipeline(training=training, blur=blur)


def joined(parts: list[Recipe]) -> Recipe:
    """The steps of all parts, on the base that is among them, or else on the first that one has."""
    name, bases = "+".join(part.name for part in parts), [part.base for part in parts if not part.steps]
    if len(bases) > 1:
        raise UserError(f"The recipe '{name}' has {len(bases)} bases. Keep one.")
    steps = _in_order(tuple(step for part in parts for step in part.steps))
    return Recipe(
        name=name,
        base=[*bases, *(part.base for part in parts if part.base != "none"), "none"][0],
        steps=steps,
    )


def _stored(path: Path, to_run: bool) -> Recipe:
    is_model = read_json(path)["format"] == "palettelab-model"
    document = read_document(path, "model" if is_model else "variants")
    name = f"{document.get('recipe', '')}{document.get('form', '')}"
    content = {"name": name, "steps": document.get("augmentation" if is_model else "steps", "missing")}
    stored = validate(content, Recipe if is_model else Replay, path)
    if to_run and (calls := [step.path for step in stored.steps if isinstance(step, Call)]):
        raise UserError(
            f"{path}: its recipe runs {', '.join(calls)}, and stored recipes import nothing. If you trust "
            "that code, write the recipe out with `palettelab recipes FILE -o recipe.yaml`, and use that."
        )
    for base, steps in BASES.items() if is_model else ():
        moves = sum(isinstance(step, Spatial) for step in steps)
        split = Recipe(
            name=name, base=base, steps=stored.steps[moves : moves + len(stored.steps) - len(steps)]
        )
        if steps and split.as_trained() == stored.steps:
            return split
    return stored
