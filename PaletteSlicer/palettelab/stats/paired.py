"""Tests and intervals for per-subject differences."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, log2, nan

import numpy as np
from scipy import stats

ALPHA = 0.05
EXACT_SUBJECTS = 16
RANDOM_FLIPS = 99_999
ROUNDING = 12  # decimals; equal scores must tie, whatever order they were summed in


@dataclass(frozen=True)
class Effect:
    """A mean difference over `n` subjects, with its 95% interval and two-sided p-value."""

    n: int = 0
    delta: float = nan
    ci_low: float = nan
    ci_high: float = nan
    p: float = nan


def paired_effect(differences: np.ndarray) -> Effect:
    """A paired t interval, and a Wilcoxon signed-rank test with zero differences dropped."""
    differences = np.round(differences, ROUNDING)
    if not (n := len(differences)):
        return Effect()
    changed = differences[differences != 0]
    if len(changed) <= EXACT_SUBJECTS:
        p = sign_flip_p(np.sign(changed) * stats.rankdata(np.abs(changed)))
    else:
        p = float(stats.wilcoxon(changed).pvalue)
    return _effect(n, differences.mean(), differences.std(ddof=1) / np.sqrt(n) if n > 1 else nan, p)


def macro_effect(differences: np.ndarray) -> Effect:
    """The unweighted mean over contrasts, of [subjects, contrasts] with NaN for absent scans.

    The test flips all of a subject's signs together, and the interval's variance is clustered by subject.
    Where nobody lacks a contrast, that is the paired t interval of the subjects' means.
    """
    if not differences.size:
        return Effect()
    counts = np.isfinite(differences).sum(0)
    weights = 1 / (counts * len(counts))
    shares = np.nansum(differences * weights, axis=1)
    error = nan
    if counts.min() > 1:
        residuals = (differences - np.nanmean(differences, axis=0)) * weights * np.sqrt(counts / (counts - 1))
        error = float(np.linalg.norm(np.nansum(residuals, axis=1)))
    return _effect(len(shares), shares.sum(), error, sign_flip_p(shares))


def sign_flip_p(values: np.ndarray) -> float:
    """The chance of a sum as far from zero under random signs: exact for few values, otherwise seeded."""
    observed = abs(values.sum()) - 1e-9 * np.abs(values).sum()
    if len(values) <= EXACT_SUBJECTS:
        sums = np.zeros(1)
        for value in values:
            sums = np.concatenate([sums + value, sums - value])
        return float(np.mean(np.abs(sums) >= observed))
    # One random byte flips eight values at once, through a table of their 256 signed sums.
    signs = 2.0 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1) - 1
    rng, sums = np.random.default_rng(0), np.zeros(RANDOM_FLIPS)
    for eight in np.pad(values, (0, -len(values) % 8)).reshape(-1, 8):
        sums += (signs @ eight)[rng.integers(256, size=RANDOM_FLIPS, dtype=np.uint8)]
    return (1 + int(np.sum(np.abs(sums) >= observed))) / (1 + RANDOM_FLIPS)


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def subjects_needed(tests: int = 1) -> int:
    """The fewest subjects with whom one of that many Holm-corrected tests can be under `ALPHA`."""
    return floor(log2(2 * tests / ALPHA)) + 1


def _effect(n: int, delta: float, standard_error: float, p: float) -> Effect:
    margin = stats.t.ppf(0.975, max(1, n - 1)) * standard_error
    return Effect(n, float(delta), float(delta - margin), float(delta + margin), p)
