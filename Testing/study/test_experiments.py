"""Ladders, screening, three views and test sets, on tiny simulated cohorts."""

import json
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import palettelab as pl
from palettelab.study.engine import run_study, stages
from palettelab.study.experiment import Experiment
from palettelab.study.manifest import read_manifest
from palettelab.study.presets import PRESETS
from phantoms import LEVELS, phantom, save


def small_cohort(root, subjects=range(6), shape=(12, 14, 12), values=(1, 2)):
    """The ball's upper half has the second label. The first three subjects are from site A."""
    for n in subjects:
        for contrast in LEVELS:
            image, ball = phantom(n, shape, contrast)
            save(root / f"sub-{n}/anat/sub-{n}_{contrast}.nii.gz", image)
        labels = ball * np.where(np.arange(shape[2]) < shape[2] // 2, *values).astype(np.uint8)
        save(root / f"sub-{n}/anat/sub-{n}_dseg.nii.gz", labels)
    (root / "participants.tsv").write_text(
        "participant_id\tSite\n" + "".join(f"sub-{n}\t{'AB'[n > 2]}\n" for n in subjects)
    )
    return root


@pytest.fixture
def study(tmp_path):
    small_cohort(tmp_path / "cohort")

    def run(text):
        (tmp_path / "study.yaml").write_text(f"cohort: cohort\nfolds: 2\n{text}")
        run_study(tmp_path / "study.yaml", tmp_path / "out", device="cpu", jobs=1)
        manifest = read_manifest(tmp_path / "out")
        assert not manifest.failures
        return pd.read_csv(tmp_path / "out/scores.csv", dtype={"subject": str, "fold": str}), manifest

    return run


def trainings(root):
    return {path: path.stat().st_mtime_ns for path in root.glob("out/runs/*/model/weights.safetensors")}


def card(root, run):
    return json.loads((root / "out" / run.model / "model.json").read_text())


def test_checkpoints_are_chosen_on_validation_subjects_and_v100_needs_no_second_training(study, tmp_path):
    scores, manifest = study(
        "train_contrast: [T1w, t2w]\nsteps: 12\nvalidation: 30%\nrecipe: palette\n"
        "arms: {a: , b: {checkpoint: V100}, c: {checkpoint: last}}\nladders: [a, b, c]"
    )
    assert len(trainings(tmp_path)) == 2 * 2 and manifest.pairs == (("c", "b"),)
    assert scores.groupby(["train_contrast", "contrast", "arm"]).size().tolist() == [12] * 12
    for run in manifest.runs:
        model, tested = card(tmp_path, run), set(scores[scores["fold"] == str(run.fold)]["subject"])
        assert list(map(len, (model["subjects"], model["validation_subjects"], tested))) == [2, 1, 3]
        assert len({*model["subjects"], *model["validation_subjects"], *tested}) == 6
        history = pd.read_csv(tmp_path / "out" / run.model / "training.csv", index_col="step")[::-1]
        column = {"a": "validation_dice", "b": "synthesised_dice"}.get(run.arm)
        assert model["steps_done"] == (history[column].idxmax() if column else 12)


def test_the_joint_arm_has_what_raised_dice_in_every_fold(study, tmp_path):
    (tmp_path / "ruin.yaml").write_text("steps: [noise: {sd: [90, 90]}]")
    scores, manifest = study(
        "train_contrast: T1w\nsteps: 30\nscreen: [ct-shift, same, ct-gamma]\n"
        "arms: [ruin.yaml, ct-shift, same: ruin.yaml, ct-gamma, joint: selected]"
    )
    dice = scores.query("contrast == 'T1w'").pivot_table("dice", "fold", "arm")
    for one in manifest.screening:
        assert one.gains == pytest.approx((dice[one.arm] - dice["ruin"]).tolist())
    assert [one.kept for one in manifest.screening] == [True, False, True]
    joint = next(run for run in manifest.runs if run.arm == "joint")
    assert [name for step in card(tmp_path, joint)["augmentation"] for name in step] == ["shift", "gamma"]
    assert len(trainings(tmp_path)) == 4 * 2


def test_three_views_with_an_outer_mask_and_a_restricted_arm(study, cli, tmp_path):
    scores, manifest = study(
        "train_contrast: T1w+T2w\nsteps: 15\nrecipe: none\nplanes: axial, coronal, sagittal\nauroc: yes\n"
        "regions: {top: 2, whole: [1, 2]}\nsplit_by: site\nlesions: yes\n"
        "arms: {all: , outer: {regions: whole}, masked: {outer_mask: outer}, b: {train_on: {site: b}}}"
    )
    assert len(trainings(tmp_path)) == 3 * 2 and set(scores["contrast"]) == {"T1w+T2w"}
    assert scores[["auroc", "lesion_dice"]].notna().all(axis=None)
    whole = scores.query("label == 'whole'").pivot_table("dice", "subject", "arm")
    assert whole["masked"].equals(whole["outer"]) and not whole["masked"].equals(whole["all"])
    assert set(scores.query("arm == 'outer'")["label"]) == {"whole"}
    noise = save(
        tmp_path / "noise.nii", np.random.default_rng(0).random((12, 14, 12, 2))
    )  # arms differ on it
    masked, outer, alone = (
        pl.read(cli("predict", tmp_path / "out", noise, "--arm", arm, "-o", tmp_path / arm).out.strip()).array
        > 0
        for arm in ("masked", "outer", "all")
    )
    assert (masked == outer).all() and (masked != alone).any()
    assert {s for run in manifest.runs if run.arm == "b" for s in card(tmp_path, run)["subjects"]} == {*"345"}


def test_a_test_cohort_is_mapped_segmented_by_the_ensemble_and_retrains_nothing(study, cli, tmp_path):
    text = "train_contrast: T1w\nsteps: 25\narms: none\n"
    before, _ = study(text)
    models, other = trainings(tmp_path), small_cohort(tmp_path / "other", range(7, 9), values=(6, 1))
    scores, _ = study(text + "test: {cohort: other, labels: {6: 1}}")
    assert trainings(tmp_path) == models
    assert scores.query("dataset == 'cohort'")["dice"].tolist() == before["dice"].tolist()
    [row] = scores.query("dataset == 'other' and subject == '7' and contrast == 'T1w'").itertuples()
    assert (
        cli("predict", tmp_path / "out", other / "sub-7/anat/sub-7_T1w.nii.gz", "-o", tmp_path / "p").code
        == 0
    )
    found = nib.load(tmp_path / "p/sub-7_T1w_pred.nii.gz").get_fdata() == 1
    true = nib.load(other / "sub-7/anat/sub-7_dseg.nii.gz").get_fdata() == 6
    assert row.fold == "ensemble" and row.dice == pytest.approx(
        2 * (found & true).sum() / (found.sum() + true.sum())
    )
    assert row.dice > 0.3

    with pytest.raises(pl.UserError, match="has the label 6"):
        study(text + "test: other")
    small_cohort(other, [2])
    with pytest.raises(pl.UserError, match="must be new to the models"):
        study(text + "test: other")


@pytest.mark.parametrize("held", ["{subjects: [sub-1, 3, 5]}", "{where: {site: B}}", "{share: 0.5}"])
def test_held_out_subjects_are_in_no_fold(study, tmp_path, held):
    scores, manifest = study(f"train_contrast: T1w\nsteps: 1\narms: none\ntest: {held}")
    out = set(scores.query("dataset == 'held-out'")["subject"])
    trained = {subject for run in manifest.runs if run.model for subject in card(tmp_path, run)["subjects"]}
    assert len(out) == len(trained) == 3 and not out & trained


def test_a_test_cohorts_label_is_not_ignored_for_sharing_the_studys_value(study, tmp_path):
    small_cohort(tmp_path / "other", [7], values=(6, 2))
    text = "train_contrast: T1w\nsteps: 20\narms: none\nignore: 2\ntest: {cohort: other, labels: {6: 1%s}}"
    unlisted, background, ignored = (
        study(text % more)[0]["dice"].iloc[-2] for more in ("", ", 2: 0", ", 2: 2")
    )
    assert unlisted == background < ignored


def test_what_would_mislead_is_refused(study, tmp_path):
    text = "train_contrast: T1w\nsteps: 1\narms: none\n"
    study(text)
    small_cohort(tmp_path / "other", shape=(12, 12, 12))
    (tmp_path / "cohort/participants.tsv").write_text("participant_id\tsite\n1\tA\n2\tB\n")
    for more, cause in (
        ("test: {where: {site: B}}", "these have none: 0, 3"),
        ("regions: {whole: [1, 2]}\ntest: {cohort: other, labels: {1: 1}}", "no region to be scored"),
        ("test: {share: 0.3, labels: {7: 1}}", "no label 7"),
        ("recipe: gin", "no arm uses it"),
    ):
        with pytest.raises(pl.UserError, match=cause):
            study(text + more)
    (tmp_path / "study.yaml").write_text(f"cohort: other\n{text}")
    with pytest.raises(pl.UserError, match="other scans"):
        run_study(tmp_path / "study.yaml", tmp_path / "out")


def test_another_tools_predictions_pair_with_a_studys(study, cli, tmp_path):
    study("train_contrast: T1w\nsteps: 20\narms: none\nignore: 2")
    (tmp_path / "theirs").mkdir()
    for path in tmp_path.glob("out/runs/*/predictions/*"):
        shutil.copy(path, tmp_path / "theirs")
    options = ["--arm", "copy", "--train-contrast", "T1w", "--ignore", 2, "-o", tmp_path / "copy.csv"]
    assert cli("evaluate", tmp_path / "theirs", tmp_path / "cohort", *options).code == 0
    options = ["--against", "none", "-o", tmp_path / "c"]
    assert cli("compare", tmp_path / "out", tmp_path / "copy.csv", *options).code == 0
    rows = pd.read_csv(tmp_path / "c/comparisons.csv").query("metric == 'dice'")
    assert set(rows["n"]) == {6} and set(rows["delta"]) == {0} and set(rows["label"]) <= {"1", "all"}


@pytest.mark.parametrize(
    ("preset", "count"), list(zip(PRESETS, (21, 15, 15, 3, 12, 108, 15, 39), strict=True))
)
def test_each_preset_is_a_sound_study_of_the_users_cohort(cli, tmp_path, preset, count):
    cohort = small_cohort(tmp_path / "my: 'scans' #1", range(14), (32, 32, 8))
    contrast = [] if preset in ("fill-swap", "three-views") else ["--contrast", "t1w"]
    assert cli("init", preset, cohort, *contrast, "--by", "site", "-o", tmp_path / "s.yaml").code == 0
    plain, joint, _ = stages(Experiment(tmp_path / "s.yaml", tmp_path / "out", "quick"))
    assert len(plain) + len(joint) == count
    assert "already exists" in cli("init", preset, cohort, *contrast, "-o", tmp_path / "s.yaml").err


def test_a_study_of_the_first_format_resumes_with_its_models_and_scores(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored/format1", tmp_path, dirs_exist_ok=True)
    (tmp_path / "results").rename(tmp_path / "out")
    models, before = trainings(tmp_path), pd.read_csv(tmp_path / "out/scores.csv")
    run_study(tmp_path / "study.yaml", tmp_path / "out", device="cpu", jobs=1)
    assert trainings(tmp_path) == models and before["dice"].max() > 0.9
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out/scores.csv")[list(before)], before)


def test_adaptation_keeps_source_target_and_test_subjects_apart(study, tmp_path):
    arms = "".join(f"  {name}: {{adapt: {name}}}\n" for name in ("histogram", "tone-vote", "supervised"))
    scores, manifest = study(
        f"train_contrast: T1w\nadapt_to: t2w\nsteps: 30\nrecipe: none\narms:\n  source:\n{arms}"
    )
    assert [arm.source for arm in manifest.arms] == [None, "source", "source", None]
    for fold, adapting in enumerate(manifest.adaptation_subjects):
        cards = {run.arm: card(tmp_path, run) for run in manifest.runs if run.fold == fold}
        tested = set(scores.loc[scores["fold"] == str(fold), "subject"])
        assert sorted([*cards["source"]["subjects"], *adapting, *tested]) == list("012345")
        assert cards["supervised"]["subjects"] == list(adapting) and cards["supervised"]["contrast"] == "T2w"
        assert cards["tone-vote"]["adaptation"]["source"] == cards["source"]["key"]
        assert cards["tone-vote"]["adaptation"]["scans"] == len(adapting) and cards["histogram"]["histogram"]
    [table] = (tmp_path / "out").rglob("adaptation*.tex")
    means = 100 * scores[scores["contrast"] == "T2w"].groupby("arm")["dice"].mean()
    assert all(f"{mean:.1f}" in table.read_text() for mean in means)
    page = (tmp_path / "out/report.html").read_text()
    assert "scored afterwards from saved checkpoints" in page and "source before and after" in page
