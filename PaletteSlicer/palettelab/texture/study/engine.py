"""Runs the texture study, from a cohort to a results folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from palettelab.augment.recipes import Recipe, find_recipe
from palettelab.data.check import CheckedCohort, inspect_cohort
from palettelab.data.layouts import read_cohort
from palettelab.files import UserError
from palettelab.files.atomic import recover, resumable, staged_files
from palettelab.files.progress import Progress, silent
from palettelab.files.tables import spelling, write_table
from palettelab.report.page import Page
from palettelab.stats.scores import POOLED
from palettelab.stats.texture import TEST_COLUMNS
from palettelab.tensors.device import choose_device
from palettelab.texture.study import folder
from palettelab.texture.study.findings import Findings
from palettelab.texture.study.layout import lay_out
from palettelab.texture.study.protocol import VARIANT_COLUMNS, Protocol
from palettelab.texture.study.real import REAL_COLUMNS, compare_real_contrasts

DEFAULT_RECIPES = (
    *("palette", "auglab", "noise-fill", "noise-fill-v2", "flat-fill"),
    *("synthseg-em", "synthseg", "gin", "srcsm"),
)


def run_texture_study(
    cohort: Path,
    output: Path,
    *,
    recipes: Sequence[str] = (),
    contrasts: Sequence[str] = (),
    variants: int = 10,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> tuple[Page, dict[str, Any]]:
    """The report, and its figures as plain data. The first recipe is the reference of the tests."""
    chosen, checked = open_texture_study(cohort, output, recipes, contrasts)
    with resumable(output, "texture") as pieces, staged_files(output, inputs=[cohort]) as stage:
        protocol = Protocol(chosen, variants, seed, choose_device(device), pieces)
        checked.log_warnings()
        measured = protocol.measure(checked, progress)
        real = compare_real_contrasts(checked.cohort, progress)
        findings = Findings(
            pd.DataFrame(measured.rows, columns=list(VARIANT_COLUMNS)).astype({"ngf": float}),
            pd.DataFrame(real, columns=list(REAL_COLUMNS)).astype({"ngf": float}),
            measured.scans,
        )
        page = lay_out(cohort.resolve().stem, findings, measured.gallery)
        write_table(stage / folder.VARIANTS, VARIANT_COLUMNS, measured.rows)
        write_table(stage / folder.TESTS, TEST_COLUMNS, findings.tests.to_dict("records"))
        write_table(stage / folder.REAL, REAL_COLUMNS, real)
        page.write(stage / folder.REPORT)
        folder.write_manifest(stage, protocol, measured)
        # Another process may have written here in the meantime.
        folder.require_replaceable(output, checked, chosen)
    return page, {"report": str(output / folder.REPORT), **findings.summary()}


def open_texture_study(
    cohort: Path, output: Path, recipes: Sequence[str], contrasts: Sequence[str]
) -> tuple[list[Recipe], CheckedCohort]:
    """Checks the study, and that `output` may take it. Writes nothing new."""
    recover(output)
    chosen, checked = _find_recipes(recipes or DEFAULT_RECIPES), _check(cohort, contrasts)
    folder.require_replaceable(output, checked, chosen)
    return chosen, checked


def _find_recipes(names: Sequence[str]) -> list[Recipe]:
    found: dict[str, Recipe] = {}
    for name in names:
        recipe = find_recipe(name)
        if found.setdefault(spelling(recipe.name), recipe) != recipe:
            raise UserError(
                f"{name}: another of the recipes is also named '{recipe.name}'. "
                "Give the file's recipe a 'name' of its own."
            )
    return list(found.values())


def _check(path: Path, contrasts: Sequence[str]) -> CheckedCohort:
    cohort = read_cohort(path)
    # An nnU-Net folder lists a label file for each case, even if it has none at all.
    if cohort.path.is_dir() and not any(scan.labels and scan.labels.exists() for scan in cohort.scans):
        cohort.scans = [replace(scan, labels=None) for scan in cohort.scans]
    if contrasts and cohort.scans:
        cohort = cohort.only(contrasts)
    if any(scan.contrast == POOLED for scan in cohort.scans):
        raise UserError(f"{path}: '{POOLED}' names the mean over contrasts. Rename that contrast.")
    return inspect_cohort(cohort, needs_labels=False).require_sound()
