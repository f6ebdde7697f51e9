"""A study file and its scans, expanded into runs."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from palettelab.augment.recipes import Recipe, joined
from palettelab.data.check import Inspection
from palettelab.data.config import read_config
from palettelab.data.folds import set_aside
from palettelab.data.targets import Regions
from palettelab.files import UserError
from palettelab.metrics import Lesions
from palettelab.segment.design import Design
from palettelab.segment.plan import Plan, make_plan
from palettelab.segment.training import Training
from palettelab.segment.validation import synthesis_of
from palettelab.study.adapting import Derived, adaptation_scans, member_for, target_contrast
from palettelab.study.config import Study, spelled_as
from palettelab.study.datasets import Dataset, read_datasets, scorable
from palettelab.study.folds import Folds
from palettelab.study.manifest import SUPERVISED, Screened, read_manifest
from palettelab.study.run import Member, Run, Scoring, Test

log = logging.getLogger(__name__)


class Slot(NamedTuple):
    """A run's place in the study. `fold` is None for the ensemble of folds on the test sets.

    An arm with an outer mask first trains its own models, in slots that are not `masked`.
    """

    contrast: str
    arm: str
    seed: int
    fold: int | None
    masked: bool = True


@dataclass(frozen=True)
class Split:
    """What one arm learns from in one fold, whatever the seed."""

    training: Sequence[Inspection]
    validation: Sequence[Inspection]
    plan: Plan


class Experiment:
    """Holds all that a worker needs, so that editing the study file does not disturb runs under way."""

    def __init__(self, path: Path, results: Path, default_budget: str) -> None:
        self.path, self.results = path, results.absolute()
        study, earlier = read_config(path.absolute(), Study), read_manifest(results)
        (self.cohort, *self.test_sets), self.targets = read_datasets(study, path, results, earlier)
        self.default_budget = default_budget
        self.groups = {
            dataset.name: self._groups(dataset, study.split_by) for dataset in (self.cohort, *self.test_sets)
        }
        self.folds = Folds(study, self.cohort, earlier, path)
        self.study = study = study.with_folds(self.folds.count)
        self.target = target_contrast(study, self.cohort, path)
        self.adapting = {
            contrast: [
                adaptation_scans(
                    self.folds.available(contrast, fold), contrast, self.target, study.adaptation, path
                )
                for fold in range(study.folds)
            ]
            for contrast in self.contrasts
        }
        self.regions = {arm: self._regions(arm) for arm in study.arms}
        self.splits = {
            (contrast, arm): [self._split(contrast, arm, fold) for fold in range(study.folds)]
            for contrast in self.contrasts
            for arm in study.arms
        }
        for name, arm in study.arms.items():
            assert arm.recipe is not None
            arm.recipe.pipeline(training=True)
            if arm.outer_mask:
                own, outer = (
                    self.splits[self.contrasts[0], a][0].plan for a in (name, study.arm_name(arm.outer_mask))
                )
                _require_outermost(own.regions, outer.regions, f"{path}: {name}")
        self._screenings: dict[str, list[Screened]] = {}
        self._warn_of_twins()

    @property
    def contrasts(self) -> list[str]:
        return list(self.cohort.scans)

    def slots(self) -> Iterator[Slot]:
        for contrast in self.contrasts:
            tested = any(dataset.scans[contrast] for dataset in self.test_sets)
            for fold in [*range(self.study.folds), *[None] * tested]:
                for arm in self.study.arms:
                    yield from (Slot(contrast, arm, seed, fold) for seed in self.study.seeds_of(arm))

    def run(self, slot: Slot) -> Run:
        """For an arm that joins the selected transforms, this fails until the screening has its scores."""
        mask = self.study.arms[slot.arm].outer_mask
        outer = self._members(slot._replace(arm=self.study.arm_name(mask))) if mask and slot.masked else []
        return Run(self._members(slot), outer, self.tests(slot))

    def tests(self, slot: Slot) -> dict[str, Test]:
        return {
            name: Test(dataset.name, found, scoring)
            for dataset in (self.test_sets if slot.fold is None else [self.cohort])
            for scoring in [self._scoring(dataset, slot.arm)]
            for name, found in dataset.scans[slot.contrast].items()
            if slot.fold is None or self.folds.testing(slot.contrast, found) == slot.fold
            if scoring.regions or not self.targets.regions
        }

    def rows(self, slot: Slot) -> list[dict[str, Any]]:
        """Its rows of the scores table; none until all of its scans are scored."""
        run = self.run(slot)
        scores = run.scores(self.results)
        return [
            {
                "arm": slot.arm,
                "seed": slot.seed,
                "fold": "ensemble" if slot.fold is None else slot.fold,
                "subject": test.found.scan.subject,
                "train_contrast": slot.contrast,
                "contrast": test.found.scan.contrast,
                "scan": name,
                "dataset": test.dataset,
                "label_name": self.targets.names.get(record["label"], ""),
                **record,
            }
            for name, test in run.tests.items()
            if len(scores) == len(run.tests)
            for record in scores[name]
        ]

    def recipe(self, contrast: str, arm: str) -> Recipe:
        """The selected transforms are those that raised Dice in every fold; without any, the control's."""
        arms = self.study.arms
        if not arms[arm].is_joint:
            recipe = arms[arm].recipe
            assert recipe is not None
            return recipe.model_copy(update={"name": recipe.name or arm})
        screening = self.screening(contrast)
        kept = [self.recipe(contrast, one.arm) for one in screening if one.kept]
        if not kept:
            return self.recipe(contrast, screening[0].against)
        joint = joined(kept)
        return joint.model_copy(update={"steps": tuple(dict.fromkeys(joint.steps))})

    def screening(self, contrast: str) -> list[Screened]:
        """Each candidate against its control, on the training contrast and the seeds that they share."""
        if contrast not in self._screenings:
            self._screenings[contrast] = [self._screen(contrast, arm) for arm in self.study.candidates]
        return self._screenings[contrast]

    def source_of(self, arm: str) -> str | None:
        """The arm whose models this one adapts."""

        def first(name: str) -> Member:
            return self._members(Slot(self.contrasts[0], name, 0, 0))[0]

        if self.study.arms[arm].is_joint or not isinstance(own := first(arm), Derived):
            return None
        plain = (name for name, other in self.study.arms.items() if not (other.is_joint or other.outer_mask))
        return next((name for name in plain if first(name).model == own.source.model), None)

    def adapted_pairs(self) -> list[tuple[str, str]]:
        pairs = ((arm, self.source_of(arm)) for arm in self.study.arms)
        return [(arm, source) for arm, source in pairs if source and source != self.study.reference]

    def _screen(self, contrast: str, arm: str) -> Screened:
        control, seeds = self.study.control_of(arm), self.study.seeds_of(arm)

        def dice(name: str, fold: int) -> float:
            runs = [self.rows(Slot(contrast, name, seed, fold)) for seed in seeds]
            if not all(runs):
                raise UserError(
                    f"The selection needs the scores of {name} in fold {fold}, which did not finish."
                )
            rows = pd.DataFrame([row for rows in runs for row in rows if row["contrast"] == contrast])
            by_label = rows.astype({"dice": float}).groupby(["subject", "label"])["dice"].mean()
            return float(by_label.groupby("subject").mean().mean())

        gains = pd.Series([dice(arm, fold) - dice(control, fold) for fold in range(self.study.folds)])
        return Screened(train_contrast=contrast, arm=arm, against=control, gains=tuple(gains.fillna(0)))

    def _members(self, slot: Slot) -> list[Member]:
        recipe, checkpoint = self.recipe(slot.contrast, slot.arm), self.study.checkpoint_of(slot.arm)
        if checkpoint == "v100" and not synthesis_of(recipe.as_trained()):
            checkpoint = "v000"
        method, members = self.study.arms[slot.arm].adapt, []
        for fold, s in enumerate(self.splits[slot.contrast, slot.arm]):
            if slot.fold in (fold, None):
                names, scans = self.targets.names, self.adapting[slot.contrast][fold]
                training = Training(
                    s.training, names, s.plan, recipe, slot.seed, fold, validation=s.validation
                )
                members.append(member_for(method, training, checkpoint, scans))
        return members

    def _groups(self, dataset: Dataset, columns: Sequence[str]) -> dict[str, dict[str, str]]:
        """A test set is split by those of the columns that it has."""
        groups = {}
        for column in columns:
            with nullcontext() if dataset is self.cohort else suppress(UserError):
                groups[column] = dataset.participants.column(column, dataset.subjects)
        return groups

    def _warn_of_twins(self) -> None:
        first: dict[Path, str] = {}
        for name, arm in self.study.arms.items():
            slot = Slot(self.contrasts[0], name, self.study.seeds_of(name)[0], 0)
            known = not arm.is_joint and not arm.outer_mask
            if known and (twin := first.setdefault(self.run(slot).folder, name)) != name:
                log.warning("%s: the arms %s and %s are one and the same model.", self.path, twin, name)

    def _split(self, contrast: str, arm: str, fold: int) -> Split:
        """The plan comes from the training subjects alone, so arms of one design share it."""
        study, own = self.study, self.study.arms[arm]
        allowed = self.cohort.participants.select(own.train_on, self.cohort.subjects)
        adapting = self.adapting[contrast][fold]
        apart = {found.scan.subject for found in adapting}
        sources = (
            found
            for found in self.folds.available(contrast, fold)
            if found.scan.contrast == contrast and found.scan.subject not in apart
        )
        scans = [f for f in (adapting if own.adapt == SUPERVISED else sources) if f.scan.subject in allowed]
        aside = set_aside((f.scan for f in scans), study.validation, "validation") if study.validation else ()
        training = [found for found in scans if found.scan.subject not in aside]
        if not training:
            raise UserError(f"{self.path}: in fold {fold}, {arm} has no subject left to train on.")
        design = own.over(study.over(Design(budget=self.default_budget)))
        plan = make_plan(training, replace(self.targets, regions=self.regions[arm]), design)
        return Split(training, [found for found in scans if found.scan.subject in aside], plan)

    def _regions(self, arm: str) -> Regions:
        regions = self.targets.regions
        try:
            names = [spelled_as(name, regions, "region") for name in self.study.arms[arm].regions]
        except ValueError as error:
            raise UserError(f"{self.path}: {arm}: {error}") from None
        return {name: labels for name, labels in regions.items() if name in names or not names}

    def _scoring(self, dataset: Dataset, arm: str) -> Scoring:
        study, regions = self.study, scorable(self.regions[arm], self.cohort.labels, dataset.labels)
        lesions = Lesions(**study.lesions.model_dump()) if study.lesions else None
        return Scoring(
            dataset.labels, regions, self.targets.ignore, study.hd95, study.tolerance, lesions, study.auroc
        )


def _require_outermost(regions: Regions, outer: Regions, where: str) -> None:
    everything = set().union(*regions.values())
    if not regions or list(outer) != list(regions)[:1] or set(*outer.values()) != everything:
        raise UserError(f"{where}: its outer mask must be an arm of one region, which holds all of its own.")
