"""The study file."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationInfo, field_validator, model_validator

from palettelab.augment.recipes import Recipe, find_recipe
from palettelab.data.config import Settings
from palettelab.data.layouts.listing import typed_path
from palettelab.files.tables import spelling
from palettelab.segment.plan import budget_name

Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Arm(Settings):
    recipe: Recipe

    @model_validator(mode="before")
    @classmethod
    def _recipe_alone(cls, given: Any) -> Any:
        return {"recipe": given} if isinstance(given, str) else given

    @field_validator("recipe", mode="before")
    @classmethod
    def _by_name(cls, given: Any, info: ValidationInfo) -> Any:
        return find_recipe(given, _folder(info)) if isinstance(given, str) else given


class Study(Settings):
    """The first arm is the reference that the others are compared with."""

    cohort: Path
    train_contrast: str | None = None
    arms: dict[str, Arm] = Field(min_length=1)
    folds: int = Field(3, ge=2)
    seeds: tuple[Seed, ...] = Field((0,), min_length=1)
    steps: int | None = Field(None, ge=1)
    budget: str | None = None
    title: str | None = None

    @field_validator("cohort", mode="before")
    @classmethod
    def _beside_the_file(cls, given: Any, info: ValidationInfo) -> Any:
        return typed_path(_folder(info), given) if isinstance(given, str) else given

    @field_validator("arms", mode="before")
    @classmethod
    def _name_arms(cls, given: Any) -> Any:
        if not isinstance(given, str | list | dict):
            return given
        arms: list[tuple[str, Any]] = []
        for entry in [given] if isinstance(given, dict) else _items(given):
            if isinstance(entry, dict):
                arms += [(name, arm or name) for name, arm in entry.items()]
            else:
                arms.append((re.sub(r"(?i).*[/\\]|\.ya?ml$", "", str(entry)), entry))
        if len({spelling(name) for name, _ in arms}) < len(arms):
            raise ValueError("two arms have the same name")
        return dict(arms)

    @field_validator("seeds", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return _items(given)

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is given twice")
        return seeds

    @field_validator("steps", mode="before")
    @classmethod
    def _with_exponent(cls, given: Any) -> Any:
        return float(given) if re.fullmatch(r"[\d.]+[eE]\+?\d+", str(given)) else given

    @field_validator("budget")
    @classmethod
    def _known_budget(cls, name: str | None) -> str | None:
        return name and budget_name(name, on_gpu=False)


def _items(given: Any) -> Any:
    """A list, which may have been typed without its brackets."""
    return [item.strip() for item in given.split(",")] if isinstance(given, str) else given


def _folder(info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path())
