"""The study file."""

import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator, model_validator

from palettelab.adapt.methods import Method
from palettelab.augment.recipes import Recipe, find_recipe
from palettelab.data.config import File, Names, Seeds, Settings, Share, folder_of, items, one_of
from palettelab.data.targets import Regions
from palettelab.files import UserError, suggest
from palettelab.files.tables import spelling
from palettelab.metrics import parse_regions
from palettelab.metrics.labelmaps import LARGEST_LABEL
from palettelab.segment.design import Checkpoint, Design

SELECTED = "selected"
MOST_RUNS = 20_000


def _by_name(given: Any, info: ValidationInfo) -> Any:
    if not isinstance(given, str):
        return given
    return SELECTED if spelling(given) == SELECTED else find_recipe(given, folder_of(info))


Label = Annotated[int, Field(ge=0, le=LARGEST_LABEL)]
Adapt = Literal[Method, "histogram", "supervised"]
ByColumn = dict[str, Annotated[Names, Field(min_length=1)]]


class Choices(Design):
    """What a study sets for all of its arms, and an arm for itself."""

    recipe: Recipe | None = None
    seeds: Seeds = ()
    checkpoint: Annotated[Checkpoint, one_of(Checkpoint)] | None = None

    @field_validator("recipe", mode="wrap")
    @classmethod
    def _named_or_written_out(cls, given: Any, as_recipe: Any, info: ValidationInfo) -> Any:
        found = _by_name(given, info)
        return Recipe(name=SELECTED) if found == SELECTED else as_recipe(found)


