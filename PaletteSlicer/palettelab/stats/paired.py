"""Tests and intervals for per-subject differences.

Subjects lie along the first axis, NaN stands for a subject without a score, and each column is one test.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from math import floor, log2, nan

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

ALPHA = 0.05
EXACT_SUBJECTS, EXACT_WITHOUT_TIES = 16, 50
RANDOM_FLIPS = 99_999
ROUNDING = 12  # decimals; equal scores must tie, whatever order they were summed in
_FLIPS_AT_ONCE = 1024


@dataclass(frozen=True)
class Effect:
    """A mean difference over `n` subjects, with its 95% interval and two-sided p-value."""

    n: int = 0
    delta: float = nan
    ci_low: float = nan
    ci_high: float = nan
    p: float = nan


def paired_effect(differences: np.ndarray) -> Effect:
    n, *rest = paired_effects(differences[:, None])[:, 0].tolist()
    return Effect(int(n), *rest)


def paired_effects(differences: np.ndarray) -> np.ndarray:
    """`Effect`'s fields by columns: a paired t interval, and a Wilcoxon test without zero differences."""
    differences = np.round(differences, ROUNDING)
    n, delta = np.isfinite(differences).sum(0), mean(differences, 0)
    variance = mean((differences - delta) ** 2, 0) / np.where(n > 1, n - 1, nan)
    return _effects(n, delta, np.sqrt(variance), _wilcoxon_p(np.nan_to_num(differences)))


def macro_effects(differences: np.ndarray, flips: int = RANDOM_FLIPS) -> np.ndarray:
    """The unweighted mean over contrasts, of [subjects, contrasts, columns].

    The test flips all of a subject's signs together, and the interval's variance is clustered by subject.
    Where nobody lacks a contrast, that is the paired t interval of the subjects' means.
    """
    scored = np.isfinite(differences)
    counts = scored.sum(0)
    weights = 1 / np.maximum(counts * (counts > 0).sum(0), 1)
    shares = np.nansum(np.round(differences, ROUNDING) * weights, axis=1)
    residuals = (differences - mean(differences, 0)) * weights * np.sqrt(counts / np.maximum(counts - 1, 1))
    error = np.where((counts == 1).any(0), nan, np.linalg.norm(np.nansum(residuals, axis=1), axis=0))
    return _effects(scored.any(1).sum(0), shares.sum(0), error, sign_flip_p(shares, flips))


def sign_flip_p(values: np.ndarray, flips: int = RANDOM_FLIPS, dependence: float = 1) -> np.ndarray:
    """The chance of a sum as far from zero under random signs: exact for few values, otherwise seeded.

    `dependence` is the factor by which the sum's variance exceeds that of independent values.
    """
    counts = np.count_nonzero(values, axis=0)
    values = np.take_along_axis(values, np.argsort(values == 0, axis=0, kind="stable"), axis=0)
    observed = np.abs(values.sum(0)) / np.sqrt(dependence) - 1e-9 * np.abs(values).sum(0)
    sizes, p = np.where(counts > EXACT_SUBJECTS, len(values), counts), np.ones(len(counts))
    for size in np.unique(sizes[sizes > 1]):
        chosen, exact = sizes == size, size <= EXACT_SUBJECTS
        own, least = values[:size, chosen].T, observed[chosen, None]
        blocks = _every_sign(size) if exact else _random_signs(size, flips)
        beyond = sum(np.count_nonzero(np.abs(own @ signs) >= least, axis=1) for signs in blocks)
        p[chosen] = beyond / 2 ** (size - 1) if exact else (1 + beyond) / (1 + flips)
    return p


def holm(p_values: ArrayLike) -> np.ndarray:
    """Each column is a family, of which NaN is no member."""
    p = np.asarray(p_values, float)
    order = np.argsort(p, axis=0)
    left = np.isfinite(p).sum(0) - np.indices(p.shape)[0]
    adjusted = np.empty_like(p)
    np.put_along_axis(adjusted, order, np.maximum.accumulate(np.sort(p, axis=0) * left), axis=0)
    return np.minimum(adjusted, 1)


def subjects_needed(tests: int = 1) -> int:
    """The fewest subjects with whom one of that many Holm-corrected tests can be under `ALPHA`."""
    return floor(log2(2 * tests / ALPHA)) + 1


def mean(values: np.ndarray, axis: int) -> np.ndarray:
    """The mean of what is not NaN; unlike NumPy's, silent where that is nothing."""
    counts = np.isfinite(values).sum(axis)
    return np.nansum(values, axis) / np.where(counts, counts, nan)


def _wilcoxon_p(differences: np.ndarray) -> np.ndarray:
    """Exact where SciPy's is, and with ties up to `EXACT_SUBJECTS`; otherwise its normal approximation."""
    n = np.count_nonzero(differences, axis=0)
    ranks = np.sign(differences) * (stats.rankdata(np.abs(differences), axis=0) - (len(differences) - n))
    total, squares = np.abs(ranks.sum(0)), (ranks**2).sum(0)
    tied = squares != n * (n + 1) * (2 * n + 1) // 6
    p = 2 * special.ndtr(-total / np.sqrt(np.maximum(squares, 1)))
    for size in np.unique(n[~tied & (n <= EXACT_WITHOUT_TIES)]):
        chosen = ~tied & (n == size)
        p[chosen] = _rank_sum_tail(size)[((size * (size + 1) / 2 - total[chosen]) / 2).astype(int)]
    few = tied & (n <= EXACT_SUBJECTS)
    p[few] = sign_flip_p(ranks[:, few])
    return p


@cache
def _rank_sum_tail(n: int) -> np.ndarray:
    """The two-sided p-value for each value of the smaller rank sum."""
    chances = np.ones(1)
    for rank in range(1, n + 1):
        chances = (np.pad(chances, (0, rank)) + np.pad(chances, (rank, 0))) / 2
    return np.minimum(2 * chances.cumsum(), 1)


def _every_sign(size: int) -> Iterator[np.ndarray]:
    """The last sign stays, since flipping all of them changes no distance from zero."""
    patterns = np.arange(2 ** (size - 1))
    for start in range(0, len(patterns), _FLIPS_AT_ONCE):
        yield 1.0 - 2 * (patterns[start : start + _FLIPS_AT_ONCE] >> np.arange(size)[:, None] & 1)


def _random_signs(size: int, flips: int) -> Iterator[np.ndarray]:
    for start in range(0, flips, _FLIPS_AT_ONCE):
        bits = np.random.default_rng(start).integers(2, size=(size, _FLIPS_AT_ONCE), dtype=bool)
        yield 1.0 - 2.0 * bits[:, : flips - start]


def _effects(n: np.ndarray, delta: np.ndarray, standard_error: np.ndarray, p: np.ndarray) -> np.ndarray:
    sizes, which = np.unique(n, return_inverse=True)
    margin = special.stdtrit(np.maximum(1, sizes - 1), 0.975)[which] * standard_error
    return np.stack([n, *np.where(n > 0, [delta, delta - margin, delta + margin, p], nan)])
