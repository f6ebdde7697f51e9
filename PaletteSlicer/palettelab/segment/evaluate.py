"""Scores of one segmentation file against its reference."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from palettelab.data.grids import image_onto, labels_onto, require_within, same_grid
from palettelab.data.targets import Regions
from palettelab.data.volume import Volume, read, read_labels
from palettelab.files import UserError
from palettelab.files.predictions import PROBABILITIES, probability_file
from palettelab.formats import segments_in
from palettelab.formats.segments import label_names, match_by_name, overlap, regions_of, renumbered
from palettelab.metrics import Score, score
from palettelab.metrics.labelmaps import is_label, label_values
from palettelab.review.overlays import mapped
from palettelab.segment.matching import listed

log = logging.getLogger(__name__)


def evaluate(
    prediction: Path, reference: Path, hd95: str = "max-directed", **options: Any
) -> list[dict[str, Any]]:
    """Compare in world space, on the reference's grid. The options are those of `score`."""
    true = read_labels(reference)
    predicted = read_aligned(prediction, true, options.get("ignore"), len(true.segments) == 1)
    regions = options.get("regions") or (regions_of(true.segments) if overlap(true.segments) else {})
    options["regions"] = unions(regions, label_names(true.segments), predicted, true)
    keys = regions or (label_values(true.array) if has_probabilities(prediction) else ())
    maps = probability_maps(prediction, keys, predicted)
    records = score(predicted.array, true.array, true.spacing, hd95=hd95, probabilities=maps, **options)
    names: Mapping[Any, str] = label_names(predicted.segments) | label_names(true.segments)
    _warn_if_disjoint(records, names, prediction, reference)
    return [{**one, "label_name": names.get(one["label"], "")} if names else dict(one) for one in records]


def _warn_if_disjoint(
    records: list[Score], names: Mapping[Any, str], prediction: Path, reference: Path
) -> None:
    def labels(outcome: str) -> str:
        found = [one["label"] for one in records if one["outcome"] == outcome]
        return listed([f"{label} {names.get(label, '')}".strip() for label in found])

    if labels("false-positive") and labels("missed") and not labels("found"):
        log.warning(
            "%s has the labels %s, and %s has %s. They have none in common, so Dice is 0. "
            "Give each structure the same value in both or, in .seg.nrrd files, the same name.",
            *(prediction, labels("false-positive"), reference, labels("missed")),
        )


def read_aligned(prediction: Path, true: Volume, ignore: int | None, one_structure: bool) -> Volume:
    """The predicted labels on the reference's grid. Each must cover all of the other's labels.

    Where both have named segments, the prediction's get the values that their names have in the reference.
    If the references know only one structure, a prediction's only segment is that, whatever its name.
    """
    predicted = read_labels(prediction)
    aligned = labels_onto(predicted, true)
    if not same_grid(predicted, true):
        require_within(replace(true, array=(true.array > 0) & ~is_label(true.array, ignore)), predicted)
        log.warning("%s is not on the grid of %s; aligned in world space.", prediction, true.name)
    table = match_by_name(predicted.segments, true.segments)
    if one_structure and not table and len(predicted.segments) == len(true.segments) == 1:
        [ours], [theirs] = predicted.segments, true.segments
        log.warning("The only predicted segment, '%s', is scored as '%s'.", ours.name, theirs.name)
        table = {ours.value: theirs.value}
    if all(old == new for old, new in table.items()):
        return aligned
    array = mapped(aligned.array, list(table.items()))
    return replace(aligned, array=array, segments=renumbered(predicted.segments, table))


def unions(regions: Regions, labels: Iterable[int], predicted: Volume, true: Volume) -> dict[Any, Any]:
    """The regions to score. Where predicted segments overlap, they also get the values of those overlaps."""
    if not true.segments or not overlap(predicted.segments):
        return regions
    theirs, ours = regions_of(true.segments), regions_of(predicted.segments)
    known = set().union(*theirs.values())
    grown: dict[Any, Any] = {}
    wanted: Mapping[Any, tuple[int, ...]] = regions if regions else {label: (label,) for label in labels}
    for key, members in wanted.items():
        parts = [name for name, own in theirs.items() if set(own) <= set(members)]
        names = [key] if key in theirs.keys() & ours.keys() else [key, *parts]
        grown[key] = (*members, *{value for name in names for value in ours.get(name, ())} - known)
    return grown


def has_probabilities(prediction: Path) -> bool:
    return (prediction.parent / PROBABILITIES).is_dir()


def probability_maps(prediction: Path, keys: Iterable[int | str], aligned: Volume) -> "ProbabilityMaps":
    """Those that there are. Their files have the values from before any matching by name."""
    stored = segments_in(prediction) if aligned.segments and has_probabilities(prediction) else ()
    own: dict[Any, Any] = {old.value: None for old in stored}
    own |= {new.value: old.value for old, new in zip(stored, aligned.segments, strict=False)}
    files = {key: probability_file(prediction, name) for key in keys if (name := own.get(key, key))}
    return ProbabilityMaps({key: path for key, path in files.items() if path.is_file()}, aligned)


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
