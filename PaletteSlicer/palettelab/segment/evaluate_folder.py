"""A folder of any tool's predictions as the rows of a study's scores table."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from palettelab.data.channels import channel_names, stack_channels
from palettelab.data.cohort import Cohort, Scan, name_scans
from palettelab.data.label_names import add_segment_names
from palettelab.data.layouts import read_cohort
from palettelab.data.volume import read_grid, read_labels
from palettelab.files import UserError
from palettelab.files.atomic import staged_files
from palettelab.files.images import image_stem
from palettelab.files.predictions import probability_file
from palettelab.files.progress import Progress, silent
from palettelab.files.tables import read_table, spelling, write_table
from palettelab.metrics import Score, score
from palettelab.metrics.labelmaps import label_values
from palettelab.segment.evaluate import probability_maps, read_aligned, unions
from palettelab.segment.matching import images_in, listed, match_predictions

log = logging.getLogger(__name__)
_ORIGIN = ("arm", "seed", "dataset", "train_contrast", "contrast")


def evaluate_folder(
    predictions: Path,
    reference: Path,
    output: Path | None = None,
    *,
    arm: str | None = None,
    train_contrast: str | None = None,
    contrasts: Sequence[str] = (),
    dataset: str | None = None,
    missing: str = "refuse",
    progress: Progress = silent,
    **options: Any,
) -> list[dict[str, Any]]:
    """A row for each scan and label, also written to `output`. The options are those of `score`.

    A scan without a prediction is refused, unless `missing` is "miss" or "skip".
    """
    cohort, scans, wanted = _references(reference, contrasts, train_contrast)
    if output and not train_contrast:
        raise UserError(f"{output}: the table needs --train-contrast, the contrast that the model learnt on.")
    files = match_predictions(predictions, scans, wanted)
    origin = {
        "arm": arm or predictions.resolve().name,
        "seed": "",
        "fold": "",
        "dataset": dataset or cohort.name,
        "train_contrast": train_contrast or "",
    }
    heads = {
        name: {**origin, "subject": scans[name].subject, "contrast": scans[name].contrast, "scan": name}
        for name in _to_score(predictions, wanted, files, missing)
    }
    if output and output.exists():
        _require_same_origin(output, list(heads.values()))

    targets = cohort.targets(options.pop("regions", None), options.pop("ignore", None))
    names: Mapping[Any, str] = targets.names
    rows = []
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        label_files = sorted({scan.labels for scan in cohort.scans if scan.labels})
        present = pool.map(lambda path: label_values(read_labels(path).array), label_files)
        labels = sorted(set(targets.names).union(*present) - {targets.ignore})
        if not labels:
            raise UserError(f"{reference}: every label file is empty.")
        targets.require_in(labels, reference)
        mapped = _with_probabilities(list(files.values()), list(targets.regions or labels))
        scorer = _Scorer(labels, targets.ignore, mapped, {**options, "regions": targets.regions})
        results = pool.map(scorer, (scans[name] for name in heads), map(files.get, heads))
        for done, (head, records) in enumerate(zip(heads.values(), results, strict=True), 1):
            rows += [{**head, "label_name": names.get(row["label"], ""), **row} for row in records]
            progress("Scoring", done / len(heads))
    if output:
        from palettelab.stats.scores import COLUMNS

        with staged_files(output.parent, inputs=[reference]) as stage:
            write_table(stage / output.name, COLUMNS, rows)
    return rows


@dataclass(frozen=True)
class _Scorer:
    """`mapped` are the labels or regions that have probabilities."""

    labels: list[int]
    ignore: int | None
    mapped: list[int | str]
    options: dict[str, Any]

    def __call__(self, scan: Scan, prediction: Path | None) -> list[Score]:
        true = read_labels(scan.image) if scan.image == scan.labels else scan.labels_on(read_grid(scan.image))
        options = {"labels": self.labels, "ignore": self.ignore, **self.options}
        maps: Mapping[Any, np.ndarray]
        if prediction is None:
            predicted = np.zeros_like(true.array)
            maps = dict.fromkeys(self.mapped, predicted)
        else:
            aligned = read_aligned(prediction, true, self.ignore, len(self.labels) == 1)
            predicted = aligned.array
            options["regions"] = unions(options["regions"], self.labels, aligned, true)
            maps = probability_maps(prediction, self.mapped, aligned)
            scored = {*self.labels, self.ignore}.union(*options["regions"].values())
            for label in sorted(set(label_values(predicted)) - scored):
                log.warning("The predicted label %d is not scored, as no reference has it.", label)
        return score(predicted, true.array, true.spacing, probabilities=maps, **options)


def _references(
    path: Path, contrasts: Sequence[str], train_contrast: str | None
) -> tuple[Cohort, dict[str, Scan], list[str]]:
    """The cohort, its labelled scans under a study's names, and the names of those to score."""
    files = images_in(path) if path.is_dir() else []
    if files and not (path / "dataset.json").exists() and not any(path.glob("sub-*/")):
        if len(contrasts) > 1:
            raise UserError(f"{path}: a plain folder of labels takes one --contrast.")
        contrast = contrasts[0] if contrasts else train_contrast or ""
        stems = Counter(spelling(image_stem(file)) for file in files)
        cohort = Cohort(path, [Scan(image_stem(file), contrast, file, file) for file in files])
        scans = name_scans(cohort.scans) if contrast else {scan.subject: scan for scan in cohort.scans}
        if twice := [scan.image for scan in cohort.scans if stems[spelling(scan.subject)] > 1]:
            raise UserError(f"{path}: several label files have one name ({listed(twice)}). Keep one.")
        add_segment_names(cohort)
        if cohort.problems:
            raise UserError("\n  ".join(cohort.problems))
        return cohort, scans, list(scans)

    cohort = read_cohort(path)
    if cohort.problems:
        raise UserError("\n  ".join(cohort.problems))
    chosen = {"+".join(names): names for names in (channel_names(cohort, name) for name in contrasts)}
    cases = cohort.labelled
    for names in (names for names in chosen.values() if len(names) > 1):
        if names[0] not in chosen:  # a file named after a case's first image is then of the whole case
            cases = [case for case in cases if case.contrast != names[0]]
        cases += [case for case in stack_channels(cohort, names) if case.labels]
    scans = name_scans(cases)
    wanted = [name for name, scan in scans.items() if not chosen or scan.contrast in chosen]
    if not wanted:
        raise UserError(f"{path}: no scan{' of that contrast' if chosen else ''} has a label file.")
    spelled = {spelling(scan.contrast) for scan in cohort.scans}
    if train_contrast and not spelled & set(map(spelling, [train_contrast, *train_contrast.split("+")])):
        log.warning("%s has no contrast '%s', so all of its scans count as unseen.", path, train_contrast)
    return cohort, scans, wanted


