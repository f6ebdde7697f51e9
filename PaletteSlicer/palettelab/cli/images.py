"""Commands on single images."""

from pathlib import Path
from typing import Annotated

import typer

from palettelab.cli.console import number, print_json, showing_progress
from palettelab.cli.options import Device, Json, Output, Recipe, app
from palettelab.files.default_recipes import VARIANT_RECIPE


@app.command()
def augment(
    image: Annotated[Path, typer.Argument(help="The scan.")],
    output: Output,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Its labels, which most recipes use.")
    ] = None,
    recipe: Recipe = VARIANT_RECIPE,
    count: Annotated[
        int | None, typer.Option("-n", "--count", min=1, help="How many: 4, or as many as a record has.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, max=2**32 - 1, help="The first: 0, or a record's own.")
    ] = None,
    no_blur: Annotated[
        bool, typer.Option("--no-blur", help="Turn every blur and resolution step off.")
    ] = False,
    as_trained: Annotated[
        bool, typer.Option("--as-trained", help="Draw exactly as the trainer does.")
    ] = False,
    maps: Annotated[bool, typer.Option("--maps", help="Also write NGF maps, under ngf/.")] = False,
    sheet: Annotated[
        bool, typer.Option("--sheet", help="Also write a picture of variants and maps.")
    ] = False,
    stages: Annotated[
        bool, typer.Option("--stages", help="Also write PALETTE's four stages, under stages/.")
    ] = False,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Write seeded variants of a scan.

    Example: palettelab augment T1w.nii.gz --labels seg.nii.gz --recipe palette -n 5 --sheet -o variants
    """
    from palettelab.data.preflight import require_within_limits

    require_within_limits([image, labels])
    from palettelab.texture.export import augment_file

    with showing_progress() as progress:
        summary = augment_file(
            image,
            output,
            labels=labels,
            recipe=recipe,
            count=count,
            seed=seed,
            blur=not no_blur,
            as_trained=as_trained,
            maps=maps,
            sheet=sheet,
            stages=stages,
            device=device,
            progress=progress,
        )
    if json:
        return print_json(summary)
    for variant in summary["variants"]:
        print(f"{output / variant['image']}  NGF {number(variant['ngf'], 3)}")


@app.command()
def ngf(
    source: Annotated[Path, typer.Argument(help="The original scan.")],
    variant: Annotated[Path, typer.Argument(help="An image on the same grid.")],
    map_file: Annotated[
        Path | None, typer.Option("--map", metavar="FILE", help="Write the map here.")
    ] = None,
    json: Json = False,
) -> None:
    """Measure how much of a scan's texture a variant keeps.

    Example: palettelab ngf T1w.nii.gz variants/T1w_palette_seed0.nii.gz --map ngf.nii.gz
    """
    from palettelab.data.preflight import require_within_limits

    require_within_limits([source, variant])
    from palettelab.texture.export import ngf_of_files

    result = ngf_of_files(source, variant, map_file)
    if json:
        print_json(result)
    elif result["ngf"] is None:
        print(f"No mean NGF: the ROI has only {result['roi_voxels']} voxels.")
    else:
        print(
            f"NGF {result['ngf']:.3f} over {result['roi_voxels']:,} voxels; chance is {result['chance']:.3f}"
        )
