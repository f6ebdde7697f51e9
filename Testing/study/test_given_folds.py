"""A study follows the folds that it is given, and keeps its test sets out of training."""

import json
import shutil

import pandas as pd
import pytest

import palettelab as pl
from palettelab.study.collect import describe
from palettelab.study.engine import open_study, run_study
from phantoms import LEVELS, phantom, save


def add_subjects(root, numbers, contrasts=LEVELS):
    for n in numbers:
        for contrast in contrasts:
            image, ball = phantom(n, (10, 10, 10), contrast)
            save(root / f"cohort/sub-{n:02}/sub-{n:02}_{contrast}.nii", image)
        save(root / f"cohort/sub-{n:02}/sub-{n:02}_dseg.nii", ball)


def study_file(root, text):
    (root / "study.yaml").write_text(f"cohort: cohort\ntrain_contrast: T1w\nsteps: 1\narms: none\n{text}")
    return root / "study.yaml"


def begin(root, text):
    """As far as a study gets before it trains."""
    experiment = open_study(study_file(root, text), root / "out", on_gpu=False)
    (root / "out").mkdir(exist_ok=True)
    describe(experiment).write(root / "out")
    return experiment


def trained_on(experiment):
    return [{found.scan.subject for found in split.training} for split in experiment.splits["T1w", "none"]]


def write_splits(path, *folds):
    path.write_text(json.dumps([{"train": train.split(), "val": val.split()} for train, val in folds]))


def test_models_learn_from_train_and_are_tested_on_val(tmp_path, caplog):
    add_subjects(tmp_path, range(5))
    add_subjects(tmp_path, [9], ["T2w"])
    write_splits(tmp_path / "s.json", ("00 01", "02 03"))
    run_study(study_file(tmp_path, "splits: s.json"), tmp_path / "out", device="cpu", jobs=1)
    [card] = tmp_path.glob("out/runs/*/model/model.json")
    assert json.loads(card.read_text())["subjects"] == ["00", "01"]
    assert set(pd.read_csv(tmp_path / "out/scores.csv", dtype=str)["subject"]) == {"02", "03", "09"}
    assert "omits 1 of the subjects with T1w, such as 04" in caplog.text


def test_given_folds_yield_to_a_test_set_and_must_agree_with_the_study(tmp_path):
    add_subjects(tmp_path, range(6))
    write_splits(tmp_path / "s.json", ("00 01 02", "03 04"), ("03 04 05", "00 01"))
    for more, cause in (("folds: 3", "asks for 3 folds"), ("test: {subjects: [0, 1]}", "fold 1 has no subj")):
        with pytest.raises(pl.UserError, match=cause):
            begin(tmp_path, f"splits: s.json\n{more}")
    experiment = begin(tmp_path, "splits: s.json\ntest: {subjects: 01}")
    assert trained_on(experiment) == [{"00", "02"}, {"03", "04", "05"}]
    tested = [{test.found.scan.subject for test in experiment.tests(s).values()} for s in experiment.slots()]
    assert tested == [{"03", "04"}, {"00"}, {"01"}]


def test_a_growing_cohort_never_trains_on_its_earlier_test_subjects(tmp_path):
    held, used = set(), set()
    for first in (0, 6, 12):
        add_subjects(tmp_path, range(first, first + 6))
        experiment = begin(tmp_path, "test: {share: 0.34}")
        now = set(experiment.test_sets[0].subjects)
        assert held <= now and len(now) == len(held) + 2 and not now & used
        held, used = now, set().union(*trained_on(experiment))
        assert not held & used
    moved = shutil.copytree(tmp_path, tmp_path / "elsewhere")
    (moved / "cohort").rename(moved / "renamed")
    (moved / "cohort").symlink_to("renamed")
    assert set(begin(moved, "test: {share: 0.1}").test_sets[0].subjects) == held
    for text in ("", f"test: {{subjects: {min(held)}}}"):
        with pytest.raises(pl.UserError, match=f"test set held-out holds .*{max(held)}, whom this study"):
            begin(tmp_path, text)


def test_a_cohorts_own_folds_are_followed_unless_the_study_or_its_results_have_others(tmp_path):
    add_subjects(tmp_path, range(6))
    drawn = trained_on(begin(tmp_path, "folds: 2"))
    write_splits(tmp_path / "cohort/splits_final.json", ("00 01", "02 03 04 05"), ("02 03 04 05", "00 01"))
    given = [{"00", "01"}, {"02", "03", "04", "05"}]
    assert trained_on(begin(tmp_path, "folds: 2")) == drawn
    for text, expected in (("", given), ("folds: 2", given), ("folds: 2\nsplits: none", drawn)):
        shutil.rmtree(tmp_path / "out")
        assert trained_on(begin(tmp_path, text)) == trained_on(begin(tmp_path, text)) == expected
    shutil.rmtree(tmp_path / "out")
    assert len(trained_on(begin(tmp_path, "folds: 3"))) == 3
