from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import palettelab as pl
from palettelab.stats.comparisons import compare_arms
from palettelab.stats.paired import Effect, holm, macro_effects, paired_effect, paired_effects, sign_flip_p
from simulated_scores import read_scores, simulate

HEADER = "arm,seed,fold,subject,train_contrast,contrast,label,dice,hd95"


def table(tmp_path, *lines, header=HEADER):
    (tmp_path / "scores.csv").write_text("\n".join([header, *lines]), "utf-8")
    return read_scores(tmp_path / "scores.csv")


def macro_effect(differences):
    return Effect(*macro_effects(differences[..., None])[:, 0])


@pytest.mark.parametrize("n", [2, 5, 8, 16, 17, 40, 50, 51, 80])
def test_the_paired_effect_equals_scipys(n):
    differences = np.random.default_rng(n).normal(0.3, 1, n)
    with_zeros = np.append(differences, [0, 0])
    effect = paired_effect(with_zeros)
    assert effect.p == pytest.approx(stats.wilcoxon(differences).pvalue)
    assert (effect.ci_low, effect.ci_high) == pytest.approx(
        stats.ttest_1samp(with_zeros, 0).confidence_interval()
    )


def test_ties_no_differences_and_single_subjects():
    tied = np.array([1.0, 1, -1, 2, 2, 3, -3, 4])
    assert paired_effect(tied).p == pytest.approx(
        stats.wilcoxon(tied, method=stats.PermutationMethod()).pvalue
    )
    assert paired_effect(np.zeros(5)).p == paired_effect(np.array([0.1 + 0.2 - 0.3] * 9)).p == 1
    assert np.isnan(paired_effect(np.ones(1)).ci_low)


def test_columns_with_gaps_ties_and_zeros_are_each_tested_as_if_alone():
    rng = np.random.default_rng(0)
    differences = rng.normal(0.3, 1, (60, 40))
    differences[:, ::2] = differences[:, ::2].round(1)
    differences[rng.random(differences.shape) < np.linspace(0, 0.85, 40)] = np.nan
    for column, (n, delta, low, high, p) in zip(differences.T, paired_effects(differences).T, strict=True):
        own = column[np.isfinite(column)]
        changed = own[own != 0]
        if len(changed) > 16:
            is_exact = len(changed) == len(set(np.abs(changed))) <= 50  # SciPy 1.13 would overlook the ties
            assert p == pytest.approx(
                stats.wilcoxon(changed, method="exact" if is_exact else "approx").pvalue
            )
        else:
            ranks = np.sign(changed) * stats.rankdata(np.abs(changed))
            sums = np.array(list(product((1, -1), repeat=len(ranks)))) @ ranks
            assert p == pytest.approx(np.mean(np.abs(sums) >= abs(ranks.sum())))
        expected = (len(own), own.mean(), *stats.ttest_1samp(own, 0).confidence_interval())
        assert (n, delta, low, high) == pytest.approx(expected)


def test_ragged_scores_are_paired_and_averaged_as_pandas_does_it(tmp_path):
    rows = simulate({"a": 0, "b": 0.02}, contrasts=("T1", "T2", "CT"), labels="123", seeds=2, noise=0.05)
    again = rows.assign(scan=rows["scan"] + ".2", dice=rows["dice"] / 2)
    rows = pd.concat([rows, again, again.assign(dataset="other")]).sample(frac=0.5, random_state=0)
    rows.to_csv(tmp_path / "s.csv", index=False)
    found = compare_arms(read_scores(tmp_path / "s.csv"), "a").set_index(["dataset", "contrast", "label"])
    cases = rows.pivot_table("dice", ["dataset", "contrast", "label", "subject", "scan"], "arm").dropna()
    by_label = (cases["b"] - cases["a"]).groupby(["dataset", "contrast", "label", "subject"]).mean()
    by_contrast = by_label.groupby(["dataset", "contrast", "subject"]).mean()
    pooled = by_contrast.drop("T1", level="contrast").groupby(["dataset", "subject"]).mean()
    expected = dict(list(by_label.groupby(["dataset", "contrast", "label"])))
    expected |= {(*key, "all"): own for key, own in by_contrast.groupby(["dataset", "contrast"])}
    expected |= {(key, "pooled", "all"): own for key, own in pooled.groupby("dataset")}
    for key, own in expected.items():
        assert found.loc[key, ["n", "delta"]].tolist() == pytest.approx([len(own), own.mean()])


def test_holm_equals_a_worked_example():
    assert holm([0.02, np.nan, 0.01]) == pytest.approx([0.02, np.nan, 0.02], nan_ok=True)
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_random_sign_flips_agree_with_the_binomial():
    assert sign_flip_p(np.repeat([1.0, -1], [20, 10])[:, None])[0] == pytest.approx(
        stats.binomtest(20, 30).pvalue, abs=0.004
    )


