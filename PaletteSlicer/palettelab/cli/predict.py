"""The command that segments new scans."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from palettelab.cli.console import showing_progress
from palettelab.cli.options import Device, Output, app


class Format(StrEnum):
    nifti = "nii.gz"
    segmentation = "seg.nrrd"


@app.command()
def predict(
    model: Annotated[
        Path, typer.Argument(help="A model folder, or a study's results for an ensemble of folds.")
    ],
    images: Annotated[
        list[Path], typer.Argument(metavar="IMAGE...", help="Scans, the channels of one case, or a cohort.")
    ],
    output: Output,
    contrast: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Of a cohort, only this one; repeat it for more.")
    ] = None,
    arm: Annotated[str | None, typer.Option(help="Of a study, the arm.")] = None,
    trained_on: Annotated[str | None, typer.Option(help="Of a study, the training contrast.")] = None,
    also: Annotated[
        list[Path] | None, typer.Option(metavar="MODEL", help="Another model for the ensemble.")
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Also write a map per label.")
    ] = False,
    file_format: Annotated[
        Format, typer.Option("--format", help="seg.nrrd has names, colours and overlapping regions.")
    ] = Format.nifti,
    device: Device = "auto",
) -> None:
    """Segment scans, each on its own grid, and list volumes and uncertainty.

    Example: palettelab predict model T2w.nii.gz CT.nii.gz -o predictions
    """
    from palettelab.segment.limits import require_plannable
    from palettelab.study.manifest import masked_models_of, models_of

    models, outer = masked_models_of(model, arm, trained_on)
    models += [one for other in also or () for one in models_of(other, None)]
    require_plannable([*models, *outer], images)
    from palettelab.segment.predict import predict as predict_files

    with showing_progress() as progress:
        written = predict_files(
            models,
            images,
            output,
            contrasts=contrast or (),
            probabilities=probabilities,
            ending=f".{file_format}",
            outer=outer,
            device=device,
            progress=progress,
        )
    print(*written, sep="\n")
