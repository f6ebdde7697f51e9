"""YAML files that users write, validated by a typed model."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from palettelab.data.yaml_text import read_yaml
from palettelab.files import UserError, suggest
from palettelab.files.tables import spelling
from palettelab.files.text import typed_path

_CAUSES = {
    "missing": "this setting is required",
    "tuple_type": "expected a list, as [a, b] or as lines that start with a dash",
    "model_type": "expected settings, as {name: value}",
}
Model = TypeVar("Model", bound=BaseModel)


def items(given: Any) -> Any:
    """A list, which may have been typed without its brackets."""
    if isinstance(given, str):
        return [item.strip() for item in given.split(",") if item.strip()]
    return given or []


def one_of(choices: Any) -> BeforeValidator:
    """Takes a `Literal`'s values in any letter case and spacing, and names the nearest to a mistyped one."""
    known = {re.sub(r"[\s_-]", "", choice): choice for choice in get_args(choices)}

    def choose(given: Any) -> str:
        if (typed := re.sub(r"[\s_-]", "", str(given).lower())) not in known:
            raise ValueError(f"there is no choice '{given}'. {suggest(str(given), known.values())}")
        return known[typed]

    return BeforeValidator(choose)


def _with_exponent(given: Any) -> Any:
    return float(given) if re.fullmatch(r"[\d.]+[eE]\+?\d+", str(given)) else given


def folder_of(info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path())


def _beside_the_file(given: Any, info: ValidationInfo) -> Any:
    return typed_path(folder_of(info), given) if isinstance(given, str) else given


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if len({spelling(str(value)) for value in values}) < len(values):
        raise ValueError("a value is given twice")
    return values


def as_share(given: Any) -> Any:
    typed = re.fullmatch(r"(\d*[.,]?\d+) ?(%?)", str(given).strip())
    return float(typed[1].replace(",", ".")) / (100 if typed[2] else 1) if typed else given or 0


Listed = BeforeValidator(items)
File = Annotated[Path, BeforeValidator(_beside_the_file)]
Names = Annotated[tuple[str, ...], Listed, AfterValidator(_distinct)]
Seeds = Annotated[tuple[Annotated[int, Field(ge=0, lt=2**32)], ...], Listed, AfterValidator(_distinct)]
Share = Annotated[float, BeforeValidator(as_share), Field(ge=0, le=0.9)]
Count = Annotated[int, BeforeValidator(_with_exponent), Field(ge=1)]


class Settings(BaseModel):
    """Immutable settings, whose keys may be typed in any letter case and are never silently ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        tidy = {re.sub(r"[\s-]+", "_", str(key).strip().lower()): value for key, value in given.items()}
        if len(tidy) < len(given):
            raise ValueError("a setting is given twice, in different spellings")
        for key in tidy:
            if key not in cls.model_fields:
                raise ValueError(f"there is no setting '{key}'. {suggest(key, cls.model_fields)}")
        return tidy


def read_config(path: Path, model: type[Model]) -> Model:
    """Relative paths inside the file are resolved by the model, against `context["folder"]`."""
    content = read_yaml(path)
    if not isinstance(content, dict):
        raise UserError(f"{path}: expected lines of the form 'setting: value'.")
    return validate(content, model, path)


def validate(content: dict[str, Any], model: type[Model], path: Path) -> Model:
    try:
        return model.model_validate(content, context={"folder": path.parent})
    except ValidationError as error:
        raise UserError(f"{path}: {' '.join(_sentences(error))}") from None


def _sentences(error: ValidationError) -> Iterator[str]:
    problems = error.errors()
    # A list whose items were all refused is also reported as too short.
    for problem in [problem for problem in problems if problem["type"] != "too_short"] or problems:
        places = (f", item {part + 1}" if isinstance(part, int) else f", {part}" for part in problem["loc"])
        where = "".join(places).removeprefix(", ")
        cause = _CAUSES.get(problem["type"]) or problem["msg"].removeprefix("Value error, ").rstrip(".")
        if problem["type"] not in ("value_error", "missing") and isinstance(problem["input"], str):
            cause += f", not '{problem['input']}'"
            if re.fullmatch(r"-?\d+,\d+", problem["input"]):
                cause += ". Write numbers with a decimal point, and without commas"
        elif problem["type"] in ("float_type", "int_type") and isinstance(problem["input"], list):
            cause = "expected one number, not a list"
        yield f"{where}{': ' if where else ''}{cause}{'' if cause.endswith('?') else '.'}"
