"""All that determines a model, and its making."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

import palettelab
from palettelab.augment.matching import mean_quantiles
from palettelab.augment.recipes import Recipe, dump_step
from palettelab.augment.transforms.call import Call
from palettelab.augment.transforms.random_nets import Srcsm
from palettelab.data.check import Inspection
from palettelab.files.atomic import staged_files
from palettelab.files.documents import file_digest
from palettelab.files.progress import Progress
from palettelab.files.records import SECONDS_PER_BEAT
from palettelab.files.tables import spelling, write_table
from palettelab.runs import run_key
from palettelab.segment.cases import Cases
from palettelab.segment.loss import membership
from palettelab.segment.making import Making
from palettelab.segment.model import HISTORY, WEIGHTS, ModelCard, load_model, read_card, save_model
from palettelab.segment.networks import Segmenter, make_network
from palettelab.segment.plan import Plan
from palettelab.segment.sampler import Sampler
from palettelab.segment.state import State, snapshot
from palettelab.segment.trainer import Trainer
from palettelab.segment.validation import Validation, synthesis_of
from palettelab.tensors.device import describe_device

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Training(Making):
    """`validation` scans choose checkpoints, and `initial` is the folder of a model to fine-tune.

    The checkpoints that validation chose go into the folders `v000` and `v100` inside the model's.
    """

    scans: Sequence[Inspection]
    label_names: Mapping[int, str]
    plan: Plan
    recipe: Recipe
    seed: int = 0
    fold: int = 0
    minutes: float | None = None
    validation: Sequence[Inspection] = ()
    initial: Path | None = None

    def __post_init__(self) -> None:
        if self.plan.normalisation != "foreground" and synthesis_of(self.recipe.as_trained()):
            log.warning(
                "%s synthesises z-scored images, which scans normalised by '%s' do not resemble.",
                *(self.recipe.name, self.plan.normalisation),
            )

    @cached_property
    def key(self) -> str:
        steps = self.recipe.as_trained()
        optional = {
            "validation": [scan.content_digest for scan in self.validation],
            "initial": self.initial and file_digest(self.initial / WEIGHTS),
        }
        return run_key(
            scans=[scan.content_digest for scan in self.scans],
            plan=self.plan.stored(),
            augmentation=[
                *map(dump_step, steps),
                *(step.code_digest for step in steps if isinstance(step, Call)),
            ],
            draws=(self.seed, self.fold),
            minutes=self.minutes,
            **{name: value for name, value in optional.items() if value},
        )

    def _fit(self, folder: Path, saved: Path, cache: Path, device: torch.device, progress: Progress) -> None:
        progress("Preparing", 0)
        plan, pipeline = self.plan, self.recipe.pipeline(training=True)
        cases = Cases(self.scans, plan, cache, device)
        validation = None
        if self.validation:
            validation = Validation(Cases(self.validation, plan, cache, device), plan, pipeline, device)
        network = self._untrained(cases).to(device)
        torch.backends.cudnn.benchmark = True
        trainer = Trainer(network, Sampler(cases, plan, pipeline, (self.seed, self.fold), device), validation)
        shown, due = 0, 0.0

        def report(done: float) -> None:
            nonlocal shown, due
            if len(history := trainer.state.history) > shown and time.monotonic() > due:
                shown, due = len(history), time.monotonic() + SECONDS_PER_BEAT
                # For live curves. Windows refuses while someone reads the file.
                with suppress(PermissionError), staged_files(saved.parent) as stage:
                    _write_history(stage, history)
            progress("Training", done)

        state = trainer.fit(self.minutes, saved, report)
        card = self._card(state, cases, device)
        with staged_files(folder) as stage:
            for name, weights in {"": snapshot(network), **state.best}.items():
                chosen = card.model_copy(update={"steps_done": state.best_steps.get(name, state.step)})
                save_model(stage / name, chosen, weights)
                _write_history(stage / name, state.history)

    def _untrained(self, cases: Cases) -> Segmenter:
        network = make_network(self.plan, self.seed * 1000 + self.fold)
        voxels = torch.stack([torch.tensor(case.voxels) for case in cases]).sum(0)
        members = torch.from_numpy(membership(self.plan)).long()
        network.expect(((voxels[:, None] * members).sum(0) + 1) / voxels[:-1].sum())
        if self.initial:
            initial = load_model(self.initial, torch.device("cpu"))
            weights, old = initial.network.state_dict(), initial.card.plan
            named = initial.card.label_names.items()
            renamed = any(
                spelling(self.label_names.get(label, name)) != spelling(name) for label, name in named
            )
            if renamed or (old.labels, old.regions) != (self.plan.labels, self.plan.regions):
                log.info("The labels are not those of %s, so its last layer starts afresh.", self.initial)
                weights |= {name: new for name, new in network.state_dict().items() if "head" in name}
            network.load_state_dict(weights)
        return network

    def _card(self, state: State, cases: Cases, device: torch.device) -> ModelCard:
        steps = self.recipe.as_trained()
        is_matched = any(isinstance(step, Srcsm) and step.p for step in steps)
        initial = read_card(self.initial) if self.initial else None
        return ModelCard(
            key=self.key,
            palettelab=palettelab.__version__,
            contrast=self.scans[0].scan.contrast,
            subjects=tuple(sorted({found.scan.subject for found in self.scans})),
            validation_subjects=tuple(sorted({found.scan.subject for found in self.validation})),
            label_names={
                label: name for label, name in self.label_names.items() if label in self.plan.labels
            },
            recipe=self.recipe.name,
            augmentation=tuple(map(dump_step, steps)),
            seed=self.seed,
            plan=self.plan,
            steps_done=state.step,
            seconds=round(state.seconds, 1),
            data_seconds=round(state.data_seconds, 1),
            device=describe_device(device),
            histogram=histogram_of(cases, self.plan) if is_matched else (),
            fine_tuned_from=initial.key if initial else None,
            ct_air=True,
        )


def histogram_of(cases: Cases, plan: Plan) -> tuple[float, ...]:
    channels = (mean_quantiles(case.image[channel] for case in cases) for channel in range(plan.channels))
    return tuple(value for quantiles in channels for value in quantiles)


def _write_history(folder: Path, history: Sequence[Mapping[str, float]]) -> None:
    write_table(folder / HISTORY, list(dict.fromkeys(name for record in history for name in record)), history)
