"""How alike two sets of features are across the same subjects."""

from collections.abc import Sequence
from math import nan
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from palettelab.stats.paired import mean

MOST_DRAWN = 1024


class Alignment(NamedTuple):
    """Linear CKA, and its mean if the subjects of one side were shuffled: with few subjects, far from 0."""

    cka: float
    chance: float


def standardised(values: np.ndarray, subjects: Sequence[str]) -> np.ndarray:
    """Each subject's first visit, z-scored. A gap, and all of a feature that never varies, is 0."""
    own = values[np.unique(subjects, return_index=True)[1]].astype(float)
    centred = np.nan_to_num(own - mean(own, 0))
    spread = centred.std(0)
    return centred / np.where(spread > 1e-9 * np.abs(np.nan_to_num(own)).max(0), spread, np.inf)


def cka(first: np.ndarray, second: np.ndarray) -> Alignment:
    """Of centred columns."""
    if len(first) < max(first.shape[1], second.shape[1]):
        a, b = first @ first.T, second @ second.T
        shared = (a * b).sum()
    else:
        a, b, shared = first.T @ first, second.T @ second, ((first.T @ second) ** 2).sum()
    scale = np.linalg.norm(a) * np.linalg.norm(b) or nan
    return Alignment(float(shared / scale), float(a.trace() * b.trace() / (len(first) - 1) / scale))


def feature_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """The median Pearson correlation of a feature with itself, over those that vary on both sides."""
    varies = first.any(0) & second.any(0)
    return float(np.median((first * second).mean(0)[varies])) if varies.any() else nan


def clustered(values: np.ndarray) -> np.ndarray:
    """The columns that vary, in the order of average linkage on 1 − r. Of too many, an even sample."""
    columns = np.flatnonzero(values.any(0))
    if len(columns) > MOST_DRAWN:
        columns = columns[np.arange(MOST_DRAWN) * len(columns) // MOST_DRAWN]
    if len(columns) < 3:
        return columns
    distances = np.clip(1 - np.corrcoef(values[:, columns].T), 0, 2)
    return columns[leaves_list(linkage(squareform(distances, checks=False), "average"))]
