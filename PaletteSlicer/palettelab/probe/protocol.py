"""What is predicted, and who trains, who is tested and who is held out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from palettelab.runs import run_key

QUANTILES = 5  # by which a number is stratified


@dataclass(frozen=True)
class Protocol:
    seeds: Sequence[int] = (0, 1, 2, 3, 4)
    folds: int = 5
    held_out: float = 0.1
    fractions: Sequence[float] = (0.01, 0.05, 0.1, 0.15, 0.25, 0.4, 0.6, 0.8, 1.0)
    """Ascending, and ending at 1."""
    trees: int = 200
    permutations: int = 9999


@dataclass(frozen=True)
class Target:
    """A column to predict, with an entry for each visit that has it. `rows` are those in the features."""

    name: str
    rows: Sequence[int]
    subjects: Sequence[str]
    values: Sequence[float]
    """With `classes`, the index of each visit's class."""
    classes: Sequence[str] = ()
    groups: Sequence[str] = ()
    """With these, a whole group stays on one side of every split."""
    part_of: str = ""
    """The target of which this is one sex."""

    @property
    def metric(self) -> str:
        return "balanced_accuracy" if self.classes else "mae"

    @cached_property
    def key(self) -> str:
        return run_key(of=[self.rows, self.subjects, self.values, len(self.classes), self.groups])

    @cached_property
    def truth(self) -> np.ndarray:
        return np.array(self.values, int if self.classes else float)

    @cached_property
    def people(self) -> np.ndarray:
        """A number for the subject of each visit."""
        return np.unique(self.subjects, return_inverse=True)[1]


@dataclass(frozen=True)
class Split:
    """Indices into a target's visits. `train` has a set for each fraction, each within the next."""

    train: list[np.ndarray]
    test: np.ndarray
    held_out: np.ndarray


def split(target: Target, protocol: Protocol, seed: int, fold: int) -> Split:
    """Subjects are dealt out, never visits, in an order that depends on the seed and their names alone."""
    people = target.people
    first = np.unique(people, return_index=True)[1]
    names, strata = [target.subjects[visit] for visit in first], _strata(target, first)
    if target.groups:
        place = _deal_groups([target.groups[visit] for visit in first], protocol, seed)
    else:
        place = _deal(np.lexsort((_shuffle(names, seed), strata)), protocol)
    training = np.flatnonzero((place != fold) & (place >= 0))
    luck = _shuffle(names, seed, fold)[training]
    ranked = training[_interleave(strata[training], luck)]
    fewest = max(2, len(target.classes))
    sizes = [max(fewest, round(fraction * len(ranked))) for fraction in protocol.fractions]
    return Split(
        [np.flatnonzero(np.isin(people, ranked[:size])) for size in sizes],
        np.flatnonzero(place[people] == fold),
        np.flatnonzero(place[people] < 0),
    )


def _strata(target: Target, visits: np.ndarray) -> np.ndarray:
    values = target.truth[visits]
    if target.classes:
        return values
    return np.searchsorted(np.quantile(values, np.arange(1, QUANTILES) / QUANTILES), values)


def _shuffle(names: Sequence[str], *seeds: int) -> np.ndarray:
    return np.array([run_key(name=name, seeds=seeds) for name in names])


def _deal(order: np.ndarray, protocol: Protocol) -> np.ndarray:
    """Each subject's fold, or -1 for those held out, who are spread evenly along the order."""
    count = round(protocol.held_out * len(order))
    kept = np.delete(order, (2 * np.arange(count) + 1) * len(order) // max(1, 2 * count))
    place = np.full(len(order), -1)
    place[kept] = np.arange(len(kept)) % protocol.folds
    return place


def _deal_groups(groups: Sequence[str], protocol: Protocol, seed: int) -> np.ndarray:
    """A group is held out if that comes nearer to the share. The others each join the smallest fold."""
    sizes = Counter(groups)
    names = [name for _, name in sorted(zip(_shuffle(list(sizes), seed), sizes, strict=True))]
    places, wanted = dict[str, int](), protocol.held_out * len(groups)
    for name in names:
        if len(names) - len(places) > protocol.folds and sizes[name] < 2 * wanted:
            places[name], wanted = -1, wanted - sizes[name]
    filled = np.zeros(protocol.folds)
    for name in names:
        if name not in places:
            places[name] = int(filled.argmin())
            filled[places[name]] += sizes[name]
    return np.array([places[name] for name in groups])


def _interleave(strata: np.ndarray, luck: np.ndarray) -> np.ndarray:
    """An order that starts with one of each stratum, and of which any beginning has them in proportion."""
    share = np.empty(len(strata))
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        share[members[np.argsort(luck[members])]] = np.arange(len(members)) / len(members)
    return np.lexsort((luck, share))
