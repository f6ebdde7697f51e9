"""All that the report says, worked out from a results folder."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np

from palettelab.probe.protocol import Target
from palettelab.probe.results import Dataset, FeatureSet, Manifest, read_arrays, read_fit
from palettelab.probe.scores import Comparison, Outcome, compare
from palettelab.probe.similarity import Alignment, cka, feature_correlation, standardised
from palettelab.stats.paired import ALPHA

REFERENCE, PREPROCESSING = "reference", "preprocessing"
SCORE_COLUMNS = ("features", "target", "fraction", "seed", "fold", "metric", "value", "dataset", "trained_on")
TEST_COLUMNS = (
    *("dataset", "family", "features", "against", "target", "metric"),
    *("n", "delta", "ci_low", "ci_high", "p_swap", "p", "p_bonferroni"),
)
SIMILARITY_COLUMNS = ("dataset", "features", "other", "variant", "cka", "chance", "correlation")


@dataclass(frozen=True)
class Test:
    """`family_size` counts the tests that the whole probe plans in this one's family."""

    family: str
    features: str
    against: str
    target: Target
    result: Comparison
    family_size: int

    @property
    def p_bonferroni(self) -> float:
        return min(1.0, self.result.p * self.family_size)

    @property
    def verdict(self) -> int:
        """1 if `features` is better, -1 if it is worse, and 0 if the test cannot tell."""
        gain = self.result.delta if self.target.classes else -self.result.delta
        return int(np.sign(gain)) if self.p_bonferroni < ALPHA else 0


@dataclass(frozen=True)
class Likeness:
    """Between two sets, or with `variant` between a set and itself on PALETTE variants of the scans."""

    features: str
    other: str
    variant: int | None
    alignment: Alignment
    correlation: float | None
    """Of each feature with itself, where both sides are of one encoder."""


def planned_pairs(dataset: Dataset) -> dict[str, list[tuple[str, str]]]:
    same = [
        (b.name, a.name) for a, b in combinations(dataset.sets, 2) if a.encoder and a.encoder == b.encoder
    ]
    others = [(one.name, dataset.reference) for one in dataset.sets if one.name != dataset.reference]
    return {REFERENCE: others, PREPROCESSING: same}


class Findings:
    """Of one dataset. `outcomes` are by features and target, and hold only those with every fold done."""

    def __init__(self, folder: Path, manifest: Manifest, dataset: Dataset) -> None:
        self.folder, self.manifest, self.dataset = folder, manifest, dataset
        self.outcomes: dict[tuple[str, str], Outcome] = {}
        folds = list(product(manifest.protocol.seeds, range(manifest.protocol.folds)))
        for features, target in product(dataset.sets, dataset.targets):
            paths = {fold: folder / manifest.fit_file(features, target, *fold) for fold in folds}
            fits = {fold: fit for fold, path in paths.items() if (fit := read_fit(path))}
            if len(fits) == len(folds):
                self.outcomes[features.name, target.name] = Outcome(target, fits)

    def of(self, target: Target) -> dict[str, Outcome]:
        return {features: one for (features, name), one in self.outcomes.items() if name == target.name}

    def family_size(self, family: str) -> int:
        return sum(len(planned_pairs(one)[family]) * len(one.targets) for one in self.manifest.datasets)

    @cached_property
    def tests(self) -> list[Test]:
        tests, permutations = [], self.manifest.protocol.permutations
        for (family, pairs), target in product(planned_pairs(self.dataset).items(), self.dataset.targets):
            # With groups, all of a class may have been held out, which leaves no score.
            done = {name: one for name, one in self.of(target).items() if not np.isnan(one.score)}
            for name, against in pairs:
                if name in done and against in done:
                    result = compare(target, done[name].tested, done[against].tested, permutations)
                    tests.append(Test(family, name, against, target, result, self.family_size(family)))
        return tests

    def tests_of(self, family: str, target: Target | None = None) -> list[Test]:
        return [one for one in self.tests if one.family == family and (not target or one.target is target)]

    @cached_property
    def standard(self) -> dict[str, np.ndarray]:
        return {
            one.name: standardised(self._arrays(one)["values"], self.dataset.subjects)
            for one in self.dataset.sets
        }

    @cached_property
    def likenesses(self) -> list[Likeness]:
        found, values, subjects = [], self.standard, np.array(self.dataset.subjects)
        for first, second in combinations(self.dataset.sets, 2):
            a, b = values[first.name], values[second.name]
            correlation = (
                feature_correlation(a, b) if first.encoder and first.encoder == second.encoder else None
            )
            found.append(Likeness(first.name, second.name, None, cka(a, b), correlation))
        for one in self.dataset.sets:
            arrays = self._arrays(one)
            for number, variant in enumerate(arrays.get("variants", ())):
                if (made := ~np.isnan(variant).all(1)).sum() > 2:
                    a, b = (
                        standardised(side[made], subjects[made].tolist())
                        for side in (arrays["values"], variant)
                    )
                    found.append(Likeness(one.name, one.name, number, cka(a, b), feature_correlation(a, b)))
        return found

    @cached_property
    def score_records(self) -> list[dict[str, Any]]:
        records, fractions, dataset = [], self.manifest.protocol.fractions, self.dataset.name
        for (features, target), outcome in self.outcomes.items():
            for ((seed, fold), fit), held_out in product(outcome.fits.items(), (False, True)):
                if not held_out or len(fit.held_out):
                    metric = "held_out_" * held_out + outcome.target.metric
                    curve = zip(fractions, outcome.fold_scores(fit, held_out), fit.trained_on, strict=True)
                    for fraction, value, size in curve:
                        row = features, target, fraction, seed, fold, metric, value, dataset, int(size)
                        records.append(dict(zip(SCORE_COLUMNS, row, strict=True)))
        return records

    def test_records(self) -> Iterator[dict[str, Any]]:
        for test in self.tests:
            named = {"dataset": self.dataset.name, "target": test.target.name, "metric": test.target.metric}
            yield vars(test) | asdict(test.result) | named | {"p_bonferroni": test.p_bonferroni}

    def similarity_records(self) -> Iterator[dict[str, Any]]:
        return (
            vars(one) | one.alignment._asdict() | {"dataset": self.dataset.name} for one in self.likenesses
        )

    def _arrays(self, features: FeatureSet) -> dict[str, np.ndarray]:
        return read_arrays(self.folder / features.file)
