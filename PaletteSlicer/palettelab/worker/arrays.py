"""Scans as Slicer sends them."""

from collections.abc import Iterable

import numpy as np

from palettelab.data.volume import IMAGE_ENDINGS, Volume, read
from palettelab.worker.reporting import Message


def load(description: Message) -> Volume:
    return Volume(np.load(description["file"]), np.array(description["affine"]), description["name"])


def verify(files: Iterable[str]) -> None:
    """Slicer reads a NIfTI that was cut short without a word."""
    for path in files:
        if path.lower().endswith(IMAGE_ENDINGS):
            read(path)
