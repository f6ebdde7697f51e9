"""Scans as Slicer sends them."""

import numpy as np

from palettelab.data.volume import Volume
from palettelab.worker.reporting import Message


def load(description: Message) -> Volume:
    return Volume(np.load(description["file"]), np.array(description["affine"]), description["name"])
