"""The whole job on a simulated cohort."""

import re
from pathlib import Path

from palettelab.demo.simulate import simulate_cohort
from palettelab.files import UserError
from palettelab.files.atomic import is_vacant, staged_files
from palettelab.files.progress import Progress, silent
from palettelab.files.text import read_text
from palettelab.report.page import Page
from palettelab.study.engine import run_study
from palettelab.texture.export import augment_file

STUDY = """\
title: simulated cohort
cohort: simulated-cohort
train_contrast: FLAIR
arms: [baseline, palette]
folds: 2
seeds: [0]
budget: brief
steps: {steps}
"""


def run_demo(
    output: Path, *, subjects: int, steps: int, device: str = "auto", progress: Progress = silent
) -> Page:
    """Write `simulated-cohort/`, `variants/`, `study.yaml` and `study/`. A second run reuses the models."""
    cohort = output / "simulated-cohort"
    if not is_vacant(output) and not cohort.is_dir():
        raise UserError(f"{output}: already holds other files. Choose a new folder.")
    study = output / "study.yaml"
    if study.is_file() and not re.fullmatch(re.escape(STUDY).replace(r"\{steps\}", r"\d+"), read_text(study)):
        raise UserError(f"{study}: has been edited. Run it with `palettelab study`, or choose a new folder.")
    with staged_files(output) as stage:
        scans = simulate_cohort(stage / cohort.name, subjects, progress)
        (stage / "study.yaml").write_text(STUDY.format(steps=steps), encoding="utf-8")
        first = next(scan for scan in scans if scan.contrast == "FLAIR")
        augment_file(
            first.image,
            stage / "variants",
            labels=first.labels,
            count=5,
            maps=True,
            sheet=True,
            device=device,
        )
    return run_study(study, output / "study", device=device, progress=progress)