def test_macro_weighs_contrasts_equally_and_flips_whole_subjects():
    differences = np.random.default_rng(0).normal(0.5, 1, (7, 3))
    complete = macro_effect(differences)
    assert (complete.ci_low, complete.ci_high) == pytest.approx(
        stats.ttest_1samp(differences.mean(1), 0).confidence_interval()
    )
    differences[:4, 0] = np.nan
    flipped = np.abs(
        [np.nanmean(differences * np.c_[list(signs)], 0).mean() for signs in product((1, -1), repeat=7)]
    )
    effect = macro_effect(differences)
    assert (effect.delta, effect.p) == pytest.approx(
        (np.nanmean(differences, 0).mean(), np.mean(flipped >= flipped[0]))
    )


def test_intervals_and_tests_keep_their_level_when_subjects_lack_contrasts():
    rng = np.random.default_rng(0)
    differences = rng.normal(size=(500, 14, 1)) + 0.5 * rng.normal(size=(500, 14, 3))
    differences[:, :5, 0] = differences[:, 9:, 1] = np.nan
    effects = [Effect(*column) for column in macro_effects(differences.transpose(1, 2, 0)).T]
    assert 0.025 < np.mean([effect.p < 0.05 for effect in effects]) < 0.075
    assert 0.92 < np.mean([effect.ci_low < 0 < effect.ci_high for effect in effects]) < 0.98


def test_a_subject_counts_once_however_many_contrasts_seeds_and_labels(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.uniform(0.2, 0.4, (2, 3, 8, 3, 2)) + np.array([0, 0.3]).reshape(2, 1, 1, 1, 1)
    lines = [
        f"{'ab'[a]},{seed},0,{s:03},T1,T{c + 1},{label + 1},{values[a, seed, s, c, label]},1"
        for a, seed, s, c, label in np.ndindex(values.shape)
    ]
    rows = compare_arms(table(tmp_path, *lines), "a").set_index(["metric", "label", "contrast"]).loc["dice"]
    pooled, unseen, own = (rows.loc["all", contrast] for contrast in ("pooled", "T2", "T1"))
    assert (pooled["n"], pooled["p"]) == (8, 2 / 256)
    assert pooled["delta"] == pytest.approx((values[1] - values[0])[:, :, 1:].mean())
    assert (unseen["p_holm"], own["p_holm"]) == (4 / 256, 2 / 256)
    assert rows.loc["2", "T3"]["delta"] == pytest.approx((values[1] - values[0])[:, :, 2, 1].mean())


def test_empty_references_leave_both_arms_and_summary_rows_always_exist(tmp_path):
    lines = ["a,0,0,s,T1,T1,1,0.5,2", "b,0,0,s,T1,T1,1,0.75,2", "a,0,0,s,T1,T1,2,,", "b,0,0,s,T1,T1,2,0,9"]
    rows = compare_arms(table(tmp_path, *lines), "a").query("metric == 'dice' and label == 'all'")
    assert list(zip(rows["contrast"], rows["n"], strict=True)) == [("T1", 1), ("pooled", 0), ("macro", 0)]
    assert rows["delta"].iloc[0] == 0.25


def test_a_spreadsheets_table_reads_as_the_clean_one(tmp_path):
    clean = table(tmp_path, "a,0,0,007,T1,T2,1,0.5,1.25", "a,0,0,NA,T1,T2,1,1e-3,2")
    header = f"\ufeffResults\n\n{HEADER.replace(',', ';').replace('_', ' ').upper()}"
    lines = "a;0;0;007;T1;T2;0;0,99;1", "a;0;0;007;T1;T2;1;0,5;1,25", ";;;", "A ;0,0;0.0;NA;t1;T2;1,0;0,001;2"
    saved = table(tmp_path, *lines, header=header)
    pd.testing.assert_frame_equal(saved, clean)
    assert clean["subject"].tolist() == ["007", "NA"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("b,0,0,s,T1,T2,1,85,1", "from 0 to 1"),
        ("b,0,0,s,T1,T2,1,good,1", "not a number"),
        ("a,0,0,s,T1,T2,all,0.6,1", "mean over labels"),
        ("a,0,0,s,T1,T2,1,0.6,1", "repeats"),
        ("b,0,0,s,T1,T2,1,0,", "improve the mean"),
        ("b,0,0,s,T1,T2,1,0,inf", "improve the mean"),
        ("b,0,0,s,T1,T2,1,,", "Score a miss as 0"),
        ("b,0,0,s,T1,T2,1,0,5,1,5", "more cells"),
    ],
)
def test_a_faulty_row_is_named(tmp_path, line, cause):
    with pytest.raises(pl.UserError, match=f"scores.csv, line 3: .*{cause}"):
        table(tmp_path, "a,0,0,s,T1,T2,1,0.5,1", line)


def test_optional_metrics_may_be_blank_but_not_a_misses_nsd_nor_a_percentage(tmp_path):
    header, first = "arm,subject,train_contrast,contrast,dice,nsd,lesion_f1", "a,s,T1,T1,0.5,0.5,1"
    scores = table(tmp_path, first, "a,t,T1,T1,0,0,", "b,s,T1,T1,0.5,,", header=header)
    assert scores[["nsd", "lesion_f1"]].count().tolist() == [2, 1]
    for line, cause in (("a,t,T1,T1,0,,", "no valid nsd"), ("a,t,T1,T1,0.4,40,", "nsd must be a fraction")):
        with pytest.raises(pl.UserError, match=f"line 3: .*{cause}"):
            table(tmp_path, first, line, header=header)
