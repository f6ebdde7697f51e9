"""Probing encoders."""

from pathlib import Path
from typing import Annotated

import typer

from palettelab.cli.console import showing_progress
from palettelab.cli.early import small_images
from palettelab.cli.options import Jobs, Json, Output, Site, app, require_one_place
from palettelab.cli.outcomes import exit_with_answer, print_submitted


@app.command()
def probe(
    probe_file: Annotated[
        Path,
        typer.Argument(metavar="PROBE.yaml", help="The targets and the features.", callback=small_images),
    ],
    output: Output,
    device: Annotated[str, typer.Option(help="For the encoders: auto, cpu, or cuda:0,cuda:1.")] = "auto",
    jobs: Jobs = None,
    site: Site = None,
    json: Json = False,
) -> None:
    """Test whether encoders' features predict better than reference features.

    Run it again to resume. Exits with 1 if some tasks failed. Example: palettelab probe probe.yaml -o results
    """
    from palettelab.probe.engine import run_probe, submit_probe

    require_one_place(site, device, jobs)
    if site:
        return print_submitted(submit_probe(probe_file, output, site), output, json)
    with showing_progress() as progress:
        page = run_probe(probe_file, output, device=device, jobs=jobs, progress=progress)
    exit_with_answer(page, output, json)
