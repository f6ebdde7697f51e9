"""A full disk, a read-only folder, a truncated file and a lack of memory, each real and each named."""

import json
import signal
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from faults.children import command, die, in_child, little_memory, make_room, small_disk, unprivileged
from palettelab.cli.detached import run_job
from palettelab.files.errors import UserError, explain
from palettelab.files.job import job_slot, read_standing
from palettelab.files.progress import silent
from palettelab.files.status import read_status
from palettelab.runs.local import run_here
from palettelab.runs.tasks import Task
from palettelab.tensors.device import choose_device
from palettelab.worker import _answer
from phantoms import phantom, save

DISK = Path("disk")
FULL = "disk is full"
SHORT = "cohort: simulated.csv\ntrain_contrast: T1w\narms: [none]\nfolds: 2\nsteps: 1\n"
WRITERS = [
    "adapt model simulated.csv --contrast T2w --steps 2 -o disk/out",
    "augment scans/000_T1w.nii.gz -n 1 -o disk/out",
    "compare results --against none -o disk/out",
    "evaluate predictions simulated.csv --train-contrast T1w --missing skip -o disk/out/scores.csv",
    "init rivals simulated.csv --contrast T1w -o disk/out/study.yaml",
    "ngf scans/larger0_T1w.nii.gz scans/larger0_T2w.nii.gz --map disk/out/map.nii",
    "nnunet --recipe palette -o disk/out",
    "predict model scans/000_T1w.nii.gz -o disk/out",
    "recipes palette -o disk/out/recipe.yaml",
    "study study.yaml --jobs 1 -o disk/out",
    "texture larger.csv --recipe palette -n 1 -o disk/out",
    "train simulated.csv --contrast T1w --steps 1 -o disk/out",
]


@pytest.fixture(scope="module", autouse=True)
def imported():
    """Or each child would spend its time on this."""
    import torch._dynamo  # noqa: F401

    import palettelab.study.engine
    import palettelab.texture.study.engine  # noqa: F401


def fill():
    (DISK / "filler").write_bytes(bytes(4096))


def assert_named(run, *parts):
    assert run.code == 2 and "Traceback" not in run.text, run.text
    assert all(part in run.last for part in parts), run.text


@pytest.mark.parametrize("line", WRITERS, ids=lambda line: line.split()[0])
def test_every_command_names_a_full_disk_and_a_read_only_one(here, line):
    def leaving_nothing():
        try:
            command(*line.split())()
        finally:
            assert not [path for path in DISK.rglob("*.*") if "/." not in str(path)]

    assert_named(in_child(small_disk(DISK, 4), fill, leaving_nothing), "disk/out", FULL)
    assert_named(in_child(small_disk(DISK, 4, read_only=True), leaving_nothing), "disk/out: ", "read-only")


def test_a_folder_without_permission_is_named_and_can_still_be_read(here):
    for path in (here, *here.rglob("*")):
        path.chmod(0o555)
    predict = ("predict", "results", "scans/000_T1w.nii.gz", "--arm", "none", "-o")
    assert_named(in_child(unprivileged, command(*predict, "model")), "Error: model: permission denied")
    assert in_child(unprivileged, command(*predict, here.parent / "elsewhere")).code == 0
    assert "5 of 5 done" in in_child(unprivileged, command("status", "results")).text


def test_a_detached_study_says_that_the_disk_is_full_and_then_resumes(here):
    Path("short.yaml").write_text(SHORT)
    job = {"folder": str(DISK), "study": "short.yaml", "device": "cpu", "jobs": 1, "batch": "now"}

    def run_twice():
        job_slot(DISK).file().parent.mkdir(parents=True)
        with job_slot(DISK).file(".log").open("w", buffering=1) as log, redirect_stderr(log):
            run_job(job)
            failed = read_standing(DISK)
            make_room(DISK)
        assert failed.state == "failed" and FULL in failed.message, failed
        run_job(job)
        assert read_standing(DISK).state == "done"

    run = in_child(small_disk(DISK, 40), run_twice)
    assert run.code == 0, run.text


