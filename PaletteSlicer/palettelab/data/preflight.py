"""Refusals that headers alone decide, for a command to make before it imports torch."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from palettelab.files import UserError
from palettelab.files.images import is_image
from palettelab.files.text import typed_path
from palettelab.formats import judge_header
from palettelab.formats.stored import PastLimit, StoredImage

_YAML = (".yaml", ".yml")


def require_within_limits(inputs: Iterable[Path | None]) -> list[StoredImage]:
    """Of images, cohorts, and the cohorts that YAML files name. The command names any other fault."""
    headers = []
    for path in dict.fromkeys(image for one in inputs if one for image in _images_of(one)):
        try:
            headers.append(judge_header(path))
        except PastLimit:
            raise
        except (UserError, OSError):
            continue
    return [header for header in headers if header]


def _images_of(path: Path) -> list[Path]:
    with suppress(UserError, OSError):
        if is_image(path):
            return [path]
        if path.suffix.lower() in _YAML:
            from palettelab.data.yaml_text import read_yaml

            named = (typed_path(path.parent, text) for text in _cohorts_named(read_yaml(path)))
            return [image for one in named if one.suffix.lower() not in _YAML for image in _images_of(one)]
        from palettelab.data.layouts import read_cohort

        return [file for scan in read_cohort(path).scans for file in (scan.image, scan.labels) if file]
    return []


def _cohorts_named(content: object, key: object = "") -> Iterator[str]:
    if isinstance(content, dict):
        yield from (text for name, value in content.items() for text in _cohorts_named(value, name))
    elif isinstance(content, list):
        yield from (text for value in content for text in _cohorts_named(value, key))
    elif isinstance(content, str) and str(key).strip().casefold() in ("cohort", "test"):
        yield content
