"""Scores of one segmentation file against its reference."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from palettelab.data.grids import image_onto, labels_onto, require_within, same_grid
from palettelab.data.volume import Volume, read, read_labels
from palettelab.files import UserError
from palettelab.files.predictions import PROBABILITIES, probability_file
from palettelab.metrics import Score, score
from palettelab.metrics.labelmaps import label_values

log = logging.getLogger(__name__)


def evaluate(prediction: Path, reference: Path, hd95: str = "max-directed", **options: Any) -> list[Score]:
    """Compare in world space, on the reference's grid. The options are those of `score`."""
    true = read_labels(reference)
    predicted = read_aligned(prediction, true, options.get("ignore"))
    keys = options.get("regions") or (label_values(true.array) if has_probabilities(prediction) else ())
    files = {key: path for key in keys if (path := probability_file(prediction, key)).is_file()}
    maps = ProbabilityMaps(files, true)
    return score(predicted, true.array, true.spacing, hd95=hd95, probabilities=maps, **options)


def read_aligned(prediction: Path, true: Volume, ignore: int | None) -> np.ndarray:
    """The predicted labels on the reference's grid. Each must cover all of the other's labels."""
    predicted = read_labels(prediction)
    aligned = labels_onto(predicted, true)
    if not same_grid(predicted, true):
        require_within(replace(true, array=(true.array > 0) & (true.array != ignore)), predicted)
        log.warning("%s is not on the grid of %s; aligned in world space.", prediction, true.name)
    return aligned.array


def has_probabilities(prediction: Path) -> bool:
    return (prediction.parent / PROBABILITIES).is_dir()


@dataclass(frozen=True)
class ProbabilityMaps(Mapping[int | str, np.ndarray]):
    """Maps on a grid, each read when it is asked for, so that only one is in memory."""

    files: Mapping[Any, Path]
    grid: Volume

    def __getitem__(self, label: int | str) -> np.ndarray:
        values = read(self.files[label])
        if np.isnan(values.array.min()):
            raise UserError(f"{values.name}: the probabilities contain NaN.")
        if same_grid(values, self.grid):
            return self.grid.with_ras_array(values.in_ras().array).array
        resampled, inside = image_onto(values, self.grid)
        return resampled * inside

    def __iter__(self) -> Iterator[int | str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)
