"""The probe itself: scikit-learn's random forest, on one fold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from palettelab.probe.protocol import Protocol, Target, split

FOREST = {"max_depth": 6, "min_samples_split": 5, "max_features": "sqrt"}


@dataclass(frozen=True)
class Fit:
    """One fold's learning curve. `test` and `held_out` are visits of the target."""

    test: np.ndarray
    held_out: np.ndarray
    predicted: np.ndarray
    """Fractions by visits, those of `test` first."""
    trained_on: np.ndarray
    """The number of subjects, for each fraction."""


def new_forest(target: Target, trees: int, seed: int, fold: int) -> Any:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    state = int(np.random.SeedSequence([seed, fold]).generate_state(1)[0])
    if target.classes:
        return RandomForestClassifier(trees, class_weight="balanced", random_state=state, **FOREST)
    return RandomForestRegressor(trees, random_state=state, **FOREST)


def fit_fold(features: np.ndarray, target: Target, protocol: Protocol, seed: int, fold: int) -> Fit:
    """A forest spends much of its time in Python, so it gets one thread, and folds run side by side."""
    parts, own = split(target, protocol, seed, fold), features[target.rows]
    unseen = own[np.concatenate([parts.test, parts.held_out])]
    by_size: dict[int, np.ndarray] = {}
    for train in parts.train:
        if len(train) not in by_size:  # small fractions of few subjects are the same set
            known, asked = impute(own[train], unseen)
            forest = new_forest(target, protocol.trees, seed, fold)
            by_size[len(train)] = forest.fit(np.asfortranarray(known), target.truth[train]).predict(asked)
    predicted = np.array([by_size[len(train)] for train in parts.train], float)
    sizes = np.array([len(np.unique(target.people[train])) for train in parts.train])
    return Fit(parts.test, parts.held_out, predicted, sizes)


def impute(train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gaps in both get the median of the training rows alone."""
    if not (np.isnan(train).any() or np.isnan(test).any()):
        return train, test
    medians = np.nanmedian(np.where(np.isnan(train).all(0), 0, train), axis=0)
    return np.where(np.isnan(train), medians, train), np.where(np.isnan(test), medians, test)
