"""Shares with the subject as the unit, and agreement between two raters."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import NormalDist, fmean

import numpy as np

_Z = NormalDist().inv_cdf(0.975)


def share(outcomes: Iterable[tuple[str, float]]) -> tuple[int, float, float, float]:
    """The number of subjects, the mean of their own shares, and its 95% interval.

    The interval is Wilson's with one trial for each subject, so more scans or raters never narrow it.
    """
    by_subject = defaultdict(list)
    for subject, outcome in outcomes:
        by_subject[subject].append(outcome)
    if not (n := len(by_subject)):
        return 0, math.nan, math.nan, math.nan
    mean = fmean(map(fmean, by_subject.values()))
    middle, scale = mean + _Z**2 / (2 * n), 1 + _Z**2 / n
    half = _Z * math.sqrt(mean * (1 - mean) / n + _Z**2 / (4 * n * n))
    return n, mean, max(0.0, (middle - half) / scale), min(1.0, (middle + half) / scale)


def kappa(pairs: Sequence[tuple[int, int]], quadratic: bool = False) -> float:
    """Cohen's, for categories numbered from 0. NaN where chance alone could not make them disagree."""
    if not pairs:
        return math.nan
    steps = np.arange(np.max(pairs) + 1)
    seen = np.zeros((len(steps), len(steps)))
    np.add.at(seen, tuple(np.transpose(pairs)), 1)
    distance = np.subtract.outer(steps, steps) ** 2
    cost = distance if quadratic else distance > 0
    by_chance = (cost * np.outer(seen.sum(axis=1), seen.sum(axis=0))).sum() / len(pairs)
    return float(1 - (cost * seen).sum() / by_chance) if by_chance else math.nan
