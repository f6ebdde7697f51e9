"""YAML files that users write, validated by a typed model."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from palettelab.files import UserError, suggest
from palettelab.files.documents import read_text

LONGEST_YAML = 1_000_000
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


Listed = BeforeValidator(items)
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


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text for the model to convert, so `007`, `no` and `1e-3` mean what was typed."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            keys = [key for key, _ in node.value]
            again = next(key for at, key in enumerate(keys) if key.value in (k.value for k in keys[:at]))
            raise yaml.MarkedYAMLError(
                problem=f"'{again.value}' is given twice", problem_mark=again.start_mark
            )
        return {key: None if value in ("", "null", "~") else value for key, value in mapping.items()}


def read_config(path: Path, model: type[Model]) -> Model:
    """Relative paths inside the file are resolved by the model, against `context["folder"]`."""
    text = read_text(path)
    if len(text) > LONGEST_YAML:
        raise UserError(f"{path}: longer than the limit of {LONGEST_YAML:,} characters.")
    try:
        content = yaml.load(text.replace("\xa0", " "), _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Put Windows paths in single quotes." if "double-quoted" in (error.context or "") else ""
        hint += " Use spaces, not tabs." if "\\t" in (error.problem or "") else ""
        raise UserError(f"{path}{line}: not valid YAML ({error.problem}).{hint}") from None
    except (yaml.YAMLError, RecursionError):
        raise UserError(f"{path}: not valid YAML.") from None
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
        elif problem["type"] in ("float_type", "int_type") and isinstance(problem["input"], list):
            cause = "expected one number, not a list"
        yield f"{where}{': ' if where else ''}{cause}{'' if cause.endswith('?') else '.'}"