class Arm(Choices):
    against: str | None = None
    train_on: ByColumn = {}
    regions: Names = ()
    outer_mask: str | None = None
    adapt: Annotated[Adapt, one_of(Adapt)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _recipe_alone(cls, given: Any) -> Any:
        return {"recipe": given} if isinstance(given, str) else given

    @property
    def is_joint(self) -> bool:
        return self.recipe == Recipe(name=SELECTED)


class TestSet(Settings):
    """Another cohort, or subjects that are kept out of the folds. `labels` maps its values to the study's."""

    name: str | None = None
    cohort: File | None = None
    subjects: Names = ()
    where: ByColumn = {}
    share: Share = 0
    labels: dict[Label, Label] = {}

    @model_validator(mode="before")
    @classmethod
    def _cohort_alone(cls, given: Any) -> Any:
        return {"cohort": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _names_someone(self) -> "TestSet":
        if not (self.cohort or self.subjects or self.where or self.share):
            raise ValueError("a test set needs a cohort, subjects, where or a share")
        return self


class LesionSettings(Settings):
    dilation: int = Field(3, ge=0, le=50)
    smallest_ml: float = Field(0.05, ge=0)


class Study(Choices):
    """The first arm is the reference that the others are compared with."""

    cohort: File
    arms: dict[str, Arm] = Field(min_length=1)
    train_contrast: Names = ()
    test_contrasts: Names = ()
    folds: int = Field(3, ge=2)
    splits: File | None = None
    validation: Share = 0
    adapt_to: str | None = None
    adaptation: Share = 0.5
    title: str | None = None
    test: tuple[TestSet, ...] = ()
    ladders: dict[str, Annotated[Names, Field(min_length=2)]] = {}
    screen: Names = ()
    regions: Regions = {}
    ignore: Annotated[Label, Field(ge=1)] | None = None
    participants: File | None = None
    split_by: Names = ()
    hd95: Annotated[str, one_of(Literal["max-directed", "pooled"])] = "max-directed"
    tolerance: float = Field(2.0, ge=0)
    lesions: LesionSettings | None = None
    auroc: bool = False

    @field_validator("arms", mode="before")
    @classmethod
    def _name_arms(cls, given: Any, info: ValidationInfo) -> Any:
        """An arm that names no recipe has the study's, or else the one that it is named after."""
        if not isinstance(given, str | list | dict):
            return given
        arms: list[tuple[str, Any]] = []
        for entry in [given] if isinstance(given, dict) else items(given):
            if not isinstance(entry, dict):
                arms.append((re.sub(r"(?i).*[/\\]|\.ya?ml$", "", str(entry)), entry))
                continue
            for name, arm in entry.items():
                if isinstance(arm := arm or {}, dict) and "recipe" not in map(spelling, arm):
                    arm = {**arm, "recipe": info.data.get("recipe") or name}
                arms.append((name, arm))
        if len({spelling(name) for name, _ in arms}) < len(arms):
            raise ValueError("two arms have the same name")
        return dict(arms)

    @field_validator("test", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | dict) else given or []

    @field_validator("splits", mode="before")
    @classmethod
    def _file_or_none(cls, given: Any) -> Any:
        return None if spelling(str(given)) in ("none", "no", "false") else given

    @field_validator("ladders", mode="before")
    @classmethod
    def _one_ladder(cls, given: Any) -> Any:
        return {"ladder": given} if isinstance(given, str | list) else given or {}

    @field_validator("regions", mode="before")
    @classmethod
    def _unions(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given or {}
        return parse_regions(
            [f"{name}={','.join(map(str, items(labels)))}" for name, labels in given.items()]
        )

    @field_validator("lesions", mode="before")
    @classmethod
    def _yes_or_settings(cls, given: Any) -> Any:
        answers = dict.fromkeys(("true", "yes", "on"), LesionSettings()) | dict.fromkeys(
            ("false", "no", "off")
        )
        return answers.get(given.lower(), given) if isinstance(given, str) else given

    @model_validator(mode="after")
    def _consistent(self) -> "Study":
        self.pairs()
        if self.recipe and all(arm.recipe != self.recipe for arm in self.arms.values()):
            raise ValueError(
                "recipe: no arm uses it, since each names its own. Join them as 'auglab+palette' does"
            )
        for name, arm in self.arms.items():
            if self.checkpoint_of(name) != "last" and not self.validation:
                raise ValueError(
                    f"{name}: choosing a checkpoint needs subjects, as 'validation: 0.2' sets aside"
                )
            if arm.is_joint and not self.screen:
                raise ValueError(f"{name}: the recipe '{SELECTED}' needs the candidate arms under 'screen'")
            if arm.adapt and not self.adapt_to:
                raise ValueError(f"{name}: adapting needs a target contrast, as 'adapt_to: CT' names")
            if arm.adapt and arm.is_joint:
                raise ValueError(f"{name}: an arm that adapts needs a recipe of its own")
            if arm.outer_mask:
                outer = self.arm_name(arm.outer_mask)
                if self.arms[outer].outer_mask or not set(self.seeds_of(name)) <= set(self.seeds_of(outer)):
                    raise ValueError(
                        f"{name}: its outer mask must be an arm with its seeds and no mask itself"
                    )
        controls = {self.control_of(name) for name in self.candidates}
        for name in self.candidates:
            control = self.control_of(name)
            if len(controls) > 1 or name == control or any(self.arms[a].is_joint for a in (name, control)):
                raise ValueError(
                    "screen: the candidates need recipes of their own, and one other arm as control"
                )
            if not set(self.seeds_of(name)) <= set(self.seeds_of(control)):
                raise ValueError(f"screen: {name} has a seed that its control, {control}, lacks")
        return self.with_folds(self.folds)

    def with_folds(self, folds: int) -> "Study":
        runs = folds * max(1, len(self.train_contrast)) * sum(len(self.seeds_of(arm)) for arm in self.arms)
        if runs > MOST_RUNS:
            raise UserError(f"{runs:,} runs is past the limit of {MOST_RUNS:,}")
        return self if folds == self.folds else self.model_copy(update={"folds": folds})

    @property
    def reference(self) -> str:
        return next(iter(self.arms))

    @property
    def candidates(self) -> list[str]:
        return list(map(self.arm_name, self.screen))

    def arm_name(self, typed: str) -> str:
        return spelled_as(typed, self.arms, "arm")

    def control_of(self, arm: str) -> str:
        return self.arm_name(self.arms[arm].against or self.reference)

    def seeds_of(self, arm: str) -> tuple[int, ...]:
        return self.arms[arm].seeds or self.seeds or (0,)

    def checkpoint_of(self, arm: str) -> Checkpoint:
        return self.arms[arm].checkpoint or self.checkpoint or ("v000" if self.validation else "last")

    def rungs(self) -> dict[str, tuple[str, ...]]:
        return {name: tuple(map(self.arm_name, arms)) for name, arms in self.ladders.items()}

    def pairs(self) -> list[tuple[str, str]]:
        """The (arm, against) comparisons besides those with the reference."""
        steps = [(upper, lower) for arms in self.rungs().values() for lower, upper in pairwise(arms)]
        pairs = dict.fromkeys([*steps, *((arm, self.control_of(arm)) for arm in self.arms)])
        return [(arm, against) for arm, against in pairs if against not in (arm, self.reference)]


def spelled_as(typed: str, names: Iterable[str], kind: str) -> str:
    known = {spelling(name): name for name in names}
    if spelling(typed) not in known:
        raise ValueError(
            f"there is no {kind} '{typed}'. {suggest(typed, known.values()) if known else ''}".strip()
        )
    return known[spelling(typed)]
