"""The ways to adapt. Each prepares one round of training from the model as it stands."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from torch import Tensor
from torch.optim import SGD

from palettelab.adapt.agreement import mirrors_of
from palettelab.adapt.pools import Pools
from palettelab.adapt.prototypes import MOMENTUM, Entropy, PrototypeLoss, nearest_prototype, survey
from palettelab.adapt.pseudo_labels import labelled_by
from palettelab.adapt.tones import best_tones, vote, with_ranks
from palettelab.augment.built_in import BASES
from palettelab.augment.pipeline import Pipeline
from palettelab.segment.cases import StoredCases
from palettelab.segment.model import Model
from palettelab.segment.plan import Plan
from palettelab.segment.sampler import Sampler
from palettelab.segment.trainer import Objective, Trainer, rise_and_decay

Method = Literal["tone-vote", "mp-uda", "fixed-prototypes", "entropy"]
DEFAULT: Method = "tone-vote"
RATE_SHARE = 0.1  # of the learning rate that the model was trained with
SGD_RATE = 5e-4


@dataclass(frozen=True)
class Round:
    """`plan` has this round's steps, and `span` is where it begins and ends in the whole schedule."""

    number: int
    plan: Plan
    span: tuple[float, float]
    key: tuple[int, ...]


class Teacher:
    """`scans` have the source model's labels. `at` gives the model as it was at the start of a round.

    This one minimises entropy alone, in the way that MP-UDA trains.
    """

    relabels = False

    def __init__(self, scans: StoredCases, at: Callable[[int], Model], work: Path) -> None:
        self.scans, self.at, self.work = scans, at, work
        self._taught: tuple[int, StoredCases] | None = None

    def taught(self, number: int) -> StoredCases:
        """The scans with a round's pseudo-labels."""
        number *= self.relabels
        if not self._taught or self._taught[0] != number:
            self._taught = number, self.label(self.at(number), self.work / f"labels{number}")
        return self._taught[1]

    def label(self, model: Model, folder: Path) -> StoredCases:
        return self.scans

    def trainer(self, model: Model, this: Round) -> Trainer:
        sampler = Pools(self.taught(this.number), this.plan, this.key, model.device)
        optimiser = SGD(model.network.parameters(), SGD_RATE, momentum=0.9)
        objective = self.objective(this.plan, model)
        return Trainer(
            model.network, sampler, objective=objective, optimisers=[optimiser], schedule=lambda _: 1
        )

    def objective(self, plan: Plan, model: Model) -> Objective:
        return Entropy(plan, model.device)

    def images(self) -> Iterator[Tensor]:
        return (case.image for case in self.scans)


class FixedPrototypes(Teacher):
    momentum = 1.0

    def label(self, model: Model, folder: Path) -> StoredCases:
        self.prototypes = survey(model, self.images())
        return labelled_by(nearest_prototype(model, self.prototypes), self.images(), folder)

    def objective(self, plan: Plan, model: Model) -> Objective:
        return PrototypeLoss(plan, self.prototypes, self.momentum)


class MomentumPrototypes(FixedPrototypes):
    momentum, relabels = MOMENTUM, True


class ToneVote(Teacher):
    """The source model labels the scans once, under its best tone curves. The pupil sees them as they are."""

    def label(self, model: Model, folder: Path) -> StoredCases:
        return labelled_by(vote(model, best_tones(model, self.scans)), self.images(), folder, with_ranks)

    def trainer(self, model: Model, this: Round) -> Trainer:
        changes = {"loss": "dice+ce", "learning_rate": RATE_SHARE * this.plan.learning_rate}
        plan, (start, end) = this.plan.model_copy(update=changes), this.span
        steps = (*mirrors_of(model.card), *(step for step in BASES["baseline"] if step.name != "mirror"))
        sampler = Sampler(self.taught(this.number), plan, Pipeline("baseline", steps), this.key, model.device)
        return Trainer(
            model.network, sampler, schedule=lambda done: rise_and_decay(start + done * (end - start))
        )


TEACHERS: dict[Method, type[Teacher]] = {
    "tone-vote": ToneVote,
    "mp-uda": MomentumPrototypes,
    "fixed-prototypes": FixedPrototypes,
    "entropy": Teacher,
}
