"""The study files that the Study tab writes, and the detached job that runs them."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest
import yaml

from palettelab.data.check import check_cohort
from palettelab.files import UserError
from palettelab.files.job import job_slot, read_standing, stop_file, stop_job
from palettelab.study.draft import draft, export
from palettelab.study.experiment import Experiment
from palettelab.study.presets import PRESETS, write_preset
from phantoms import phantom, save


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    """In-plane, these are just large enough for ENet."""
    root, lines = tmp_path_factory.mktemp("drafts"), ["subject,contrast,image,labels"]
    for subject in range(8):
        for kind, array in zip(("image", "labels"), phantom(subject, (48, 48, 24)), strict=True):
            save(root / f"{subject}-{kind}.nii", array)
        lines.append(f"{subject},T1w,{subject}-image.nii,{subject}-labels.nii")
        save(root / f"{subject}-T2w.nii", phantom(subject, (48, 48, 24), "T2w")[0])
        lines.append(f"{subject},T2w,{subject}-T2w.nii,{subject}-labels.nii")
    (root / "cohort.csv").write_text("\n".join(lines))
    return check_cohort(root / "cohort.csv")


def runs(path):
    """All that a study would do: each run's folder holds its key."""
    experiment = Experiment(path, path.parent, "brief")
    study = experiment.study
    folders = {s: experiment.run(s).folder for s in experiment.slots() if not study.arms[s.arm].is_joint}
    plans = {place: [split.plan for split in splits] for place, splits in experiment.splits.items()}
    return folders, plans, study.pairs(), study.candidates, [arm.is_joint for arm in study.arms.values()]


@pytest.mark.parametrize("preset", PRESETS)
def test_a_presets_draft_and_its_export_are_the_study_that_init_writes(checked, tmp_path, preset):
    write_preset(preset, checked.cohort.path, tmp_path / "init.yaml", contrasts=["T1w"], steps=7)
    (tmp_path / "draft.yaml").write_text(draft(checked, preset, "T1w", steps=7))
    export(tmp_path / "init.yaml", tmp_path / "cluster", str(checked.cohort.path))
    assert (
        runs(tmp_path / "draft.yaml") == runs(tmp_path / "init.yaml") == runs(tmp_path / "cluster/study.yaml")
    )


def test_unticked_arms_leave_the_ladder_and_a_needed_one_is_named(checked):
    content = yaml.safe_load(draft(checked, "ladder", "T1w", ["palette", "baseline"], "brief", 5, 2, 3))
    assert list(content["arms"]) == ["palette", "baseline"]
    assert content["ladders"] == {"baseline": ["baseline", "palette"]}
    assert [content[name] for name in ("budget", "steps", "folds", "seeds")] == ["brief", 5, 2, [0, 1, 2]]
    with pytest.raises(UserError, match="'base-joint' needs the arm 'base'"):
        draft(checked, "screening", "T1w", ["improved", "rotate", "base-joint"])


@pytest.mark.parametrize("name", ["no", "007", "a: b #c", "Übung", "palette"])
def test_a_recipe_file_is_written_into_the_study(checked, tmp_path, name):
    recipe = tmp_path / "mine.yaml"
    recipe.write_text(f"name: {json.dumps(name)}\nsteps: [{{gamma: {{p: 0.7}}}}]\n")
    given = {"cohort": str(checked.cohort.path), "train_contrast": "T1w", "arms": {name: "mine.yaml"}}
    (tmp_path / "named.yaml").write_text(json.dumps(given))
    expected = runs(tmp_path / "named.yaml")
    (tmp_path / "draft.yaml").write_text(draft(checked, contrast="T1w", arms=[str(recipe)]), encoding="utf-8")
    recipe.unlink()
    assert runs(tmp_path / "draft.yaml") == expected


def test_an_export_moves_every_path_and_replaces_nothing(tmp_path):
    text = "cohort: data/a\narms: [none]\nparticipants: data/a/x/p.tsv\ntest: [other/b, {share: 0.2}]\n"
    (tmp_path / "study.yaml").write_text(text)
    export(tmp_path / "study.yaml", tmp_path / "out", "/scratch/me/a/")
    content = yaml.safe_load((tmp_path / "out/study.yaml").read_text())
    assert (content["cohort"], content["participants"]) == ("/scratch/me/a", "/scratch/me/a/x/p.tsv")
    assert content["test"] == [{"cohort": "/scratch/me/b"}, {"share": 0.2}]
    with pytest.raises(UserError, match="already holds files"):
        export(tmp_path / "study.yaml", tmp_path, "a")


@pytest.mark.skipif(not shutil.which("pgrep"), reason="needs pgrep")
def test_the_stop_file_ends_a_job_with_its_workers_and_no_later_one(checked, tmp_path):
    (tmp_path / "study.yaml").write_text(draft(checked, "recipes", "T1w", ["none"], "brief", 10**6, 2))
    job_slot(tmp_path).file().parent.mkdir(parents=True)
    stop_file(job_slot(tmp_path, "earlier")).touch()
    job = {"folder": str(tmp_path), "study": str(tmp_path / "study.yaml"), "device": "cpu", "jobs": 2}
    command = [sys.executable, "-m", "palettelab.cli.detached", json.dumps(job | {"batch": "now"})]
    process = subprocess.Popen(command, start_new_session=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    try:
        while [task.state for task in read_standing(tmp_path).tasks].count("running") < 2:
            assert process.poll() is None
            time.sleep(0.1)
        family = ["pgrep", "--session", str(process.pid)]
        assert len(subprocess.run(family, capture_output=True).stdout.split()) == 3
        assert stop_job(tmp_path) and process.wait(60) == 0
    finally:
        process.kill()
    assert not subprocess.run(family, capture_output=True).stdout
    assert read_standing(tmp_path).state == "interrupted" and not stop_job(tmp_path)
