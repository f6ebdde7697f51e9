"""Expands a study into runs, completes them, and collects their scores."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from palettelab.data.check import CheckedCohort, Inspection, check_cohort
from palettelab.data.config import read_config
from palettelab.data.folds import assign_folds
from palettelab.files import UserError
from palettelab.files.atomic import staged_files
from palettelab.files.documents import file_name
from palettelab.files.progress import Progress, silent
from palettelab.files.tables import write_table
from palettelab.report.page import Page
from palettelab.runs import exclusive
from palettelab.segment.plan import budget_name, make_plan
from palettelab.segment.train import Training
from palettelab.stats.scores import COLUMNS, MACRO, POOLED
from palettelab.study.compare import COMPARISONS, REPORT, SCORES, write_comparison
from palettelab.study.config import Study
from palettelab.study.manifest import Manifest, RunEntry, ScanEntry, read_manifest, relative_to
from palettelab.study.run import Run
from palettelab.tensors.device import choose_device

log = logging.getLogger(__name__)


def run_study(path: Path, output: Path, *, device: str = "auto", progress: Progress = silent) -> Page:
    """Run the study in a YAML file. Runs that `output` already holds are not repeated."""
    study = read_config(path, Study)
    earlier = read_manifest(output)
    for name in () if earlier else (SCORES, COMPARISONS, REPORT):
        if (output / name).exists():
            raise UserError(f"{output / name}: exists and is not from a study. Choose another folder.")
    checked = check_cohort(study.cohort).require_sound()
    contrast = checked.cohort.contrast(study.train_contrast)
    subjects = {found.scan.subject for found in checked.labelled(contrast)}
    if len(subjects) < study.folds:
        raise UserError(
            f"{path}: {study.folds} folds need as many subjects with {contrast}, not {len(subjects)}."
        )
    if checked.labelled(POOLED) or checked.labelled(MACRO):
        raise UserError(f"{study.cohort}: '{POOLED}' and '{MACRO}' name summaries. Rename that contrast.")
    chosen = choose_device(device)
    # A study that is resumed on another kind of device keeps its plan.
    budget = budget_name(
        study.budget or (earlier.plans[0].budget if earlier else None), chosen.type == "cuda"
    )
    runs = _expand(study, checked, contrast, budget)
    manifest = _manifest(study, contrast, runs, output)
    if earlier and (output / SCORES).exists() and not earlier.is_continued_by(manifest):
        raise UserError(f"{output}: holds a study of other scans or another contrast. Choose a new folder.")
    checked.log_warnings()
    log.info("Plan %s; %d runs of %d steps", manifest.plans[0].describe(), len(runs), manifest.plans[0].steps)

    if not earlier:
        with staged_files(output) as stage:
            manifest.write(stage)
    with exclusive(output):
        rows = []
        for number, run in enumerate(runs, 1):
            task = f"Run {number} of {len(runs)} ({run.arm}, fold {run.training.fold})"
            rows += run.complete(output, chosen, progress, task)
        with staged_files(output) as stage:
            write_table(stage / SCORES, COLUMNS, rows)
            manifest.write(stage)
            return write_comparison(stage / SCORES, next(iter(study.arms)), stage, manifest, output)


def _expand(study: Study, checked: CheckedCohort, contrast: str, budget: str) -> list[Run]:
    """Each fold's plan comes from its own training subjects, and every arm and seed shares it."""
    fold_of = assign_folds(checked.cohort.labelled, contrast, study.folds)
    scans, names, labels = _name_scans(checked.labelled()), checked.cohort.label_names, checked.labels
    runs = []
    for fold in range(study.folds):
        training = [found for found in checked.labelled(contrast) if fold_of[found.scan.subject] != fold]
        tests = {name: found for name, found in scans.items() if fold_of[found.scan.subject] == fold}
        plan = make_plan(training, names, budget, study.steps)
        for seed in study.seeds:
            for name, arm in study.arms.items():
                runs.append(Run(name, Training(training, names, plan, arm.recipe, seed, fold), tests, labels))
    return runs


def _name_scans(inspections: Sequence[Inspection]) -> dict[str, Inspection]:
    seen: Counter[str] = Counter()
    named = {}
    for found in inspections:
        name = f"{file_name(found.scan.subject)}_{file_name(found.scan.contrast)}"
        seen[name.casefold()] += 1
        named[name if seen[name.casefold()] == 1 else f"{name}.{seen[name.casefold()]}"] = found
    return named


def _manifest(study: Study, contrast: str, runs: Sequence[Run], output: Path) -> Manifest:
    one_per_fold = {run.training.fold: run for run in runs}.values()
    return Manifest(
        title=study.title or study.cohort.resolve().stem,
        train_contrast=contrast,
        plans=tuple(run.training.plan for run in one_per_fold),
        scans={
            name: ScanEntry(
                subject=found.scan.subject,
                contrast=found.scan.contrast,
                fold=run.training.fold,
                image=relative_to(output, found.scan.image),
                labels=relative_to(output, found.scan.labels),
            )
            for run in one_per_fold
            for name, found in run.tests.items()
            if found.scan.labels
        },
        runs=tuple(
            RunEntry(
                arm=run.arm, seed=run.training.seed, fold=run.training.fold, folder=run.folder.as_posix()
            )
            for run in runs
        ),
    )
