import os
import shutil
import signal
from pathlib import Path

import pytest

import toy_work
from one_node_slurm import CPUS, LONGEST_ARRAY
from palettelab import UserError
from palettelab.files.status import read_status
from palettelab.runs import slurm as executor
from palettelab.runs.site import Site
from palettelab.runs.slurm import require_idle, submit
from toy_work import break_down, die, linger, note, notes, report, task, wait_until


@pytest.fixture
def cluster(slurm, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(Path(toy_work.__file__).parent), prepend=os.pathsep)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    yield slurm
    slurm.cancel_all()


def site(**settings):
    return Site.model_validate({"gpus": 0, "cpus": 1, "memory": "1G"} | settings)


def states(folder):
    return {each.name: each.state for each in read_status(folder).tasks}


def test_stages_follow_each_other_whatever_fails(cluster, tmp_path):
    folder = tmp_path / """it's "my" $(touch x) `touch x` <b> =1+1 a_b & c; #1 é"""
    runs = [task(break_down, folder, "raises"), task(die, folder, "killed")]
    runs += [task(note, folder, f"run{n}") for n in range(LONGEST_ARRAY - 1)]
    stages = [
        [task(note, folder, "old", done=True)],
        runs,
        [task(note, folder, "joint")],
        [task(report, folder, "report", light=True)],
    ]
    options = {"comment": """a 'b' $HOME "c" $(touch x) <b> =1+1 a_b & c% é"""}
    arrays = submit(folder, stages, site(setup=['echo "$SLURM_JOB_ID" >>set-up'], options=options))
    assert len(arrays) == 4
    assert cluster.run("squeue", "-h", "-j", arrays[-1], "-o", "%k") == options["comment"]
    cluster.wait()

    seen = notes(folder)
    assert [each["name"] for each in seen[-2:]] == ["joint", "report"]
    assert sorted(each["name"] for each in seen[:-2]) == [each.name for each in runs[2:]]
    assert {(each["device"], each["threads"]) for each in seen} == {("cpu", "1")}
    assert list(seen[-1]["failures"]) == ["Title of raises", "Title of killed"]
    assert "shapes differ" in seen[-1]["failures"]["Title of raises"]
    assert "out of memory" in seen[-1]["failures"]["Title of killed"]
    assert len((tmp_path / "set-up").read_text().split()) == 7
    assert not (tmp_path / "x").exists()
    assert (read_status(folder).state, read_status(folder).summary) == ("failed", "6 of 8 done, 2 failed.")
    require_idle(folder)


def test_a_job_is_requeued_at_its_time_limit_and_when_pre_empted(cluster, tmp_path):
    folder = tmp_path / "100%test %j"
    stages = [[task(linger, folder, name) for name in "ab"], [task(report, folder, "report", light=True)]]
    array, _ = submit(folder, stages, site(cpus=CPUS // 2))

    wait_until(lambda: len(notes(folder)) == 2)
    with pytest.raises(UserError, match=r"still queued or running.*scancel --name palettelab-"):
        submit(folder, stages, site())
    cluster.run("scancel", "--signal=USR2", f"{array}_0")  # what Slurm sends ahead of the limit
    wait_until(lambda: states(folder) == {"a": "waiting", "b": "running", "report": "waiting"})
    wait_until(lambda: len(notes(folder, "a")) == 2)

    cluster.run("sbatch", "--partition=urgent", f"--cpus-per-task={CPUS}", "--wrap=true")
    wait_until(lambda: cluster.queue()[f"{array}_1"] == "PENDING")
    assert "failed" not in states(folder).values()
    wait_until(lambda: len(notes(folder)) == 5)
    for name in "ab":
        (folder / f"{name}.go").touch()
    cluster.wait()
    assert [each["failures"] for each in notes(folder, "report")] == [{}]
    assert read_status(folder).summary == "3 of 3 done."


def test_a_gpu_is_asked_for_only_where_it_is_needed_and_requeues_have_an_end(cluster, tmp_path):
    stages = [[task(linger, tmp_path, "a")], [task(report, tmp_path, "report", light=True)]]
    jobs = submit(tmp_path, stages, site(gpus="mock", time="5m", requeues=0))
    asked = [cluster.run("squeue", "-h", "-j", job, "-o", "%b %l") for job in jobs]
    assert asked[0].endswith("gpu:mock:1 5:00") and asked[1] == "N/A 5:00"
    os.kill(wait_until(lambda: notes(tmp_path))[0]["pid"], signal.SIGUSR2)
    cluster.wait()
    assert [each["device"] for each in notes(tmp_path)] == ["cuda", "cpu"]
    assert "time limit too often" in notes(tmp_path)[1]["failures"]["Title of a"]


def test_the_limit_on_jobs_holds_across_arrays_and_scancel_frees_the_folder(cluster, tmp_path, monkeypatch):
    # As when the study is submitted from inside an interactive job.
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    monkeypatch.setenv("SLURM_CPU_BIND", "quiet,mask_cpu:0x100000000")
    runs = [task(linger, tmp_path, f"run{n}") for n in range(LONGEST_ARRAY + 1)]
    first, second = submit(tmp_path, [runs], site(max_jobs=2))
    wait_until(lambda: len(notes(tmp_path)) == 2)
    assert list(cluster.queue().values()).count("RUNNING") == 2
    assert cluster.run("squeue", "-h", "-j", second, "-o", "%E").startswith(f"afterany:{first}")
    cluster.run(*read_status(tmp_path).advice.partition("To stop it: ")[2].split())
    cluster.wait()
    require_idle(tmp_path)
    assert "failed" not in states(tmp_path).values()


def test_a_job_that_cannot_start_python_shows_as_failed(cluster, tmp_path):
    submit(tmp_path, [[task(note, tmp_path, "a")]], site(python="/no such/python"))
    cluster.wait()
    (found,) = read_status(tmp_path).tasks
    assert found.state == "failed" and "`setup` and `python`" in found.message
    assert "No such file" in (tmp_path / found.message.rpartition("See ")[2].rstrip(".")).read_text()


def test_a_refusal_gives_its_reason_and_leaves_nothing_queued(cluster, tmp_path, capfd):
    stages = [[task(note, tmp_path, "accepted", light=True)], [task(note, tmp_path, "refused")]]
    with pytest.raises(UserError, match=r"none is queued: .*Requested node configuration is not available"):
        submit(tmp_path, stages, site(gpus=2))
    assert cluster.queue() == {}
    assert not notes(tmp_path) and not (tmp_path / "status/queue.json").exists()
    assert capfd.readouterr().err == ""


def test_what_is_missing_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    with pytest.raises(UserError, match="sbatch is not on this machine"):
        submit(tmp_path, [], site())
    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.setattr(executor, "find_spec", lambda name: None)
    with pytest.raises(UserError, match="pip install submitit"):
        submit(tmp_path, [], site())
    assert not list(tmp_path.iterdir())