@pytest.mark.parametrize(
    "file, line, cause",
    [
        ("model/model.json", "predict model scans/000_T1w.nii.gz -o out", "cut short"),
        ("model/weights.safetensors", "predict model scans/000_T1w.nii.gz -o out", "damaged"),
        ("results/study.json", "study study.yaml -o results", "cut short"),
        ("results/scores.csv", "compare results --against none -o out", "cut short"),
        ("texture/texture.json", "texture larger.csv -o texture", "cut short"),
        ("variants/larger0_T1w_recipe.json", "recipes variants/larger0_T1w_recipe.json", "cut short"),
    ],
)
def test_a_truncated_file_is_named(here, cli, file, line, cause):
    whole = Path(file).read_bytes()
    Path(file).write_bytes(whole[: len(whole) * 6 // 10])
    run = cli(*line.split())
    assert run.code == 2 and file in run.err and cause in run.err and not Path("out").exists()


def test_status_files_that_a_power_cut_emptied_do_not_hide_a_finished_study(here):
    for path in here.glob("results/status/**/*.json"):
        path.write_bytes(b"")
    assert read_status(here / "results").state == "done"


@pytest.fixture
def large(here):
    """Too large for `little_memory` in any command, though quick to make."""
    labels = np.zeros((400, 400, 400), np.uint8)
    labels[1:-1, 1:-1, 1:-1] = 1
    (here / "labels.nii").hardlink_to(save(here / "large.nii", labels))
    (here / "large.csv").write_text("subject,contrast,image,labels\n1,T1w,large.nii,labels.nii\n")


def test_every_command_names_a_lack_of_memory(large):
    for line in (
        "augment large.nii -o out",
        "ngf large.nii large.nii",
        "predict model large.nii -o out",
        "texture large.csv -o out",
        "train large.csv --steps 1 -o out",
    ):
        assert_named(in_child(little_memory(100), command(*line.split())), "Out of memory")
        assert not list(Path("out").glob("[!.]*"))


def test_torch_s_failure_to_allocate_is_no_fault_of_the_program_nor_of_a_file():
    with pytest.raises(RuntimeError) as refused:
        torch.empty(2**60, dtype=torch.uint8)
    blamed = UserError("weights.safetensors: damaged.")
    blamed.__context__ = refused.value
    assert explain(refused.value) == explain(blamed) == explain(MemoryError())
    assert explain(RuntimeError("shapes differ")) is None


def test_slicer_s_worker_names_each_cause_and_carries_on(here):
    np.save("scan.npy", phantom()[0])
    np.save("large.npy", np.ones((400, 400, 400), np.uint8))
    Path("cut/model.json").parent.mkdir()
    Path("cut/model.json").write_bytes(Path("model/model.json").read_bytes())
    Path("cut/weights.safetensors").write_bytes(Path("model/weights.safetensors").read_bytes()[:-9])

    def ask(file="scan.npy", model="model", folder="."):
        scan = {"file": file, "affine": np.diag([2, 2, 2, 1]).tolist(), "name": "scan"}
        request = {"id": 1, "command": "segment", "channels": [scan], "verify": []}
        request |= {"model": model, "arm": None, "trained_on": None, "device": "cpu", "folder": folder}
        *_, reply = map(json.loads, _answer(request))
        print(reply.get("message", reply["event"]))

    steps = (
        partial(ask, folder="disk"),
        partial(ask, model="cut"),
        little_memory(150),
        partial(ask, "large.npy"),
    )
    run = in_child(small_disk(DISK, 8), *steps, ask)
    assert run.code == 0, run.text
    full, cut, memory, done = [line for line in run.text.splitlines() if not line.startswith("Warning")][-4:]
    assert FULL in full, run.text
    assert "cut/weights.safetensors" in cut and "Out of memory" in memory and done == "done", run.text


def test_a_study_whose_own_process_was_killed_says_so(tmp_path):
    stages = [[Task("a", "A", lambda device, progress: die())]]
    assert in_child(lambda: run_here(tmp_path, stages, ["cpu"], 1, silent)).code == -signal.SIGKILL
    [task] = read_status(tmp_path).tasks
    assert task.state == "interrupted" and "killed, perhaps for lack of memory" in task.message


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine where CUDA cannot run")
def test_a_gpu_that_is_listed_but_cannot_run_is_passed_over_or_refused(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert choose_device("auto").type == "cpu" and "cannot be used" in caplog.text
    with pytest.raises(UserError, match="'cuda' cannot be used"):
        choose_device("cuda")
