"""Whole commands: killed, failing, estimated and sent to Slurm."""

import json
import os
import subprocess
import sys
import time

import pandas as pd
import pytest

import palettelab as pl
from palettelab.study.experiment import Experiment
from phantoms import bids_cohort, phantom, save

STUDY = "cohort: cohort\ntrain_contrast: T1w\narms: [none, palette]\nfolds: 2\nsteps: 12\nvalidation: 0.4\n"
# Saves its state at every step, so that a kill is likely to hit a save.
EAGER = """\
from palettelab.cli import main
from palettelab.segment import trainer
trainer.SECONDS_PER_SAVE, trainer.SHARE_FOR_SAVING = 0, 1e9
main()
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("running")
    bids_cohort(root / "cohort", subjects=4)
    (root / "study.yaml").write_text(STUDY)
    assert start(root, "unbroken", "--jobs", "2").wait() == 0
    return root


def start(root, output, *options):
    command = [sys.executable, "-c", EAGER, "study", "study.yaml", "-o", output, "--device", "cpu", *options]
    return subprocess.Popen(command, cwd=root, env=os.environ | {"OMP_NUM_THREADS": "1"})


def same_scores(root, output):
    return (root / output / "scores.csv").read_bytes() == (root / "unbroken/scores.csv").read_bytes()


def test_killed_again_and_again_it_ends_with_the_same_scores(project, cli):
    moments = (
        "runs/*/model/.partial-training/*.safetensors",
        "runs/*/v000/predictions/*.gz",
        "runs/*fold1*/model/*",
    )
    for moment in moments:
        process = start(project, "killed")
        while process.poll() is None and not any((project / "killed").glob(moment)):
            time.sleep(0.01)
        process.kill()
        assert process.wait() != 0
    assert "interrupted" in cli("status", project / "killed").out
    assert start(project, "killed").wait() == 0
    assert same_scores(project, "killed") and not list((project / "killed").rglob(".partial-*"))


def test_a_failing_arm_is_reported_and_the_others_finish(project, cli):
    (project / "broken.yaml").write_text("steps: [call: math.sqrt]")
    (project / "failing.yaml").write_text(
        STUDY.replace("[none, palette]", "[none, broken.yaml]").replace("12", "2")
    )
    run = cli("study", project / "failing.yaml", "-o", project / "failing", "--jobs", 1, "--json")
    assert run.code == 1 and len(json.loads(run.out)["failures"]) == 2
    assert set(pd.read_csv(project / "failing/scores.csv")["arm"]) == {"none"}
    assert "broken on T1w" in (project / "failing/report.html").read_text("utf-8")


def test_a_dry_run_lists_only_what_is_new_and_writes_nothing(project, cli):
    (project / "more.yaml").write_text(STUDY + "seeds: [0, 1]")
    run = cli("study", project / "more.yaml", "-o", project / "unbroken", "--dry-run", "--json")
    estimate = json.loads(run.out)
    assert [("seed 0" in one["run"], one["done"]) for one in estimate["runs"]] == [
        (True, True),
        (False, False),
    ] * 4
    assert min(estimate["minutes"], estimate["memory_gb"], estimate["disk_gb"]) > 0
    (project / "gpus.yaml").write_text("gpus: 1")
    run = cli(
        "study", project / "more.yaml", "-o", project / "dry", "--dry-run", "--site", project / "gpus.yaml"
    )
    assert "8 of 8 runs" in run.out and "assumed" in run.out and "Plan full" in run.err
    assert not (project / "dry").exists()


def test_arms_share_one_cache_of_each_scan(project):
    assert len(list(project.glob("unbroken/cache/*"))) == 4


def test_a_scan_that_changes_while_the_study_runs_is_not_taken_for_the_old_one(tmp_path):
    bids_cohort(tmp_path / "cohort")
    (tmp_path / "study.yaml").write_text(STUDY)
    found = Experiment(tmp_path / "study.yaml", tmp_path / "out", "quick").cohort.scans["T1w"]["000_T1w"]
    os.utime(save(found.scan.image, phantom(5)[0]), (0, 0))
    with pytest.raises(pl.UserError, match="has changed"):
        found.load()


def test_slurm_gives_the_same_scores_and_the_report(project, slurm, cli):
    (project / "site.yaml").write_text("gpus: 0\ncpus: 1\nmemory: 1G\ntime: 10 min")
    submit = ("study", project / "study.yaml", "-o", project / "on slurm", "--site", project / "site.yaml")
    assert cli(*submit).code == 0
    assert "still queued or running" in cli(*submit).err
    slurm.wait()
    assert json.loads(cli("status", project / "on slurm", "--json").out)["state"] == "done"
    assert same_scores(project, "on slurm") and (project / "on slurm/report.html").is_file()
