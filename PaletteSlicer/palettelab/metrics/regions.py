"""Regions: named unions of labels."""

import re
from collections.abc import Sequence

from palettelab.files import UserError
from palettelab.metrics.labelmaps import LARGEST_LABEL


def parse_regions(texts: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """Regions from texts such as `core=1,3`, in the order given."""
    regions: dict[str, tuple[int, ...]] = {}
    for text in texts:
        name, _, listed = (part.strip() for part in text.rpartition("="))
        if not name or not re.fullmatch(r"[0-9]{1,9}(\s*,\s*[0-9]{1,9})*", listed):
            raise UserError(f"The region '{text}' must be a name and its labels, such as core=1,3.")
        labels = tuple(sorted({int(label) for label in listed.split(",")}))
        if labels[0] < 1 or labels[-1] > LARGEST_LABEL:
            raise UserError(f"The region '{text}' must have labels from 1 to {LARGEST_LABEL}.")
        if name.casefold() in map(str.casefold, regions):
            raise UserError(f"Two regions are named '{name}'.")
        if name.casefold() in ("all", "background", "0"):
            raise UserError(f"A region cannot be named '{name}', which has its own meaning in score tables.")
        regions[name] = labels
    return regions
