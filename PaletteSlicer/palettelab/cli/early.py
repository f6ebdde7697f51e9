"""Callbacks that refuse a file past its limits at once, before a command imports torch or pandas."""

from pathlib import Path
from typing import Any

from palettelab.files.text import open_text


def sound_yaml(given: Any) -> Any:
    for path in _files(given):
        if path.suffix.lower() in (".yaml", ".yml"):
            from palettelab.data.yaml_text import read_yaml

            read_yaml(path)
    return given


def small_enough(given: Any) -> Any:
    for path in _files(given):
        with open_text(path):
            continue
    return given


def _files(given: Any) -> list[Path]:
    named = given if isinstance(given, list | tuple) else [given]
    return [Path(name) for name in named if name and Path(name).is_file()]
