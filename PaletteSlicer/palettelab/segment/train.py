"""From a cohort to a model folder."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

import palettelab
from palettelab.augment.matching import mean_quantiles
from palettelab.augment.recipes import Recipe, dump_step, find_recipe
from palettelab.augment.transforms.call import Call
from palettelab.augment.transforms.random_nets import Srcsm
from palettelab.data.check import Inspection, check_cohort
from palettelab.files import UserError
from palettelab.files.atomic import is_vacant, staged_files
from palettelab.files.progress import Progress, silent
from palettelab.files.tables import write_table
from palettelab.runs import run_key
from palettelab.segment.model import CARD, HISTORY, Model, ModelCard, load_model, read_card
from palettelab.segment.plan import Plan, budget_name, make_plan
from palettelab.segment.prepare import prepare_case
from palettelab.segment.sampler import Sampler
from palettelab.segment.trainer import Trainer
from palettelab.segment.unet import UNet
from palettelab.tensors.device import choose_device, describe_device

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Training:
    """All that determines a model."""

    scans: Sequence[Inspection]
    label_names: Mapping[int, str]
    plan: Plan
    recipe: Recipe
    seed: int = 0
    fold: int = 0
    minutes: float | None = None

    @property
    def key(self) -> str:
        steps = self.recipe.as_trained()
        return run_key(
            scans=[scan.content_digest for scan in self.scans],
            plan=self.plan.model_dump(mode="json"),
            augmentation=[
                *map(dump_step, steps),
                *(step.code_digest for step in steps if isinstance(step, Call)),
            ],
            draws=(self.seed, self.fold),
            minutes=self.minutes,
        )

    def run(self, folder: Path, device: torch.device, progress: Progress, task: str = "Training") -> Model:
        """Train into `folder`, or load the model there if it is this very one."""
        if (folder / CARD).is_file() and read_card(folder).key == self.key:
            log.info("%s is already trained.", folder)
            return load_model(folder, device)
        with staged_files(folder) as stage:
            progress(task, 0)
            model, history = self._fit(device, progress, task)
            write_table(stage / HISTORY, list(history[0]), history)
            model.save(stage)
        return model

    def _fit(
        self, device: torch.device, progress: Progress, task: str
    ) -> tuple[Model, list[dict[str, float]]]:
        plan, pipeline = self.plan, self.recipe.pipeline(training=True)
        cases = [prepare_case(found.scan, plan) for found in self.scans]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed * 1000 + self.fold)
            network = UNet(plan.network, len(plan.labels) + 1)
        network.expect(
            torch.stack(
                [case.classes.view(-1).bincount(minlength=len(plan.labels) + 1) for case in cases]
            ).sum(0)
        )
        network.to(device)
        torch.backends.cudnn.benchmark = True
        trainer = Trainer(
            network, plan, Sampler(cases, plan, pipeline, (self.seed, self.fold), device), device
        )
        history = trainer.fit(self.minutes, lambda done: progress(task, done))
        matches = any(isinstance(step, Srcsm) and step.p for step in pipeline.steps)
        card = ModelCard(
            key=self.key,
            palettelab=palettelab.__version__,
            contrast=self.scans[0].scan.contrast,
            subjects=tuple(sorted({found.scan.subject for found in self.scans})),
            label_names={
                label: self.label_names[label] for label in plan.labels if label in self.label_names
            },
            recipe=self.recipe.name,
            augmentation=tuple(map(dump_step, pipeline.steps)),
            seed=self.seed,
            plan=plan,
            steps_done=int(history[-1]["step"]),
            seconds=history[-1]["seconds"],
            device=describe_device(device),
            histogram=mean_quantiles(case.image for case in cases) if matches else (),
        )
        return Model(card, network.eval(), device), history


def train(
    cohort: Path,
    output: Path,
    *,
    contrast: str | None = None,
    recipe: str = "auglab+palette",
    budget: str | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> Model:
    """Train one model on every labelled scan of one contrast."""
    if steps is not None and minutes is not None:
        raise UserError("Give the number of steps or the minutes, not both.")
    augmentation = find_recipe(recipe)
    checked = check_cohort(cohort).require_sound()
    scans = checked.labelled(checked.cohort.contrast(contrast))
    chosen = choose_device(device)
    names = checked.cohort.label_names
    plan = make_plan(scans, names, budget_name(budget, chosen.type == "cuda"), steps)
    training = Training(scans, names, plan, augmentation, seed, minutes=minutes)
    if not is_vacant(output) and not ((output / CARD).is_file() and read_card(output).key == training.key):
        raise UserError(f"{output}: already exists and is not this model. Choose a new folder, or delete it.")
    checked.log_warnings()
    log.info("Plan %s; %d scans of %s", plan.describe(), len(scans), scans[0].scan.contrast)
    return training.run(output, chosen, progress)
