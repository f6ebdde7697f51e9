"""The command that scores segmentations."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from palettelab.cli.console import number, print_json, showing_progress
from palettelab.cli.options import Json, app
from palettelab.files import UserError
from palettelab.files.images import image_exists

_HEADINGS = {
    "dice": "Dice",
    "hd95": "HD95 mm",
    "assd": "ASSD mm",
    "nsd": "NSD",
    "sensitivity": "sens.",
    "specificity": "spec.",
    "volume_error": "vol. error",
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "lesion_dice": "lesion Dice",
    "lesion_hd95": "lesion HD95",
    "lesion_f1": "lesion F1",
}


class Missing(StrEnum):
    refuse = "refuse"
    miss = "miss"
    skip = "skip"


@app.command()
def evaluate(
    prediction: Annotated[Path, typer.Argument(help="The predicted labels: a file, or a folder of them.")],
    reference: Annotated[Path, typer.Argument(help="The true labels: a file, a folder of them or a cohort.")],
    hd95: Annotated[str, typer.Option(help="max-directed (MONAI) or pooled (MedPy).")] = "max-directed",
    tolerance: Annotated[float, typer.Option(metavar="MM", help="NSD's tolerance.")] = 2.0,
    lesions: Annotated[bool, typer.Option("--lesions", help="Add the lesion-wise scores.")] = False,
    lesion_dilation: Annotated[
        int | None, typer.Option(metavar="VOXELS", help="Lesions that touch when grown by this are one: 3.")
    ] = None,
    lesion_smallest_ml: Annotated[
        float | None, typer.Option(metavar="ML", help="Only larger lesions count: 0.05.")
    ] = None,
    ignore: Annotated[
        int | None, typer.Option(min=1, metavar="LABEL", help="Leave out voxels with this reference label.")
    ] = None,
    region: Annotated[
        list[str] | None, typer.Option(metavar="NAME=1,2,3", help="Score this union of labels; repeatable.")
    ] = None,
    arm: Annotated[str | None, typer.Option(help="The method's name: by default, the folder's.")] = None,
    train_contrast: Annotated[str | None, typer.Option(help="The contrast that it was trained on.")] = None,
    contrast: Annotated[
        list[str] | None, typer.Option(help="The contrast that was segmented; repeatable.")
    ] = None,
    dataset: Annotated[str | None, typer.Option(help="The dataset's name: by default, the cohort's.")] = None,
    missing: Annotated[Missing, typer.Option(help="For a scan without a prediction.")] = Missing.refuse,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="CSV", help="Write a folder's scores here.")
    ] = None,
    json: Json = False,
) -> None:
    """Score a segmentation, or a folder of them as an arm for `compare`.

    Example: palettelab evaluate predictions/T2w_pred.nii.gz seg.nii.gz --json

    Example: palettelab evaluate predictions cohort --arm nnunet --train-contrast T2w -o nnunet.csv
    """
    from palettelab.metrics import HD95_DEFINITIONS, Lesions, parse_regions
    from palettelab.metrics.means import mean_scores
    from palettelab.segment.evaluate import evaluate as score_files
    from palettelab.segment.evaluate_folder import evaluate_folder

    settings: dict[str, Any] = {"dilation": lesion_dilation, "smallest_ml": lesion_smallest_ml}
    settings = {name: value for name, value in settings.items() if value is not None}
    options: dict[str, Any] = {
        "hd95": hd95,
        "tolerance": tolerance,
        "lesions": Lesions(**settings) if lesions or settings else None,
        "ignore": ignore,
        "regions": parse_regions(region or ()),
    }
    rows: Sequence[Mapping[str, Any]]
    if prediction.is_dir():
        with showing_progress() as progress:
            rows = evaluate_folder(
                prediction,
                reference,
                output,
                arm=arm,
                train_contrast=train_contrast,
                contrasts=contrast or (),
                dataset=dataset,
                missing=missing,
                progress=progress,
                **options,
            )
    elif not image_exists(prediction):
        raise UserError(f"{prediction}: no such file or folder.")
    elif output or arm or train_contrast or contrast or dataset:
        raise UserError(f"{prediction}: this is one file, and a table for `compare` is made from a folder.")
    else:
        rows = score_files(prediction, reference, **options)

    if json:
        return print_json(rows)
    if not rows:
        return print("Both files are empty.")
    _print_table(mean_scores(rows, ("contrast", "label", "label_name")) if prediction.is_dir() else rows)
    print(f"HD95 is {HD95_DEFINITIONS[hd95]}. NSD's tolerance is {tolerance:g} mm.")
    if output:
        print(output)


def _print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    """The columns that have something to say."""
    keys = ("contrast", "label", "label_name", "n", *_HEADINGS, "outcome", "missed", "false-positive")
    columns = [
        [_HEADINGS.get(key, key.removeprefix("label_")), *(_cell(key, row[key]) for row in rows)]
        for key in keys
        if any(row.get(key) not in (None, "") for row in rows)
    ]
    widths = [max(map(len, column)) for column in columns]
    for cells in zip(*columns, strict=True):
        print("  ".join(map(str.rjust, cells, widths)))


def _cell(key: str, value: Any) -> str:
    return number(value, 2 if key.endswith(("hd95", "assd")) else 4) if key in _HEADINGS else str(value)
