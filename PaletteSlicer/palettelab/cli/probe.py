"""Probing encoders."""

from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from palettelab.cli.compare import print_answer
from palettelab.cli.console import print_json, showing_progress
from palettelab.cli.early import small_images, sound_yaml
from palettelab.cli.options import Json, Output, app
from palettelab.files import UserError


@app.command()
def probe(
    probe_file: Annotated[
        Path,
        typer.Argument(metavar="PROBE.yaml", help="The targets and the features.", callback=small_images),
    ],
    output: Output,
    device: Annotated[str, typer.Option(help="For the encoders: auto, cpu, or cuda:0,cuda:1.")] = "auto",
    jobs: Annotated[int | None, typer.Option(min=1, max=256, help="Processes at once.")] = None,
    site: Annotated[
        Path | None, typer.Option(metavar="SITE.yaml", help="Submit to this Slurm site.", callback=sound_yaml)
    ] = None,
    json: Json = False,
) -> None:
    """Test whether encoders' features predict better than reference features.

    Run it again to resume. Exits with 1 if some tasks failed. Example: palettelab probe probe.yaml -o results
    """
    from palettelab.probe.engine import run_probe, submit_probe
    from palettelab.runs.tasks import failures

    if site and (jobs or device != "auto"):
        raise UserError(f"{site}: with a site file, leave out --device and --jobs.")
    if site:
        ids = submit_probe(probe_file, output, site)
        advice = f"Submitted Slurm jobs {', '.join(ids)}. Follow them with: palettelab status"
        return print_json({"jobs": ids}) if json else print(advice, quote(str(output)))
    with showing_progress() as progress:
        page = run_probe(probe_file, output, device=device, jobs=jobs, progress=progress)
    result = {"answers": page.answers, "cautions": page.cautions, "failures": failures(output)}
    print_json(result) if json else print_answer(page, output)
    raise typer.Exit(bool(result["failures"]))
