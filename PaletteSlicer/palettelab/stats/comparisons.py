"""Compares arms per contrast and label. Everything is averaged within a subject first."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from palettelab.stats.paired import holm, macro_effect, paired_effect
from palettelab.stats.scores import ALL_LABELS, CASE, MACRO, POOLED, present_metrics

COLUMNS = (
    *("arm", "against", "train_contrast", "contrast", "label", "metric"),
    *("n", "delta", "ci_low", "ci_high", "p", "p_holm"),
)


def paired_cases(scores: pd.DataFrame, arm: str, against: str, metric: str) -> pd.DataFrame:
    """Two arms' columns for each scan and label that both scored, averaged over seeds and folds."""
    sides = {name: scores[scores["arm"] == name].groupby(CASE)[metric].mean() for name in (against, arm)}
    return pd.concat(sides, axis=1).dropna()


def per_subject(cases: pd.Series) -> pd.DataFrame:
    """Subjects by contrasts, of the mean over each subject's scans and then labels."""
    by_label = cases.groupby(["subject", "contrast", "label"]).mean()
    return by_label.groupby(["subject", "contrast"]).mean().unstack("contrast")


def subject_means(scores: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Subjects by contrasts, for the rows of one arm."""
    return per_subject(scores.groupby(CASE)[metric].mean().dropna())


def pool(by_contrast: pd.DataFrame, train_contrast: str) -> pd.Series:
    """Each subject's mean over their unseen contrasts."""
    return by_contrast.drop(columns=train_contrast, errors="ignore").mean(axis=1).dropna()


def compare_arms(scores: pd.DataFrame, against: str) -> pd.DataFrame:
    """Every other arm minus `against`."""
    records = []
    for train_contrast, trained in scores.groupby("train_contrast", sort=False):
        for arm in trained["arm"].unique():
            for metric in present_metrics(trained) if arm != against else ():
                pairs = paired_cases(trained, arm, against, metric)
                differences = pairs[arm] - pairs[against]
                shared = {"arm": arm, "against": against, "train_contrast": train_contrast, "metric": metric}
                groups = {**dict(list(differences.groupby("label"))), ALL_LABELS: differences}
                for label, chosen in groups.items():
                    effects = _contrast_effects(per_subject(chosen), train_contrast)
                    records += [{**shared, "label": label, **effect} for effect in effects]
    return pd.DataFrame(records, columns=list(COLUMNS))


def _contrast_effects(differences: pd.DataFrame, train_contrast: str) -> Iterator[dict[str, Any]]:
    """Holm's family is the unseen contrasts. Each of the other rows is a test of its own."""
    effects = {
        contrast: paired_effect(column.dropna().to_numpy()) for contrast, column in differences.items()
    }
    unseen = [contrast for contrast in effects if contrast != train_contrast]
    adjusted = dict(zip(unseen, holm([effects[contrast].p for contrast in unseen]), strict=True))
    effects[POOLED] = paired_effect(pool(differences, train_contrast).to_numpy(np.float64))
    effects[MACRO] = macro_effect(differences[unseen].dropna(how="all").to_numpy(np.float64))
    for contrast, effect in effects.items():
        yield {"contrast": contrast, **asdict(effect), "p_holm": adjusted.get(contrast, effect.p)}
