"""From model folders and scans to segmentation files and their volumes."""

import json
import math
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from palettelab import __version__
from palettelab.data.targets import region_values
from palettelab.data.volume import read, write
from palettelab.files import UserError
from palettelab.files.atomic import recover, resumable, staged_files
from palettelab.files.images import image_files
from palettelab.files.predictions import PROBABILITIES, probability_file, staged_predictions
from palettelab.files.progress import Progress, silent
from palettelab.files.text import parse_json
from palettelab.formats.segments import Segment
from palettelab.runs import run_key
from palettelab.segment.inputs import cases_to_segment
from palettelab.segment.model import CARD, WEIGHTS, ModelCard, load_model, read_card
from palettelab.segment.predictor import Prediction, segment_within
from palettelab.tensors.device import choose_device

_ROWS = "rows.json"


def predict(
    models: Path | Sequence[Path],
    inputs: Sequence[Path],
    output: Path,
    *,
    contrasts: Sequence[str] = (),
    probabilities: bool = False,
    ending: str = ".nii.gz",
    outer: Sequence[Path] = (),
    device: str = "auto",
    progress: Progress = silent,
) -> list[Path]:
    """Write `<name>_pred<ending>` for every case, or none if one cannot be read. Models are an ensemble.

    The mask of the `outer` models replaces their outermost region, as in a study's arm with `outer_mask`.
    Run again after an interruption, it segments only the cases that were not finished.
    """
    folders = [models] if isinstance(models, Path) else models
    cards = read_cards(folders)
    cases = {
        f"{name}_pred{ending}": case for name, case in cases_to_segment(inputs, cards[0], contrasts).items()
    }
    chosen = choose_device(device)
    ensemble, masking = ([load_model(folder, chosen) for folder in group] for group in (folders, outer))
    images = {name: case.image for name, case in cases.items()}
    files = [path for case in cases.values() for path in (case.image, *case.channels)]
    key = _request_key(
        [*folders, *outer], files, names=list(cases), probabilities=probabilities, device=chosen.type
    )
    with (
        resumable(output, f"predict-{key}") as work,
        staged_predictions(output, images, files) as (stage, rows),
        ThreadPoolExecutor(1) as writer,
    ):
        writing = writer.submit(lambda: None)
        for number, (name, case) in enumerate(cases.items()):
            if not (work / str(number) / _ROWS).is_file():
                predicted = segment_within(
                    masking, ensemble, case.with_channels(read(case.image)), probabilities
                )
                writing.result()
                writing = writer.submit(_keep, work / str(number), name, predicted, cards)
            progress("Predicting", (number + 1) / len(cases))
        writing.result()
        for number, (name, case) in enumerate(cases.items()):
            shared = {
                "prediction": name,
                "subject": case.subject,
                "contrast": case.contrast,
                "image": str(case.image.resolve()),
            }
            rows += [{**shared, **row} for row in _fetch(work / str(number), stage)]
    return [output / name for name in cases]


def read_cards(folders: Sequence[Path]) -> list[ModelCard]:
    """The cards of models that can form an ensemble."""

    def traits(card: ModelCard) -> dict[str, object]:
        channels = card.channels if card.plan.channels > 1 else None
        return {"channels": channels, "regions": card.plan.regions, "CT cropping": bool(card.plan.window)}

    cards = [read_card(folder) for folder in folders]
    for card, folder in zip(cards, folders, strict=True):
        differing = [name for name, value in traits(card).items() if value != traits(cards[0])[name]]
        if any(cards[0].label_names.get(label, name) != name for label, name in card.label_names.items()):
            differing.append("label names")
        if differing:
            raise UserError(
                f"{folder}: cannot join {folders[0]} in an ensemble, as they differ in {differing[0]}."
            )
    return cards


def volume_rows(predicted: Prediction, cards: Sequence[ModelCard]) -> list[dict[str, Any]]:
    names = {label: name for card in cards for label, name in card.label_names.items()}
    voxel_ml = abs(float(np.linalg.det(predicted.labels.affine[:3, :3]))) / 1000
    return [
        {
            "label": label,
            "label_name": names.get(label, "") if isinstance(label, int) else label,
            "volume_ml": float(f"{voxels * voxel_ml:.7g}"),
            "uncertainty": round(predicted.uncertainty.get(label, math.nan), 4),
            "case_uncertainty": round(predicted.case_uncertainty, 4),
        }
        for label, voxels in predicted.voxels.items()
    ]


def segments_of(cards: Sequence[ModelCard]) -> tuple[Segment, ...]:
    """Everything that the models can find, so that a segment is there, with its value, even when empty."""
    if not (regions := cards[0].plan.regions):
        names = {label: name for card in cards for label, name in card.label_names.items()}
        labels = sorted({label for card in cards for label in card.plan.labels})
        return tuple(Segment(names.get(label) or f"Label {label}", label) for label in labels)
    values, unused = region_values(regions), count(max(map(max, regions.values())) + 1)
    segments = []
    for index, (name, members) in enumerate(regions.items()):
        # A region that its inner ones fill has no voxel to itself, and must not take one of their values.
        value = next(unused) if values[index] in values[index + 1 :] else values[index]
        segments.append(Segment(name, value, shares=tuple(sorted({*members} & {*values} - {value}))))
    return tuple(segments)


def _request_key(models: Sequence[Path], images: Sequence[Path], **settings: object) -> str:
    """The same for a command that is run again, unless one of its files has changed since."""
    files = [folder / name for folder in models for name in (CARD, WEIGHTS)]
    files += [file for image in images for file in image_files(image)]
    stamps = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return run_key(files=stamps, images=[image.name for image in images], version=__version__, **settings)


def _keep(folder: Path, name: str, predicted: Prediction, cards: Sequence[ModelCard]) -> None:
    with staged_files(folder) as stage:
        _write(stage / name, predicted, segments_of(cards))
        (stage / _ROWS).write_text(json.dumps(volume_rows(predicted, cards)), encoding="utf-8")


def _fetch(folder: Path, stage: Path) -> list[dict[str, Any]]:
    """Copy the files that `_keep` wrote, and return its rows."""
    recover(folder)
    for file in (*folder.glob("*"), *folder.glob(f"{PROBABILITIES}/*")):
        if file.is_file() and file.name != _ROWS:
            (target := stage / file.relative_to(folder)).parent.mkdir(exist_ok=True)
            shutil.copyfile(file, target)
    return parse_json(folder / _ROWS)


def _write(path: Path, predicted: Prediction, segments: tuple[Segment, ...]) -> None:
    labels = replace(predicted.labels, segments=segments)
    write(path, labels)
    for label, values in predicted.probabilities.items():
        (file := probability_file(path, label)).parent.mkdir(exist_ok=True)
        write(file, replace(labels, array=values.astype(np.float32)))
