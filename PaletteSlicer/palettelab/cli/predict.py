"""The command that segments new scans."""

from pathlib import Path
from typing import Annotated

import typer

from palettelab.cli.console import showing_progress
from palettelab.cli.options import Device, Output, app


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(help="A model folder.")],
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="The scans.")],
    output: Output,
    device: Device = "auto",
) -> None:
    """Segment scans, each on its own grid.

    Example: palettelab predict model T2w.nii.gz CT.nii.gz -o predictions
    """
    from palettelab.segment.predict import predict as predict_files

    with showing_progress() as progress:
        written = predict_files(model, images, output, device=device, progress=progress)
    print(*written, sep="\n")
