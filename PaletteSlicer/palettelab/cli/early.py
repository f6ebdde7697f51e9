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


def small_images(given: Any) -> Any:
    """Of a cohort, or of those that a YAML file names."""
    from palettelab.data.preflight import require_within_limits

    require_within_limits([sound_yaml(given) and Path(given)])
    return given


def small_enough(given: Any) -> Any:
    for path in _files(given):
        with open_text(path):
            continue
    return given


def _files(given: Any) -> list[Path]:
    named = given if isinstance(given, list | tuple) else [given]
    return [Path(name) for name in named if name and Path(name).is_file()]
