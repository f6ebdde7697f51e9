"""Every score of each label or region, with a stated outcome for every empty mask."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import zip_longest
from typing import Any, Literal, TypedDict, cast

import numpy as np
from numpy.typing import ArrayLike

from palettelab.files import UserError, suggest
from palettelab.metrics.labelmaps import Box, as_labels, bounding_box, enclosing, is_label
from palettelab.metrics.lesions import Lesions, lesion_scores
from palettelab.metrics.ranking import ranking_scores
from palettelab.metrics.surfaces import HD95_DEFINITIONS, Ruler

METRICS = (
    "dice",
    "hd95",
    "assd",
    "nsd",
    "sensitivity",
    "specificity",
    "volume_error",
    "auroc",
    "auprc",
    "lesion_dice",
    "lesion_hd95",
    "lesion_f1",
)


class Score(TypedDict):
    """One label's or region's result. The metrics are None where the reference is empty."""

    label: int | str
    dice: float | None
    hd95: float | None
    assd: float | None
    nsd: float | None
    sensitivity: float | None
    specificity: float | None
    volume_error: float | None
    auroc: float | None
    auprc: float | None
    lesion_dice: float | None
    lesion_hd95: float | None
    lesion_f1: float | None
    outcome: Literal["found", "missed", "false-positive", "absent"]
    reference_ml: float
    predicted_ml: float
    hd95_definition: str
    nsd_tolerance: float


def score(
    prediction: ArrayLike,
    reference: ArrayLike,
    spacing: Sequence[float] | None = None,
    *,
    labels: Iterable[int] | None = None,
    hd95: str = "max-directed",
    regions: Mapping[str, Sequence[int]] | None = None,
    ignore: int | None = None,
    tolerance: float = 2.0,
    lesions: Lesions | None = None,
    probabilities: Mapping[Any, np.ndarray] | None = None,
) -> list[Score]:
    """Score two label arrays on one grid: a record for each of `regions`, or else for each of `labels`, or
    else for each label in either array.

    Distances and NSD's `tolerance` are in the units of `spacing`. A missed label has Dice 0 and the image's
    diagonal as its distances. Voxels where the reference is `ignore` count for nothing. `lesions` adds the
    lesion-wise scores, and `probabilities`, keyed by label or region name, add AUROC and AUPRC.
    """
    predicted, true = as_labels(prediction, "the prediction"), as_labels(reference, "the reference")
    shape = true.shape
    steps = np.ones(true.ndim) if spacing is None else np.asarray(spacing, dtype=float)
    if predicted.shape != shape:
        raise UserError(f"The prediction has shape {predicted.shape}, but the reference has {shape}.")
    if steps.shape != (true.ndim,) or not (steps > 0).all():
        raise UserError(f"The spacing must be {true.ndim} positive numbers, not {spacing}.")
    if true.size == 1:
        raise UserError("One voxel is not an image, and has no surface to score.")
    if hd95 not in HD95_DEFINITIONS:
        raise UserError(f"No HD95 definition is named '{hd95}'. {suggest(hd95, HD95_DEFINITIONS)}")
    if not 0 <= tolerance < np.inf:
        raise UserError(f"The NSD tolerance must be 0 mm or more, not {tolerance}.")

    voxel_ml = float(steps.prod()) / 1000
    steps = steps[np.array(shape) > 1]  # a single slice is a 2-D image, whose surfaces are outlines
    axes = np.argsort(np.abs(true.squeeze().strides))[::-1]  # work in the order of memory
    predicted, true, steps = predicted.squeeze().transpose(axes), true.squeeze().transpose(axes), steps[axes]
    ruler = Ruler(steps, float(np.linalg.norm(steps * true.shape)), hd95, tolerance)
    ignored, counted = None, true.size
    if ignore is not None and (unknown := is_label(true, ignore)).any():
        ignored, counted = unknown, counted - int(np.count_nonzero(unknown))
        predicted, true = predicted * ~unknown, true * ~unknown

    boxes = _label_boxes(predicted, true)
    unions: dict[Any, Sequence[int]] = dict(regions or {}) or {
        int(label): [label] for label in (boxes if labels is None else labels) if label != ignore
    }
    margin = (ignored is not None) + (lesions.dilation if lesions else 0)
    records = []
    for name, members in unions.items():
        present = [label for label in members if label in boxes and label != ignore]
        box = enclosing([boxes[label] for label in present], margin) or (slice(0, 0),) * true.ndim
        ours, theirs = _mask(predicted[box], present), _mask(true[box], present)
        found, wanted = int(np.count_nonzero(ours)), int(np.count_nonzero(theirs))
        record: dict[str, Any] = {
            "label": name,
            **dict.fromkeys(METRICS),
            "outcome": "false-positive" if found else "absent",
            "reference_ml": wanted * voxel_ml,
            "predicted_ml": found * voxel_ml,
            "hd95_definition": hd95,
            "nsd_tolerance": float(tolerance),
        }
        records.append(cast(Score, record))
        if not wanted:
            continue
        hidden = None if ignored is None else ignored[box]
        record["outcome"] = "found" if found else "missed"
        record |= _overlap(int(np.count_nonzero(ours & theirs)), found, wanted, counted)
        record["hd95"], record["assd"], record["nsd"] = (
            ruler.measure(ours, theirs, hidden) if found else (ruler.diagonal, ruler.diagonal, 0.0)
        )
        if lesions:
            by_lesion = lesion_scores(ours, theirs, hidden, lesions, ruler, voxel_ml)
            record["lesion_dice"], record["lesion_hd95"], record["lesion_f1"] = by_lesion
        if probabilities is not None and (values := probabilities.get(name)) is not None:
            if np.shape(values) != shape:
                raise UserError(f"The probabilities of '{name}' have shape {np.shape(values)}, not {shape}.")
            values = np.asarray(values).squeeze().transpose(axes)
            record["auroc"], record["auprc"] = ranking_scores(values, values[box][theirs], ignored)
    return records


def _overlap(shared: int, found: int, wanted: int, counted: int) -> dict[str, float]:
    return {
        "dice": 2 * shared / (found + wanted),
        "sensitivity": shared / wanted,
        "specificity": 1 - (found - shared) / max(counted - wanted, 1),
        "volume_error": abs(found - wanted) / wanted,
    }


def _mask(labels: np.ndarray, members: Sequence[int]) -> np.ndarray:
    return reduce(np.logical_or, (is_label(labels, label) for label in members)) if members else labels > 0


def _label_boxes(first: np.ndarray, second: np.ndarray) -> dict[int, Box]:
    """For each label, a box around its voxels in both arrays."""
    around = bounding_box(first | second)
    if around is None:
        return {}
    first, second = first[around], second[around]
    if max(first.max(), second.max()) == 1:
        return {1: around}
    from scipy.ndimage import find_objects

    boxes = {}
    for label, pair in enumerate(zip_longest(find_objects(first), find_objects(second)), 1):
        if any(pair):
            sides = zip(around, enclosing(filter(None, pair)), strict=True)
            boxes[label] = tuple(slice(a.start + b.start, a.start + b.stop) for a, b in sides)
    return boxes
