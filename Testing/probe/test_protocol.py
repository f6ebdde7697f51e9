from itertools import pairwise, product

import numpy as np
import pytest
from scipy import stats
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.metrics import balanced_accuracy_score, mean_absolute_error
from sklearn.pipeline import make_pipeline

from palettelab.probe.forest import fit_fold, new_forest
from palettelab.probe.protocol import Protocol, split
from palettelab.probe.scores import Outcome, chance, compare, score
from palettelab.probe.similarity import cka, clustered, feature_correlation, standardised
from simulated_tables import target

AB = ("a", "b")


@pytest.mark.parametrize("seed", range(8))
def test_no_subject_or_group_straddles_a_split(seed):
    rng = np.random.default_rng(seed)
    people = np.repeat(np.arange(count := rng.integers(14, 90)), rng.integers(1, 4, count))
    units = people % 7 if seed % 2 else people
    values, classes = (people % 3 == 0, AB) if seed % 4 < 2 else (rng.normal(size=len(people)), ())
    made = target(values, classes, people.astype(str), units.astype(str) if seed % 2 else ())
    folds = [split(made, Protocol(), seed, fold) for fold in range(5)]
    for fold in folds:
        sides = [set(units[part]) for part in (fold.train[-1], fold.test, fold.held_out)]
        assert sum(map(len, sides)) == len(set(units)) == len(set().union(*sides)) and len(fold.test)
        assert all(set(small) <= set(large) for small, large in pairwise(fold.train))
        assert np.array_equal(fold.held_out, folds[0].held_out)
    everyone = np.concatenate([folds[0].held_out, *(fold.test for fold in folds)])
    assert sorted(everyone) == list(range(len(people)))


def test_every_part_has_the_classes_in_proportion_and_the_stated_size():
    made = target(np.arange(1000) < 100, AB)
    parts = split(made, Protocol(), 3, 1)
    assert [len(train) for train in parts.train] == [7, 36, 72, 108, 180, 288, 432, 576, 720]
    assert (len(parts.test), len(parts.held_out)) == (180, 100)
    for part in (*parts.train, parts.test, parts.held_out):
        assert made.truth[part].sum() >= 1 and abs(made.truth[part].sum() - len(part) / 10) <= 1
    assert set(split(made, Protocol(), 4, 1).held_out) != set(parts.held_out)


def test_the_order_of_the_rows_does_not_change_the_splits():
    ages, names = np.random.default_rng(0).normal(size=50), np.arange(50).astype(str)
    first, second = (split(target(ages[::s], (), names[::s]), Protocol(), 0, 2) for s in (1, -1))
    assert set(names[first.test]) == set(names[::-1][second.test])
    assert set(names[first.train[4]]) == set(names[::-1][second.train[4]])


@pytest.mark.parametrize("classes", [AB, ()])
def test_a_fold_is_scikit_learns_forest_with_gaps_filled_from_the_training_rows(classes):
    rng = np.random.default_rng(0)
    features = rng.lognormal(size=(90, 9)).astype(np.float32)
    made = target(features[:, 0] > 1.5 if classes else features[:, 0], classes)
    features[rng.random(features.shape) < 0.3] = np.nan
    protocol = Protocol(fractions=(0.3, 1), trees=8)
    fit, parts = fit_fold(features, made, protocol, 1, 2), split(made, protocol, 1, 2)
    settings = {"max_depth": 6, "min_samples_split": 5, "max_features": "sqrt"}
    settings["random_state"] = new_forest(made, 8, 1, 2).random_state
    plain = RandomForestClassifier(8, class_weight="balanced") if classes else RandomForestRegressor(8)
    pipeline = make_pipeline(SimpleImputer(strategy="median"), plain.set_params(**settings))
    metric, outcome = (
        balanced_accuracy_score if classes else mean_absolute_error,
        Outcome(made, {(1, 2): fit}),
    )
    for held_out, rows in enumerate((parts.test, parts.held_out)):
        predicted = [pipeline.fit(features[t], made.truth[t]).predict(features[rows]) for t in parts.train]
        expected = [metric(made.truth[rows], one) for one in predicted]
        assert outcome.fold_scores(fit, bool(held_out)) == pytest.approx(expected)


def test_a_subject_counts_once_and_an_absent_class_leaves_no_score():
    made = target([0, 0, 0, 0, 1], AB, "xxxyz")
    assert score(made, np.array([1.0, 1, 1, 0, 1])) == 0.75
    assert np.isnan(score(made, np.array([1, 1, 1, 0, np.nan])))
    assert chance(made) == 0.5 and chance(target([1, 2, 9])) == pytest.approx(8 / 3)


