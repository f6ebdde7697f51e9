"""A folder of predictions: its files' names, and its table of volumes."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from palettelab.files.atomic import staged_files
from palettelab.files.documents import file_name, image_stem
from palettelab.files.errors import UserError
from palettelab.files.tables import read_table, write_table

VOLUMES, PROBABILITIES = "volumes.csv", "probabilities"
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


def probability_file(prediction: Path, label: int | str) -> Path:
    """Where `predict --probabilities` puts the map of one label or region."""
    return prediction.parent / PROBABILITIES / f"{image_stem(prediction)}_{file_name(str(label))}.nii.gz"


def slicer_files(prediction: Path) -> tuple[Path, Path]:
    """Where Slicer's batch script puts the named, coloured segmentation and the uncertainty map."""
    folder, stem = prediction.parent / "slicer", image_stem(prediction)
    return folder / f"{stem}.seg.nrrd", folder / f"{stem}_uncertainty.nrrd"


@contextmanager
def staged_predictions(
    output: Path, images: Mapping[str, Path], inputs: Iterable[Path]
) -> Iterator[tuple[Path, list[dict[str, Any]]]]:
    """Yield a stage for the predictions that `images` names, and the table's rows to add theirs to."""
    earlier = _earlier_volumes(output)
    replaced = [row for row in earlier if row["prediction"] in images]
    rows = [row for row in earlier if row["prediction"] not in images]
    for row in replaced:
        if row["image"] != str((image := images[row["prediction"]]).resolve()):
            raise UserError(
                f"{image}: would replace {output / row['prediction']}, which is of {row['image']}. "
                "Choose another folder, or list the scans in a CSV."
            )
    with staged_files(output, inputs) as stage:
        yield stage, rows
        write_table(stage / VOLUMES, COLUMNS, rows)
        for row in replaced:  # an earlier model's maps would be taken for those of this prediction
            prediction = output / row["prediction"]
            for path in (probability_file(prediction, row["label"]), *slicer_files(prediction)):
                path.unlink(missing_ok=True)


def _earlier_volumes(output: Path) -> list[dict[str, Any]]:
    """Predicting more scans into a folder adds to its table."""
    if not (output / VOLUMES).exists():
        return []
    rows = [row.cells for row in read_table(output / VOLUMES, COLUMNS)]
    if added := [column for row in rows for column, value in row.items() if value and column not in COLUMNS]:
        raise UserError(f"{output / VOLUMES}: its column '{added[0]}' would be lost. Choose another folder.")
    return rows
