"""Release 0.2 made `release-0.2` from simulated scans, and all of it must keep opening. Never make it again.

The verdicts were set by a script. Reports, caches and locks are left out, and the host is `localhost`.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import palettelab as pl
from palettelab.augment.recipes import find_recipe
from palettelab.files.job import read_standing
from palettelab.review.merge import merge
from palettelab.review.studies import Selection
from palettelab.review.verdicts import Mark
from PaletteSlicerLib.ReviewImages import loadCase
from PaletteSlicerLib.ReviewLogic import ReviewRequest, Sitting, createReview

STORED = Path(__file__).with_name("release-0.2")


def assert_holds(path, stored):
    """A table may have gained columns, and its numbers may differ in their last digits."""
    before = pd.read_csv(STORED / stored)
    pd.testing.assert_frame_equal(pd.read_csv(path)[list(before)], before, atol=1e-3)


def test_the_model_predicts_as_it_did_and_is_still_this_training(here, cli):
    assert cli("predict", "model", "scans/000_T1w.nii.gz", "-o", "again").code == 0
    now, before = (pl.read(f"{folder}/000_T1w_pred.nii.gz").array for folder in ("again", "predictions"))
    assert (before == 7).sum() > 50 and (now != before).sum() <= 2
    options = ("--contrast", "T1w", "--recipe", "baseline", "--steps", 60, "--device", "cpu")
    assert "already trained" in cli("train", "simulated.csv", *options, "-o", "model").err
    assert cli("train", "simulated.csv", *options[:4], "--steps", 1, "--init", "model", "-o", "new").code == 0


def test_the_study_is_done_and_gives_its_report_without_training(here, cli):
    assert read_standing(here / "results").state == "done"
    runs = {path: path.stat().st_mtime_ns for path in here.glob("results/runs/**/*.*")}
    assert cli("study", "study.yaml", "-o", "results", "--device", "cpu", "--jobs", 1).code == 0
    assert {path: path.stat().st_mtime_ns for path in here.glob("results/runs/**/*.*")} == runs
    for table in ("results/scores.csv", "results/comparisons.csv"):
        assert_holds(table, table)
    assert cli("predict", "results", "scans/001_T2w.nii.gz", "--arm", "recipe", "-o", "ensemble").code == 0


def test_the_recipe_has_its_steps_in_the_file_the_model_and_the_variant_s_record(here):
    record = "variants/recipes/larger0_T1w_recipe_seed5.json"
    steps = find_recipe("auglab+palette").as_trained()
    assert find_recipe("recipe.yaml").as_trained() == steps
    assert find_recipe("results/runs/seed0-fold0-a92852322f00/model").as_trained() == steps
    assert find_recipe(record).as_variants() == find_recipe("recipe.yaml").as_variants()


def test_the_variant_is_replayed_from_its_record(here, cli):
    scan = ("scans/larger0_T1w.nii.gz", "--labels", "scans/larger0.nii.gz", "--device", "cpu")
    run = cli("augment", *scan, "--recipe", "variants/larger0_T1w_recipe.json", "-o", "again", "--json")
    [variant] = json.loads(run.out)["variants"]
    now, before = pl.read(f"again/{variant['image']}"), pl.read("variants/larger0_T1w_recipe_seed5.nii.gz")
    np.testing.assert_allclose(now.array, before.array, atol=1e-3)
    assert cli("augment", *scan, "--recipe", "recipe.yaml", "--seed", 5, "-n", 1, "-o", "variants").code == 0


def test_the_texture_study_is_done_and_is_measured_again_alike(here, cli):
    assert read_standing(here / "texture").state == "done"
    options = ("--recipe", "palette", "--recipe", "gin", "-n", 2, "--device", "cpu")
    assert cli("texture", "larger.csv", *options, "-o", "texture").code == 0
    for table in ("texture/texture.csv", "texture/real_contrasts.csv"):
        assert_holds(table, table)


def test_the_review_resumes_with_its_verdicts_history_and_correction(here, cli):
    [stored] = here.glob("results/reviews/*")
    assert createReview(ReviewRequest(here / "results", selection=Selection(arm="none"))) == stored
    sitting = Sitting(stored, "Simulated A")
    assert sitting.unfinished() == [2, 3]
    sitting.moveTo(0)
    assert (sitting.verdict.grades, sitting.verdict.comment) == (("major edits",), "=größer")
    assert sitting.verdict.marks == (Mark("missed", 0, (-14, 14, 12)),)
    assert np.array_equal(pl.read(sitting.correction).array, pl.read(sitting.case.reference).array)
    assert cli("check", sitting.correction.with_name("cohort.csv")).code == 0
    assert [sitting.undo(), sitting.undo(), sitting.verdict.grades] == [1, 0, ("unacceptable",)]


def test_the_blinded_export_opens_and_its_key_gives_the_same_tables(here):
    worklist = Sitting(here / "blinded", "simulated C").worklist
    assert [len(loadCase(worklist, case).masks) for case in worklist.cases] == [2, 2]
    tables = merge(here / "blinded", here / "again", here / "blinded.key.json")
    assert set(tables) >= {path.name for path in here.glob("merged/*")}
    for path in here.glob("merged/*"):
        assert_holds(here / "again" / path.name, f"merged/{path.name}")
