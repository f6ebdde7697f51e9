"""Commands that end in a report."""

from dataclasses import asdict
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated

import typer

from palettelab.cli.compare import print_answer
from palettelab.cli.console import print_json, showing_progress
from palettelab.cli.early import small_images, sound_yaml
from palettelab.cli.options import Cohort, Device, Jobs, Json, Output, Seed, Site, app, require_one_place
from palettelab.cli.outcomes import exit_with_answer, print_submitted

if TYPE_CHECKING:
    from palettelab.study.estimate import Estimate


@app.command()
def study(
    study_file: Annotated[
        Path,
        typer.Argument(
            metavar="STUDY.yaml", help="The cohort, arms, folds and seeds.", callback=small_images
        ),
    ],
    output: Output,
    device: Annotated[
        str, typer.Option(help="auto (every GPU, or else the CPU), cpu, or cuda:0,cuda:1.")
    ] = "auto",
    jobs: Jobs = None,
    site: Site = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the runs, with their cost.")] = False,
    json: Json = False,
) -> None:
    """Cross-validate recipes, and test them on unseen contrasts.

    Run it again to resume. Exits with 1 if some runs failed. Example: palettelab study study.yaml -o results
    """
    require_one_place(site, device, jobs)
    if dry_run:
        from palettelab.study.estimate import estimate_study

        estimate = estimate_study(study_file, output, device=device, jobs=jobs, site_file=site)
        return print_json(asdict(estimate)) if json else _print_estimate(estimate)

    from palettelab.study.engine import run_study, submit_study

    if site:
        return print_submitted(submit_study(study_file, output, site), output, json)
    with showing_progress() as progress:
        page = run_study(study_file, output, device=device, jobs=jobs, progress=progress)
    exit_with_answer(page, output, json)


@app.command()
def init(
    preset: Annotated[
        str,
        typer.Argument(
            help="rivals, ladder, ladder-auglab, v000-v100, fill-swap, screening, three-views or adaptation."
        ),
    ],
    cohort: Cohort,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="STUDY.yaml")] = Path("study.yaml"),
    contrast: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="To train on; repeat it for more. Channels are A+B."),
    ] = None,
    budget: Annotated[str | None, typer.Option(help="brief, quick, full or published.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="For each training.")] = None,
    region: Annotated[
        list[str] | None, typer.Option(metavar="NAME=1,2", help="A nested region; repeat it for each.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="A participants column to split by.")
    ] = None,
    adapt_to: Annotated[str | None, typer.Option(metavar="NAME", help="The target of an adaptation.")] = None,
) -> None:
    """Write a published experiment as a study file for your cohort.

    Example: palettelab init ladder data/spines --contrast T2w -o ladder.yaml
    """
    from palettelab.metrics import parse_regions
    from palettelab.study.presets import write_preset

    regions = parse_regions(region or [])
    write_preset(
        preset,
        cohort,
        output,
        contrasts=contrast or (),
        budget=budget,
        steps=steps,
        regions=regions,
        by=by,
        target=adapt_to,
    )
    print(f"Wrote {output}. See its cost with: palettelab study {quote(str(output))} -o results --dry-run")


def _print_estimate(estimate: "Estimate") -> None:
    line = "{:>9} {:>10} {:>8}  {}".format
    print(line("minutes", "memory GB", "disk MB", "run"))
    for cost in estimate.runs:
        length = "done" if cost.done else f"{cost.minutes:.1f}"
        print(line(length, f"{cost.memory_gb:.1f}", f"{1000 * cost.disk_gb:.0f}", cost.run))
    left, minutes = sum(not cost.done for cost in estimate.runs), estimate.minutes
    duration = f"{minutes:.0f} min" if minutes < 120 else f"{minutes / 60:.1f} h"
    print(
        f"{left} of {len(estimate.runs)} runs are left: about {duration} with {estimate.at_once} at a time, "
        f"{estimate.memory_gb:.1f} GB of memory each and {estimate.disk_gb:.2f} GB of disk. "
        f"The times are from {estimate.basis}."
    )


@app.command()
def texture(
    cohort: Cohort,
    output: Output,
    recipe: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME|FILE",
            callback=sound_yaml,
            help="A recipe to measure; repeat it for more. The first is the reference of the tests. "
            "By default: palette and its eight rivals.",
        ),
    ] = None,
    contrast: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A contrast to use; repeat it for more. By default: all."),
    ] = None,
    variants: Annotated[
        int, typer.Option("-n", "--variants", min=1, max=1000, help="Variants per scan, recipe and form.")
    ] = 10,
    seed: Seed = 0,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Measure how much texture recipes keep, with and without blur.

    Example: palettelab texture data/ms --recipe palette --recipe auglab --contrast FLAIR -o texture
    """
    from palettelab.texture.study.engine import run_texture_study

    with showing_progress() as progress:
        page, summary = run_texture_study(
            cohort,
            output,
            recipes=recipe or (),
            contrasts=contrast or (),
            variants=variants,
            seed=seed,
            device=device,
            progress=progress,
        )
    if json:
        return print_json(summary)
    print_answer(page, output)


@app.command()
def demo(
    output: Output = Path("demo-output"),
    subjects: Annotated[int, typer.Option(min=2, max=99, help="How many to simulate.")] = 10,
    steps: Annotated[int, typer.Option(min=1, help="Training steps for each of the four models.")] = 500,
    device: Device = "auto",
) -> None:
    """Preview, train and compare on a simulated cohort.

    Example: palettelab demo -o demo-output
    """
    from palettelab.demo import run_demo

    with showing_progress() as progress:
        page = run_demo(output, subjects=subjects, steps=steps, device=device, progress=progress)
    print("Variants of a simulated scan:", *(output / "variants").glob("*.png"))
    print_answer(page, output / "study")
