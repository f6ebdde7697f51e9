import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from palettelab.data.config import read_config
from palettelab.files.job import read_standing, stop_job
from palettelab.runs.site import Site
from phantoms import bids_cohort

STORED = Path(__file__).parents[1] / "stored/format1"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("Übung")
    bids_cohort(folder / "cohort", subjects=4)
    broken = shutil.copytree(folder / "cohort", folder / "broken")
    (broken / "sub-001/anat/sub-001_T2w.nii.gz").write_bytes(b"not an image")
    shutil.copytree(STORED, folder / "stored")
    yield folder
    for study in folder.iterdir():  # those that a failed check left running
        stop_job(study)


def test_in_the_application(outcomes, check):
    assert outcomes[check] is None, outcomes[check]


def test_the_exported_site_file_is_valid(outcomes, folder):
    assert read_config(folder / "cluster/site.yaml", Site).gpus == "gpu:1"


def test_a_study_outlives_slicer_and_a_later_slicer_reads_it(batch, folder, tmp_path):
    options = ("--contrast", "T1w", "--arm", "none", "--steps", 2, "--folds", 2, "--jobs", 1, "--detach")
    python = ("--python", sys.executable)
    run = batch("study", folder / "cohort", "-o", tmp_path, "--budget", "brief", *options, *python)
    assert run.returncode == 0, run.stderr
    assert read_standing(tmp_path).state in ("running", "done")
    run = batch("study", "-o", tmp_path, "--json", *python)
    assert run.returncode == 0, run.stderr
    printed = json.JSONDecoder().raw_decode(run.stdout[run.stdout.index("{\n") :])[0]
    means = 100 * pd.read_csv(tmp_path / "scores.csv").groupby("contrast")["dice"].mean()
    assert {row["contrast"]: row["mean"] for row in printed["rows"]} == pytest.approx(dict(means), abs=0.051)