def _to_score(folder: Path, wanted: list[str], files: Mapping[str, Path], missing: str) -> list[str]:
    if absent := [name for name in wanted if name not in files]:
        fact = f"{folder}: {len(absent)} of {len(wanted)} scans have no prediction ({listed(absent)})."
        if missing == "refuse":
            raise UserError(
                f"{fact} Add --missing miss to score them as empty, or --missing skip if they were never to "
                "be segmented, or choose scans with --contrast."
            )
        log.warning("%s They are %s.", fact, "left out" if missing == "skip" else "scored as empty")
    return [name for name in wanted if name in files or missing != "skip"]


def _with_probabilities(predictions: list[Path], keys: list[int | str]) -> list[int | str]:
    """The labels or regions whose map every prediction has: a mean of only some could flatter."""
    complete = []
    for key in keys:
        absent = [path for file in predictions if not (path := probability_file(file, key)).is_file()]
        if not absent:
            complete.append(key)
        elif len(absent) < len(predictions):
            log.warning("No AUROC or AUPRC for '%s', as these are missing: %s.", key, listed(absent))
    return complete


def _require_same_origin(output: Path, heads: list[dict[str, str]]) -> None:
    """A table may be replaced only by newer scores of the same arm on the same contrasts."""
    try:
        earlier = {tuple(row[column] for column in _ORIGIN) for row in read_table(output, (*_ORIGIN, "dice"))}
    except UserError:
        earlier = set()
    if not earlier or not earlier <= {tuple(head[column] for column in _ORIGIN) for head in heads}:
        raise UserError(f"{output}: exists and is not this arm's table of these scans. Choose another name.")
