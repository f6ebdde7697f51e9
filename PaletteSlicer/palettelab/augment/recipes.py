"""Recipes: the built-in ones, those in YAML files, and the forms in which they run."""

from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer, field_validator

from palettelab.augment.pipeline import Pipeline
from palettelab.augment.transform import Intensity, Spatial, Transform
from palettelab.augment.transforms import TRANSFORMS
from palettelab.augment.transforms.degrade import Blur, LowResolution, Noise
from palettelab.augment.transforms.geometric import Mirror, Rotate, Scale
from palettelab.augment.transforms.palette import Palette
from palettelab.augment.transforms.tone import Brightness, Contrast, Gamma
from palettelab.data.config import Settings, read_config
from palettelab.data.layouts.listing import typed_path
from palettelab.files import UserError, suggest


def _parse_step(given: Any) -> Any:
    if isinstance(given, Transform):
        return given
    if isinstance(given, str):
        given = {given: None}
    if not isinstance(given, dict) or len(given) != 1:
        raise ValueError("a step is a transform's name, or 'name: {parameter: value}'")
    [(name, parameters)] = given.items()
    if name.lower() not in TRANSFORMS:
        raise ValueError(f"there is no transform '{name}'. {suggest(name, TRANSFORMS)}")
    return TRANSFORMS[name.lower()].model_validate(parameters or {})


def dump_step(step: Transform) -> dict[str, Any]:
    return {step.name: step.model_dump(mode="json")}


Step = Annotated[Transform, BeforeValidator(_parse_step), PlainSerializer(dump_step)]

BASES: dict[str, tuple[Transform, ...]] = {
    "none": (),
    "baseline": (
        Rotate(p=0.2),
        Scale(p=0.2),
        Mirror(),
        Noise(p=0.1),
        Blur(p=0.2, channel_p=0.5),
        Brightness(p=0.15),
        Gamma(p=0.3),
        Gamma(p=0.1, inverted=True),
        Contrast(p=0.15),
        LowResolution(p=0.25, channel_p=0.5),
    ),
}


class Recipe(Settings):
    """A base, and steps that go between the base's spatial and intensity steps."""

    format_version: int = Field(1, ge=1, le=1)
    name: str = ""
    base: Literal["none", "baseline"] = "none"
    steps: tuple[Step, ...] = ()

    @field_validator("base", mode="before")
    @classmethod
    def _any_case(cls, base: Any) -> Any:
        return base.lower() if isinstance(base, str) else base

    @field_validator("steps")
    @classmethod
    def _spatial_first(cls, steps: tuple[Transform, ...]) -> tuple[Transform, ...]:
        if list(steps) != sorted(steps, key=lambda step: isinstance(step, Intensity)):
            raise ValueError("spatial steps must come first, because they are one resampling")
        return steps

    def as_trained(self) -> tuple[Transform, ...]:
        base = BASES[self.base]
        moves = [step for step in base if isinstance(step, Spatial)]
        return (*moves, *self.steps, *(step for step in base if isinstance(step, Intensity)))

    def as_variants(self) -> tuple[Transform, ...]:
        """No voxel moves, synthesis always applies, and the base is left out unless it is all there is."""
        own = [step for step in self.steps if isinstance(step, Intensity)]
        steps = own or [step for step in BASES[self.base] if isinstance(step, Intensity)]
        return tuple(step.model_copy(update={"p": 1.0}) if step.synthesis else step for step in steps)

    def pipeline(self, *, training: bool = False, blur: bool = True) -> Pipeline:
        steps = self.as_trained() if training else self.as_variants()
        if not blur:
            steps = tuple(sharp for step in steps if (sharp := step.without_blur()))
        return Pipeline(self.name, steps)


RECIPES = {
    built_in.name: built_in
    for built_in in (
        Recipe(name="palette", base="baseline", steps=(Palette(p=0.5),)),
        Recipe(name="baseline", base="baseline"),
        Recipe(name="none"),
    )
}


def find_recipe(name: str | PathLike[str], folder: Path = Path()) -> Recipe:
    """A built-in recipe by name, or the one in a YAML file, whose path may be relative to `folder`."""
    text = str(name)
    if built_in := RECIPES.get(text.lower()):
        return built_in
    path = typed_path(folder, text)
    if path.suffix.lower() not in (".yaml", ".yml") and not path.is_file():
        raise UserError(f"There is no recipe '{text}'. {suggest(text, RECIPES)}")
    from_file = read_config(path, Recipe)
    return from_file.model_copy(update={"name": from_file.name or path.stem})


def recipe(name: str | PathLike[str], *, blur: bool = True, training: bool = False) -> Pipeline:
    """A recipe as a function of images and labels: its variant form, or exactly the trainer's draws."""
    return find_recipe(name).pipeline(training=training, blur=blur)