def test_shuffled_targets_score_at_chance_even_when_visits_repeat_a_subject():
    rng, protocol, scores = np.random.default_rng(0), Protocol(folds=3, fractions=(1,), trees=5), []
    people = np.repeat(np.arange(150), 2)
    for _ in range(6):
        made = target(rng.permutation(np.arange(150) < 45)[people], AB, people.astype(str))
        features = rng.normal(size=(150, 5)).astype(np.float32)[people]
        scores.append(
            Outcome(made, {(0, k): fit_fold(features, made, protocol, 0, k) for k in range(3)}).score
        )
    assert np.mean(scores) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("classes", [AB, ()])
def test_the_swap_test_is_scipys_on_swapped_predictions(classes):
    rng = np.random.default_rng(1)
    truth = np.array([0, 0, 0, 0, 0, 1, 1, 1]) if classes else rng.normal(size=8)
    first, second = (rng.integers(2, size=8) if classes else truth + rng.normal(size=8) * s for s in (1, 3))

    def metric(predicted):
        hits = [np.mean(predicted[truth == k] == k) for k in range(len(classes))]
        return np.mean(hits) if classes else np.abs(predicted - truth).mean()

    expected = stats.permutation_test(
        (first, second), lambda a, b: metric(a) - metric(b), permutation_type="samples"
    )
    marks = [(one == truth) * 1.0 if classes else np.abs(one - truth) for one in (first, second)]
    found = compare(target(truth, classes), *marks, 9999)
    assert (found.delta, found.p_swap) == pytest.approx((expected.statistic, expected.pvalue))
    assert found.p >= found.p_swap
    if not classes:
        low, high = stats.ttest_rel(*marks).confidence_interval()
        assert found.ci_high - found.ci_low == pytest.approx(2**0.5 * (high - low))


def test_true_nulls_are_rejected_one_time_in_twenty():
    """Independent errors for the plain test; for the other, errors that come in equal pairs."""
    rng, made = np.random.default_rng(0), target(np.arange(60))
    alone = [compare(made, *rng.exponential(size=(2, 60)), 199).p_swap for _ in range(500)]
    paired = [compare(made, *rng.exponential(size=(2, 30)).repeat(2, 1), 199) for _ in range(500)]
    assert np.mean(np.array(alone) <= 0.05) == pytest.approx(0.05, abs=0.025)
    assert np.mean([one.p <= 0.05 for one in paired]) == pytest.approx(0.05, abs=0.025)
    assert np.mean([one.p_swap <= 0.05 for one in paired]) > 0.1


def test_visits_and_groups_are_swapped_whole():
    better, worse = np.zeros(40), np.ones(40)
    assert compare(target(np.arange(40)), better, worse, 9999).p_swap == 1 / 10000
    assert compare(target(np.arange(40), subjects="abcd" * 10), better, worse, 9999).p_swap == 1 / 8
    assert compare(target(np.arange(40), groups="abcde" * 8), better, worse, 9999).p_swap == 1 / 16


@pytest.mark.parametrize(("subjects", "width"), list(product((12, 40), (5, 30))))
def test_cka_has_its_definition_and_its_chance(subjects, width):
    rng, names = np.random.default_rng(0), [f"{n:02}" for n in range(subjects)]
    a, b = (standardised(rng.normal(3, 2, (subjects, size)), names) for size in (width, 7))
    centre = np.eye(subjects) - 1 / subjects

    def hsic(x, y):
        return np.trace(x @ x.T @ centre @ y @ y.T @ centre)

    assert cka(a, b).cka == pytest.approx(hsic(a, b) / np.sqrt(hsic(a, a) * hsic(b, b)))
    assert cka(a, b).chance == pytest.approx(
        np.mean([cka(a, rng.permutation(b)).cka for _ in range(300)]), 0.03
    )
    assert cka(a, 3 * a @ stats.ortho_group.rvs(width, random_state=0)).cka == pytest.approx(1)


def test_clustering_puts_correlated_features_together_and_leaves_dead_ones_out():
    rng, names = np.random.default_rng(0), [f"{n:02}" for n in range(50)]
    values = np.tile(rng.normal(size=(50, 2)), 3) + 0.2 * rng.normal(size=(50, 6))
    first, second = (standardised(np.c_[v, np.full(50, 0.1)], names) for v in (values, values**3))
    order = clustered(first)
    assert sorted(order) == list(range(6)) and np.count_nonzero(np.diff(order % 2)) == 1
    assert feature_correlation(first, second) == pytest.approx(
        np.median([stats.pearsonr(column, column**3)[0] for column in values.T])
    )
