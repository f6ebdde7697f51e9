"""Refusals that headers alone decide, for a command to make before it imports torch."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from palettelab.files import UserError
from palettelab.files.images import is_image
from palettelab.formats import judge_header
from palettelab.formats.stored import PastLimit, StoredImage


def require_within_limits(inputs: Iterable[Path | None]) -> list[StoredImage]:
    """Of images, and of the images of cohorts. Any other fault is left for the command itself to name."""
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
        from palettelab.data.layouts import read_cohort

        return [file for scan in read_cohort(path).scans for file in (scan.image, scan.labels) if file]
    return []
