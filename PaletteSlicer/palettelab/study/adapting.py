"""The arms of a study that adapt a fold's model to the target contrast."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from palettelab.adapt.adaptation import CHECKPOINTS, Adaptation
from palettelab.adapt.methods import TEACHERS, Method
from palettelab.adapt.scans import Unlabelled, without_labels
from palettelab.data.check import Inspection
from palettelab.data.folds import set_aside
from palettelab.files import UserError
from palettelab.files.atomic import staged_files
from palettelab.files.progress import Progress
from palettelab.runs import run_key
from palettelab.segment.cases import Cases
from palettelab.segment.design import Checkpoint
from palettelab.segment.making import Making
from palettelab.segment.model import load_model, save_model
from palettelab.segment.state import snapshot
from palettelab.segment.training import Training, histogram_of
from palettelab.study.config import Adapt, Study, spelled_as
from palettelab.study.datasets import Dataset
from palettelab.study.run import Member


def target_contrast(study: Study, cohort: Dataset, path: Path) -> str | None:
    if study.adapt_to is None:
        return None
    tested = {found.scan.contrast for scans in cohort.scans.values() for found in scans.values()}
    try:
        return spelled_as(study.adapt_to, sorted(tested - set(cohort.scans)), "unseen, tested contrast")
    except ValueError as error:
        raise UserError(f"{path}: adapt_to: {error}") from None


def adaptation_scans(
    available: Sequence[Inspection], contrast: str, target: str | None, share: float, path: Path
) -> list[Inspection]:
    """The target scans of a fold's subjects who lack the training contrast, and of a share of the others."""
    scans = [found for found in available if found.scan.contrast == target]
    trainable = {found.scan.subject for found in available if found.scan.contrast == contrast}
    both = [found.scan for found in scans if found.scan.subject in trainable]
    sources = trainable - (set_aside(both, share, "adaptation") if share else set())
    scans = [found for found in scans if found.scan.subject not in sources]
    if target and not scans:
        raise UserError(f"{path}: a fold is left with no subject whose {target} it could adapt to.")
    return scans


def member_for(
    adapt: Adapt | None, training: Training, checkpoint: Checkpoint, scans: Sequence[Inspection]
) -> Member:
    """The model that an arm makes of a training, with the fold's adaptation scans."""
    if adapt in TEACHERS:
        return SelfTrained(
            training, checkpoint, adapt, without_labels([found.scan for found in scans], scans)
        )
    return Matched(training, checkpoint) if adapt == "histogram" else Member(training, checkpoint)


@dataclass(frozen=True)
class Derived(Member):
    """A model made from the checkpoint of a training."""

    @property
    def source(self) -> Member:
        return Member(self.training, self.checkpoint)

    @property
    def part(self) -> str:
        return ""

    def make(self, results: Path, device: torch.device, progress: Progress) -> None:
        self.source.make(results, device, progress)
        super().make(results, device, progress)


@dataclass(frozen=True)
class Matched(Derived):
    def making(self, results: Path) -> Making:
        return Matching(results / self.source.model, self.source.model.as_posix(), self.training)


@dataclass(frozen=True)
class SelfTrained(Derived):
    method: Method
    scans: Sequence[Unlabelled]

    def making(self, results: Path) -> Making:
        model, seed = self.source.model, self.training.seed
        return Adaptation(
            results / model, model.as_posix(), self.scans, self.method, seed=seed, in_study=True
        )

    def on_the_way(self, results: Path, contrast: str) -> dict[int, Path]:
        folders = (results / self.model / CHECKPOINTS).glob("[0-9]*")
        return {int(folder.name): folder for folder in folders if contrast == self.scans[0].scan.contrast}


@dataclass(frozen=True)
class Matching(Making):
    """The source model, with new scans matched to its training scans' histogram. So it needs those scans."""

    source: Path
    source_key: str
    training: Training

    @cached_property
    def key(self) -> str:
        return run_key(source=self.source_key, method="histogram")

    def _fit(self, folder: Path, saved: Path, cache: Path, device: torch.device, progress: Progress) -> None:
        source, plan = load_model(self.source, device), self.training.plan
        histogram = histogram_of(Cases(self.training.scans, plan, cache, device), plan)
        with staged_files(folder) as stage:
            card = source.card.model_copy(update={"key": self.key, "histogram": histogram})
            save_model(stage, card, snapshot(source.network))
