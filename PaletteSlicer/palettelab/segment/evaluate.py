"""Scores of one segmentation file against another."""

import logging
from pathlib import Path

from palettelab.data.grids import labels_onto, require_within, same_grid
from palettelab.data.volume import read_labels
from palettelab.metrics import Score, score

log = logging.getLogger(__name__)


def evaluate(prediction: Path, reference: Path, hd95: str = "max-directed") -> list[Score]:
    """Compare in world space, on the reference's grid. Each file must cover all of the other's labels."""
    predicted, true = read_labels(prediction), read_labels(reference)
    aligned = labels_onto(predicted, true)
    if not same_grid(predicted, true):
        require_within(true, predicted)
        log.warning("%s is not on the grid of %s; aligned in world space.", prediction, reference)
    return score(aligned.array, true.array, true.spacing, hd95=hd95)
