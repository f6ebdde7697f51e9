"""YAML as lists, mappings and text, within limits that are checked before anything is built."""

from pathlib import Path
from typing import Any

import yaml

from palettelab.files import UserError
from palettelab.files.text import DEEPEST_NESTING, open_text, too_deep

LONGEST_YAML, MOST_VALUES = 1_000_000, 50_000
_NOTHING = ("", "null", "Null", "NULL", "~")
_Loader: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class _TextLoader(_Loader):
    """Leaves every value as text for the model to convert, so `007`, `no` and `1e-3` mean what was typed."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping, seen = super().construct_mapping(node, deep), set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"'{key.value}' is given twice", problem_mark=key.start_mark
                )
            seen.add(key.value)
        merged = mapping.get("<<")
        for other in merged if isinstance(merged, list) else [merged]:
            if isinstance(other, dict):
                mapping = other | mapping
                mapping.pop("<<", None)
        return {key: None if value in _NOTHING else value for key, value in mapping.items()}


def read_yaml(path: Path) -> Any:
    with open_text(path) as file:
        text = file.read(LONGEST_YAML + 1).replace("\xa0", " ")
    if len(text) > LONGEST_YAML:
        raise UserError(f"{path}: longer than the limit of {LONGEST_YAML:,} characters.")
    try:
        _require_within_limits(text, path)
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        if "nesting" in (error.problem or ""):  # libyaml looks ahead, and may get there first
            raise too_deep(path) from None
        number = error.problem_mark.line if error.problem_mark else 0
        line = "".join(text.split("\n")[number : number + 1])
        hint = " Put Windows paths in single quotes." * ('"' in line and "\\" in line)
        hint += " Use spaces, not tabs." * ("\t" in line)
        raise UserError(f"{path}, line {number + 1}: not valid YAML ({error.problem}).{hint}") from None
    except yaml.YAMLError:
        raise UserError(f"{path}: not valid YAML.") from None


def _require_within_limits(text: str, path: Path) -> None:
    """An alias counts as all that it stands for."""
    anchors: dict[str | None, tuple[int, int, int]] = {}  # values, characters, levels
    opened: list[list[Any]] = []  # anchor, the values and characters before it, the deepest level inside
    values = characters = 0
    for event in yaml.parse(text, _TextLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before, depth = opened.pop()
            anchors[anchor] = values - values_before, characters - characters_before, depth - len(opened)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append([event.anchor, values, characters, 0])
            values, depth = values + 1, len(opened)
        elif isinstance(event, yaml.ScalarEvent | yaml.AliasEvent):
            if isinstance(event, yaml.ScalarEvent):
                anchors[event.anchor] = 1, len(event.value), 0
            more, longer, deeper = anchors.get(event.anchor, (1, 0, 0))
            values, characters, depth = values + more, characters + longer, len(opened) + deeper
        else:
            continue
        if opened:
            opened[-1][-1] = max(opened[-1][-1], depth)
        if depth > DEEPEST_NESTING:
            raise too_deep(path)
        if values > MOST_VALUES or characters > LONGEST_YAML:
            limit = f"{MOST_VALUES:,} values" if values > MOST_VALUES else f"{LONGEST_YAML:,} characters"
            raise UserError(f"{path}: past the limit of {limit}, with each alias written out.")
