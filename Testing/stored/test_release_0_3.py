"""Release 0.3 made this adaptation study from simulated scans. It must keep opening: never make it again."""

import shutil
from pathlib import Path

import pandas as pd

import palettelab as pl
from palettelab.segment.model import read_card
from palettelab.study.manifest import read_manifest
from PaletteSlicerLib.ReviewImages import loadCase
from PaletteSlicerLib.ReviewLogic import Sitting

STORED = Path(__file__).with_name("release-0.3")


def test_the_adaptation_study_is_done_and_its_adapted_model_predicts_as_it_did(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "moved"))
    runs = {path: path.stat().st_mtime_ns for path in Path().glob("results/runs/**/*.*")}
    assert cli("study", "study.yaml", "-o", "results", "--device", "cpu", "--jobs", 1).code == 0
    assert {path: path.stat().st_mtime_ns for path in Path().glob("results/runs/**/*.*")} == runs
    before = pd.read_csv(STORED / "results/scores.csv")
    pd.testing.assert_frame_equal(pd.read_csv("results/scores.csv")[list(before)], before)

    adapted = Path("results", read_manifest(Path("results")).runs[1].folder)
    assert len(read_card(adapted / "model").adaptation.signs) == 5
    assert cli("predict", adapted / "model", "scans/2_T1w.nii.gz", "-o", "again").code == 0
    now, then = pl.read("again/2_T1w_pred.nii.gz").array, pl.read(adapted / "predictions/2_T1w.nii.gz").array
    assert then.sum() > 10 and (now != then).sum() <= 2


def test_the_review_resumes_with_the_verdict_that_a_script_gave(tmp_path):
    [folder] = shutil.copytree(STORED, tmp_path / "moved").glob("results/reviews/*")
    sitting = Sitting(folder, "Simulated A")
    assert sitting.unfinished() == [1]
    sitting.moveTo(0)
    assert sitting.verdict.grades == ("unacceptable",) and loadCase(sitting.worklist, sitting.case).masks
