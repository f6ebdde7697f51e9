"""From model folders and scans to segmentation files and their volumes."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from palettelab.data.volume import read, write
from palettelab.files import UserError
from palettelab.files.atomic import staged_files
from palettelab.files.progress import Progress, silent
from palettelab.files.tables import read_table, write_table
from palettelab.segment.evaluate import probability_file
from palettelab.segment.inputs import cases_to_segment
from palettelab.segment.model import ModelCard, load_model, read_card
from palettelab.segment.predictor import Prediction, segment
from palettelab.tensors.device import choose_device

VOLUMES = "volumes.csv"
COLUMNS = (
    "prediction",
    "subject",
    "contrast",
    "label",
    "label_name",
    "volume_ml",
    "uncertainty",
    "case_uncertainty",
    "image",
)


def predict(
    models: Path | Sequence[Path],
    inputs: Sequence[Path],
    output: Path,
    *,
    contrasts: Sequence[str] = (),
    probabilities: bool = False,
    device: str = "auto",
    progress: Progress = silent,
) -> list[Path]:
    """Write `<name>_pred.nii.gz` for every case, or none if one cannot be read. Models are an ensemble."""
    folders = [models] if isinstance(models, Path) else models
    cards = [read_card(folder) for folder in folders]
    _require_alike(cards, folders)
    cases = {
        f"{name}_pred.nii.gz": case for name, case in cases_to_segment(inputs, cards[0], contrasts).items()
    }
    earlier = _earlier_volumes(output)
    replaced = [row for row in earlier if row["prediction"] in cases]
    rows = [row for row in earlier if row["prediction"] not in cases]
    for row in replaced:
        if row["image"] != str((image := cases[row["prediction"]].image).resolve()):
            raise UserError(
                f"{image}: would replace {output / row['prediction']}, which is of {row['image']}. "
                "Choose another folder, or list the scans in a CSV."
            )
    chosen = choose_device(device)
    ensemble = [load_model(folder, chosen) for folder in folders]
    names = {label: name for card in cards for label, name in card.label_names.items()}
    files = [path for case in cases.values() for path in (case.image, *case.channels)]
    with staged_files(output, inputs=files) as stage, ThreadPoolExecutor(1) as writer:
        writing = writer.submit(lambda: None)
        for done, (name, case) in enumerate(cases.items(), 1):
            predicted = segment(ensemble, case.with_channels(read(case.image)), probabilities)
            writing.result()
            writing = writer.submit(_write, stage / name, predicted)
            shared = {
                "prediction": name,
                "subject": case.subject,
                "contrast": case.contrast,
                "image": str(case.image.resolve()),
            }
            rows += [{**shared, **row} for row in _volumes(predicted, names)]
            progress("Predicting", done / len(cases))
        writing.result()
        write_table(stage / VOLUMES, COLUMNS, rows)
        for row in replaced:  # an earlier model's maps would be taken for those of this prediction
            probability_file(output / row["prediction"], row["label"]).unlink(missing_ok=True)
    return [output / name for name in cases]


def _require_alike(cards: Sequence[ModelCard], folders: Sequence[Path]) -> None:
    def traits(card: ModelCard) -> dict[str, object]:
        channels = card.channels if card.plan.channels > 1 else None
        return {"channels": channels, "regions": card.plan.regions, "CT cropping": bool(card.plan.window)}

    for card, folder in zip(cards, folders, strict=True):
        differing = [name for name, value in traits(card).items() if value != traits(cards[0])[name]]
        if any(cards[0].label_names.get(label, name) != name for label, name in card.label_names.items()):
            differing.append("label names")
        if differing:
            raise UserError(
                f"{folder}: cannot join {folders[0]} in an ensemble, as they differ in {differing[0]}."
            )


def _earlier_volumes(output: Path) -> list[dict[str, Any]]:
    """Predicting more scans into a folder adds to its table."""
    if not (output / VOLUMES).exists():
        return []
    rows = [row.cells for row in read_table(output / VOLUMES, COLUMNS)]
    if added := [column for row in rows for column, value in row.items() if value and column not in COLUMNS]:
        raise UserError(f"{output / VOLUMES}: its column '{added[0]}' would be lost. Choose another folder.")
    return rows


def _volumes(predicted: Prediction, names: dict[int, str]) -> list[dict[str, Any]]:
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


def _write(path: Path, predicted: Prediction) -> None:
    labels = predicted.labels
    write(path, labels)
    for label, values in predicted.probabilities.items():
        (file := probability_file(path, label)).parent.mkdir(exist_ok=True)
        write(file, replace(labels, array=values.astype(np.float32)))
