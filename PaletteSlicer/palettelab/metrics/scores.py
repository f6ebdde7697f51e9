"""Dice, HD95 and ASSD per label, with a stated outcome for every empty mask."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from palettelab.files import UserError, suggest
from palettelab.metrics.labelmaps import Box, as_labels, bounding_box
from palettelab.metrics.surfaces import directed_distances, surface

METRICS = ("dice", "hd95", "assd")
HD95_DEFINITIONS = {
    "max-directed": "the larger of the two directed 95th percentiles",
    "pooled": "the 95th percentile of both directions pooled",
}


class Score(TypedDict):
    """One label's result. The metrics are None where the reference is empty."""

    label: int
    dice: float | None
    hd95: float | None
    assd: float | None
    outcome: Literal["found", "missed", "false-positive", "absent"]
    reference_ml: float
    predicted_ml: float
    hd95_definition: str


def score(
    prediction: ArrayLike,
    reference: ArrayLike,
    spacing: Sequence[float] | None = None,
    *,
    labels: Iterable[int] | None = None,
    hd95: str = "max-directed",
) -> list[Score]:
    """Score two label arrays on one grid: one record for each of `labels`, or each label in either array.

    Distances are in the units of `spacing`. A missed label has Dice 0 and the image's diagonal as its
    distances, so a miss never improves a mean.
    """
    predicted, true = as_labels(prediction, "the prediction"), as_labels(reference, "the reference")
    steps = np.ones(true.ndim) if spacing is None else np.asarray(spacing, dtype=float)
    if predicted.shape != true.shape:
        raise UserError(f"The prediction has shape {predicted.shape}, but the reference has {true.shape}.")
    if steps.shape != (true.ndim,) or not (steps > 0).all():
        raise UserError(f"The spacing must be {true.ndim} positive numbers, not {spacing}.")
    if hd95 not in HD95_DEFINITIONS:
        raise UserError(f"No HD95 definition is named '{hd95}'. {suggest(hd95, HD95_DEFINITIONS)}")

    voxel_ml = float(steps.prod()) / 1000
    steps = steps[np.array(true.shape) > 1]  # a single slice is a 2-D image, whose surfaces are outlines
    predicted, true = predicted.squeeze(), true.squeeze()
    diagonal = float(np.linalg.norm(steps * true.shape))
    if true.flags.f_contiguous:
        predicted, true, steps = predicted.T, true.T, steps[::-1]

    around = bounding_box(predicted | true) or (slice(0, 0),) * true.ndim
    predicted, true = predicted[around], true[around]
    boxes = _label_boxes(predicted, true)
    records = []
    for label in boxes if labels is None else labels:
        box = boxes.get(label, (slice(0, 0),) * true.ndim)
        ours, theirs = predicted[box] == label, true[box] == label
        found, wanted = int(np.count_nonzero(ours)), int(np.count_nonzero(theirs))
        record = Score(
            label=label,
            dice=None,
            hd95=None,
            assd=None,
            outcome="false-positive" if found else "absent",
            reference_ml=wanted * voxel_ml,
            predicted_ml=found * voxel_ml,
            hd95_definition=hd95,
        )
        if wanted:
            record["outcome"] = "found" if found else "missed"
            record["dice"] = 2 * int(np.count_nonzero(ours & theirs)) / (found + wanted)
            distances = _distances(ours, theirs, steps, hd95) if found else (diagonal, diagonal)
            record["hd95"], record["assd"] = distances
        records.append(record)
    return records


def _distances(ours: np.ndarray, theirs: np.ndarray, spacing: np.ndarray, hd95: str) -> tuple[float, float]:
    ours, theirs = surface(ours), surface(theirs)
    directions = [directed_distances(ours, theirs, spacing), directed_distances(theirs, ours, spacing)]
    pooled = np.concatenate(directions)
    groups = [pooled] if hd95 == "pooled" else directions
    return max(float(np.percentile(group, 95)) for group in groups), float(pooled.mean())


def _label_boxes(first: np.ndarray, second: np.ndarray) -> dict[int, Box]:
    """For each label, a box around its voxels in both arrays."""
    if not first.size:
        return {}
    if max(first.max(), second.max()) == 1:
        return {1: (slice(None),) * first.ndim}
    from scipy.ndimage import find_objects

    boxes = {}
    for label, (one, other) in enumerate(zip_longest(find_objects(first), find_objects(second)), 1):
        if one or other:
            sides = zip(one or other, other or one, strict=True)
            boxes[label] = tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in sides)
    return boxes
