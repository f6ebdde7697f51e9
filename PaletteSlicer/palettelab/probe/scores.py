"""Scores from a target's predictions, and the test between two sets of features."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import nan

import numpy as np
from scipy import special

from palettelab.probe.forest import Fit
from palettelab.probe.protocol import Target
from palettelab.stats.paired import mean, sign_flip_p

DEPENDENCE = 2.0
"""Each subject trains the forests that predict the others, and is predicted by theirs. Such pairs covary,
which swapping cannot show, and which can double the variance of a difference."""


@dataclass(frozen=True)
class Comparison:
    """`p_swap` takes the subjects as independent. `p` and the interval allow for `DEPENDENCE`."""

    n: int
    delta: float
    ci_low: float
    ci_high: float
    p_swap: float
    p: float


@dataclass(frozen=True)
class Outcome:
    """One set of features on one target. `fits` are by seed and fold."""

    target: Target
    fits: Mapping[tuple[int, int], Fit]

    @cached_property
    def tested(self) -> np.ndarray:
        """Each visit's mean hit or error out of fold, with all training data. NaN if always held out."""
        return self._by_visit(held_out=False)

    @cached_property
    def score(self) -> float:
        return score(self.target, self.tested)

    @cached_property
    def held_out_score(self) -> float:
        return score(self.target, self._by_visit(held_out=True))

    def fold_scores(self, fit: Fit, held_out: bool) -> list[float]:
        """One for each fraction. NaN where a class is absent, since the rest would not be balanced."""
        return [score(self.target, marks) for marks in self._marks(fit, held_out)]

    def _marks(self, fit: Fit, held_out: bool) -> np.ndarray:
        visits = fit.held_out if held_out else fit.test
        predicted = fit.predicted[:, len(fit.test) :] if held_out else fit.predicted[:, : len(fit.test)]
        truth, marks = self.target.truth[visits], np.full((len(predicted), len(self.target.rows)), nan)
        marks[:, visits] = predicted == truth if self.target.classes else np.abs(predicted - truth)
        return marks

    def _by_visit(self, held_out: bool) -> np.ndarray:
        return mean(np.array([self._marks(fit, held_out)[-1] for fit in self.fits.values()]), 0)


def weights(target: Target, scored: np.ndarray) -> np.ndarray:
    """They sum to 1. Each class weighs the same, and so does each subject, however many visits they have."""
    people = target.people
    shares = scored / np.maximum(np.bincount(people, scored), 1)[people]
    if not target.classes:
        return shares / (shares.sum() or nan)
    totals = np.bincount(target.truth, shares, len(target.classes))
    return shares / (totals[target.truth] * len(totals) if totals.all() else nan)


def score(target: Target, marks: np.ndarray) -> float:
    """Balanced accuracy from hits, or MAE from errors."""
    return float((weights(target, np.isfinite(marks)) * np.nan_to_num(marks)).sum())


def chance(target: Target) -> float:
    """The score without features: of any guess at a class, or of the median for everyone."""
    if target.classes:
        return 1 / len(target.classes)
    return score(target, np.abs(target.truth - np.median(target.truth)))


def compare(target: Target, marks: np.ndarray, others: np.ndarray, permutations: int) -> Comparison:
    """Swapping two models' predictions for a subject flips the sign of that subject's difference.

    All of a subject's visits and seeds are swapped together, and with groups, all of a group's subjects.
    """
    scored = np.isfinite(marks - others)
    weight = weights(target, scored)[scored]
    units = np.unique(np.array(target.groups or target.subjects)[scored], return_inverse=True)[1]
    shares = np.bincount(units, weight * np.round(marks - others, 12)[scored])
    n, delta = len(shares), float(shares.sum())
    residuals = shares - delta * np.bincount(units, weight)
    margin = special.stdtrit(n - 1, 0.975) * np.sqrt(DEPENDENCE * (residuals**2).sum() * n / (n - 1))
    p_swap, p = (float(sign_flip_p(shares[:, None], permutations, wider)[0]) for wider in (1, DEPENDENCE))
    return Comparison(n, delta, float(delta - margin), float(delta + margin), p_swap, p)
