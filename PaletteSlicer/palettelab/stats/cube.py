"""Scores as dense arrays, so that every label and metric is averaged and tested at once."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from palettelab.stats.paired import mean
from palettelab.stats.scores import ALL_LABELS, POOLED, present_metrics


class Cube:
    """The scores of one dataset and training contrast, for each value of the column `by`.

    `cases` holds [scans, labels, metrics], averaged over seeds and folds, with NaN where there is no score.
    """

    def __init__(self, scores: pd.DataFrame, metrics: Sequence[str] = (), by: str = "arm") -> None:
        self.train_contrast: str = scores["train_contrast"].iloc[0]
        self.metrics = list(metrics) or present_metrics(scores)
        (subject, self.subjects), (contrast, self.contrasts), (label, self.labels) = (
            _numbered(scores[column]) for column in ("subject", "contrast", "label")
        )
        slot = subject * len(self.contrasts) + contrast
        _, first, scan = np.unique(
            slot * len(scores) + _numbered(scores["scan"])[0], return_index=True, return_inverse=True
        )
        self._slots, self._starts = np.unique(slot[first], return_index=True)
        key, names = pd.factorize(scores[by])
        shape = (len(names), len(first), len(self.labels))
        means = scores[self.metrics].groupby(np.ravel_multi_index((key, scan, label), shape)).mean()
        cases = np.full((np.prod(shape), len(self.metrics)), np.nan)
        cases[means.index] = means.to_numpy()
        self.cases = dict(zip(names, cases.reshape(*shape, len(self.metrics)), strict=True))
        self.unseen = np.array(self.contrasts) != self.train_contrast
        self.contrast_axis, self.label_axis = [*self.contrasts, POOLED], [*self.labels, ALL_LABELS]

    def per_subject(self, cases: np.ndarray) -> np.ndarray:
        """[subjects, `contrast_axis`, `label_axis`, metrics], averaged over scans, labels, then contrasts."""
        counts = np.add.reduceat(np.isfinite(cases), self._starts, dtype=int)
        values = np.full((len(self.subjects) * len(self.contrasts), *cases.shape[1:]), np.nan)
        sums = np.add.reduceat(np.nan_to_num(cases), self._starts)
        values[self._slots] = sums / np.where(counts, counts, np.nan)
        values = values.reshape(len(self.subjects), len(self.contrasts), *cases.shape[1:])
        values = np.concatenate([values, mean(values, 2)[:, :, None]], axis=2)
        return np.concatenate([values, mean(values[:, self.unseen], 1)[:, None]], axis=1)

    def differences(self, arm: str, against: str) -> np.ndarray:
        """Per subject, on the scans and labels that both arms scored."""
        return self.per_subject(self.cases[arm] - self.cases.get(against, np.nan))


def _numbered(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    codes, names = pd.factorize(column, sort=True)
    return codes, list(names)
