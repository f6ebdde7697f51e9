"""The application, and the options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

import palettelab
from palettelab.cli.early import small_images, sound_yaml
from palettelab.files import UserError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

Output = Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The folder to write to.")]
Cohort = Annotated[
    Path,
    typer.Argument(
        help="A folder of scans (BIDS, nnU-Net, Decathlon, BraTS or plain), or a CSV.", callback=small_images
    ),
]
Recipe = Annotated[
    str,
    typer.Option(
        metavar="NAME|FILE", help="One that `palettelab recipes` lists, or a file.", callback=sound_yaml
    ),
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Decides every random draw.")]
Jobs = Annotated[int | None, typer.Option(min=1, max=256, help="Processes at once on this machine.")]
Site = Annotated[
    Path | None,
    typer.Option(
        metavar="SITE.yaml", help="Submit to the Slurm cluster that this describes.", callback=sound_yaml
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]


def require_one_place(site: Path | None, device: str, jobs: int | None) -> None:
    if site and (jobs or device != "auto"):
        raise UserError(f"{site}: a site file sets the devices and jobs, so leave out --device and --jobs.")


def _show_version(asked: bool) -> None:
    if asked:
        print(palettelab.__version__)
        raise typer.Exit


@app.callback()
def start(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Segmentation that survives a change of scanner contrast.

    Example: palettelab demo -o demo-output
    """
    from palettelab.cli.console import show_log

    show_log()
