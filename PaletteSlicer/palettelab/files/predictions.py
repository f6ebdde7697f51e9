"""A folder of predictions: its files' names, and its table of volumes."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from palettelab.files.atomic import recover, staged_files
from palettelab.files.documents import file_digest, file_name, read_json
from palettelab.files.errors import UserError
from palettelab.files.images import image_files, image_stem
from palettelab.files.overwrites import require_no_strangers
from palettelab.files.tables import read_table, write_table

VOLUMES, PROBABILITIES = "volumes.csv", "probabilities"
_CHECKSUMS = ".checksums"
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
    recover(output)
    earlier = _earlier_volumes(output)
    replaced = [row for row in earlier if row["prediction"] in images]
    rows = [row for row in earlier if row["prediction"] not in images]
    _require_same_scans(output, images, earlier)
    for name in sorted(set(images) - {row["prediction"] for row in earlier}):
        if (output / name).exists():
            raise UserError(f"{output / name}: exists and is not in {VOLUMES}. Choose another folder.")
    checksums = read_json(output / _CHECKSUMS) if (output / _CHECKSUMS).is_file() else {}
    masks = [mask.as_posix() for name in map(Path, images) for mask in (name, slicer_files(name)[0])]
    _require_unedited(output, masks, checksums)
    # An earlier model's maps would be taken for those of this prediction.
    stale = {
        path
        for row in replaced
        for prediction in [output / row["prediction"]]
        for path in (probability_file(prediction, row["label"]), *slicer_files(prediction))
    }
    protected = {file.resolve() for path in inputs for file in image_files(path)}
    with staged_files(output, protected) as stage:
        yield stage, rows
        targets = (*(output / name for name in images), *stale)
        if clash := next((path for path in targets if path.resolve() in protected), None):
            raise UserError(f"{clash}: the output would replace this input. Choose another place.")
        require_no_strangers(stage, output, {*stale, *(output / row["prediction"] for row in replaced)})
        _require_unedited(output, masks, checksums)
        checksums = {name: digest for name, digest in checksums.items() if name not in masks}
        checksums |= {name: digest for name in masks if (digest := file_digest(stage / name))}
        (stage / _CHECKSUMS).write_text(json.dumps(checksums, indent=2), encoding="utf-8")
        write_table(stage / VOLUMES, COLUMNS, rows)
        for path in stale:
            if not (stage / path.relative_to(output)).exists():
                path.unlink(missing_ok=True)


def _require_unedited(output: Path, masks: Iterable[str], checksums: Mapping[str, str]) -> None:
    """An editor saves a corrected mask under the name that it was opened by."""
    for name in masks:
        if name in checksums and file_digest(output / name) not in ("", checksums[name]):
            raise UserError(
                f"{output / name}: has been changed since it was predicted, and the output would replace it. "
                "Choose another folder, or move this file."
            )


def _require_same_scans(output: Path, images: Mapping[str, Path], earlier: list[dict[str, Any]]) -> None:
    """Names that differ only in letter case or format share their files, or their maps."""
    by_stem = {image_stem(Path(name)).casefold(): name for name in images}
    for row in earlier:
        if not (name := by_stem.get(image_stem(Path(row["prediction"])).casefold())):
            continue
        if row["image"] != str(images[name].resolve()):
            raise UserError(
                f"{images[name]}: would replace {output / row['prediction']}, which is of {row['image']}. "
                "Choose another folder, or list the scans in a CSV."
            )
        if name != row["prediction"]:
            raise UserError(
                f"{output}: has this scan's prediction as {row['prediction']}. Choose another folder."
            )


def _earlier_volumes(output: Path) -> list[dict[str, Any]]:
    """Predicting more scans into a folder adds to its table."""
    if not (output / VOLUMES).exists():
        return []
    rows = [row.cells for row in read_table(output / VOLUMES, COLUMNS)]
    if added := [column for row in rows for column, value in row.items() if value and column not in COLUMNS]:
        raise UserError(f"{output / VOLUMES}: its column '{added[0]}' would be lost. Choose another folder.")
    return rows
