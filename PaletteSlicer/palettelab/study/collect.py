"""Gathers the runs that have finished into the scores, the manifest and the report."""

from contextlib import suppress
from typing import Any

from palettelab.augment.recipes import dump_step
from palettelab.files import UserError
from palettelab.files.progress import Progress
from palettelab.files.tables import write_table
from palettelab.report.export import staged_report
from palettelab.report.page import Page
from palettelab.runs.tasks import failures
from palettelab.stats.scores import COLUMNS
from palettelab.study.compare import SPLITS, write_comparison
from palettelab.study.config import SELECTED
from palettelab.study.experiment import Experiment
from palettelab.study.manifest import ArmEntry, Manifest, RunEntry, ScanEntry, Screened, relative_to
from palettelab.study.report.sources import SCORES, Source


class Collection:
    """A study's last task."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.page: Page | None = None

    def __call__(self, device: str, progress: Progress) -> None:
        experiment, results = self.experiment, self.experiment.results
        rows: list[dict[str, Any]] = []
        failed = failures(results)
        for slot in experiment.slots():
            with suppress(UserError):  # that run has failed for the same reason
                rows += experiment.rows(slot)
        if not rows:
            raise UserError("No run finished.")
        manifest = describe(experiment).model_copy(update={"failures": failed})
        with staged_report(results, optional=[SPLITS]) as stage:
            write_table(stage / SCORES, COLUMNS, rows)
            manifest.write(stage)
            page = write_comparison(
                [Source(stage / SCORES, manifest, results)], experiment.study.reference, stage
            )
        self.page = page


def describe(experiment: Experiment) -> Manifest:
    """The runs of an arm that waits for the selection are left out."""
    study, results, participants = experiment.study, experiment.results, experiment.cohort.participants.path
    runs, screening = [], list[Screened]()
    for slot in experiment.slots():
        with suppress(UserError):
            run = experiment.run(slot)
            model = "" if slot.fold is None else run.members[0].model.as_posix()
            place = {"train_contrast": slot.contrast, "arm": slot.arm, "seed": slot.seed, "fold": slot.fold}
            runs.append(RunEntry(**place, folder=run.folder.as_posix(), model=model))
    for contrast in experiment.contrasts:
        with suppress(UserError):
            screening += experiment.screening(contrast)
    return Manifest(
        title=study.title or experiment.cohort.name,
        dataset=experiment.cohort.name,
        budget=study.budget or experiment.default_budget,
        folds=study.folds,
        splits=experiment.folds.file.name if experiment.folds.file else None,
        validation=study.validation,
        arms=tuple(_arm(experiment, contrast, arm) for contrast, arm in experiment.splits),
        scans={
            name: ScanEntry(
                subject=found.scan.subject,
                contrast=found.scan.contrast,
                dataset=dataset.name,
                image=relative_to(results, found.scan.image),
                labels=relative_to(results, found.scan.labels),
                channels=tuple(relative_to(results, channel) for channel in found.scan.channels),
                mapping=found.scan.mapping,
                digest=found.image_digest[:12],
            )
            for dataset in (experiment.cohort, *experiment.test_sets)
            for scans in dataset.scans.values()
            for name, found in scans.items()
            if found.scan.labels
        },
        runs=tuple(runs),
        pairs=tuple(dict.fromkeys([*study.pairs(), *experiment.adapted_pairs()])),
        adapt_to=experiment.target,
        adaptation_subjects=tuple(
            tuple(sorted({found.scan.subject for found in scans}))
            for folds in experiment.adapting.values()
            for scans in folds
            if scans
        ),
        ladders=study.rungs(),
        screening=tuple(screening),
        regions=experiment.targets.regions,
        ignore=experiment.targets.ignore,
        lesions=study.lesions.model_dump() if study.lesions else None,
        participants=relative_to(results, participants) if participants.is_file() else None,
        groups={dataset: columns for dataset, columns in experiment.groups.items() if columns},
    )


def _arm(experiment: Experiment, contrast: str, name: str) -> ArmEntry:
    study, arm = experiment.study, experiment.study.arms[name]
    recipe = None
    with suppress(UserError):
        recipe = experiment.recipe(contrast, name)
    return ArmEntry(
        train_contrast=contrast,
        name=name,
        recipe=recipe.name if recipe else SELECTED,
        augmentation=tuple(map(dump_step, recipe.as_trained())) if recipe else (),
        plans=tuple(split.plan for split in experiment.splits[contrast, name]),
        checkpoint=study.checkpoint_of(name),
        train_on=arm.train_on,
        outer_mask=arm.outer_mask and study.arm_name(arm.outer_mask),
        is_joint=arm.is_joint,
        adapt=arm.adapt,
        source=experiment.source_of(name),
    )
