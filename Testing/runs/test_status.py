import json
import os
import shutil
import subprocess
import sys
import time

import pytest

from palettelab import UserError
from palettelab.files import records
from palettelab.files.records import Heartbeat, Slot
from palettelab.files.status import read_status
from palettelab.runs.slurm import require_idle
from palettelab.runs.tasks import announce, failures
from toy_work import note, task, wait_until

RUNNING = {"state": "running", "step": "Training", "share": 0.4, "seconds_left": 4000, "host": "node7"}


@pytest.fixture
def folder(tmp_path):
    """As after a submission of three runs, one of them done, and a report."""
    runs = [task(note, tmp_path, "a", done=True), task(note, tmp_path, "b"), task(note, tmp_path, "c")]
    announce(tmp_path, [runs, [task(note, tmp_path, "report")]], "batch", {"b": "5_0", "c": "5_1"})
    return tmp_path


def test_the_command_shows_each_task(folder, cli):
    Slot(folder, "batch", "b").write(**RUNNING)
    Slot(folder, "an earlier batch", "c").write(state="failed", message="Long ago.")
    assert cli("status", folder).out.splitlines() == [
        "done         Title of a",
        "running      Title of b       Training 40%, 1 h 7 min left, on node7, job 5_0",
        "waiting      Title of c       job 5_1",
        "waiting      Title of report",
        "1 of 4 done, 1 running, 2 waiting.",
        "Nothing to do but wait. To stop it: scancel --name batch",
    ]
    shown = json.loads(cli("status", folder, "--json").out)
    assert shown["state"] == "running" and shown["tasks"][1].items() >= RUNNING.items()


def test_the_command_imports_nothing_heavy(folder):
    command = [sys.executable, "-X", "importtime", "-m", "palettelab", "status", folder]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "palettelab.files.status" in imported and not imported & {"torch", "numpy", "submitit"}


@pytest.mark.parametrize(
    ("writer_ahead", "age", "state"),
    [
        (0, 60, "running"),
        (-3600, 0, "running"),
        (3600, 0, "running"),
        (0, 600, "interrupted"),
        (3600, 600, "interrupted"),
    ],
)
def test_a_heartbeat_goes_stale_whatever_the_writers_clock_says(folder, writer_ahead, age, state):
    slot, then = Slot(folder, "batch", "b"), time.time() - age
    slot.write(**RUNNING, time=then + writer_ahead)
    os.utime(slot.file(), (then, then))
    assert read_status(folder).tasks[1].state == state


@pytest.mark.skipif(os.name != "posix", reason="Windows does not read the folder's clock")
def test_the_readers_clock_may_be_wrong(folder, monkeypatch):
    Slot(folder, "batch", "b").write(**RUNNING)
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert read_status(folder).tasks[1].state == "running"


def test_what_is_unfinished_when_a_later_stage_begins_is_lost(folder):
    Slot(folder, "batch", "b").write(**RUNNING)
    assert failures(folder) == {}
    Slot(folder, "batch", "report").write(state="done")
    assert failures(folder) == {
        "Title of b": "It was stopped before it finished. See status/slurm/5_0_0_log.out.",
        "Title of c": "It never started.",
    }
    assert read_status(folder).state == "failed"


def test_time_left_ignores_the_work_before_a_checkpoint(folder, monkeypatch):
    clock, shown = [0.0], []
    monkeypatch.setattr(records.time, "monotonic", lambda: clock[0])
    heartbeat = Heartbeat(Slot(folder, "batch", "b"))
    for clock[0], *report in [(0, "A", 0), (5, "A", 0.5), (15, "A", 0.6), (20, "B", 0.7)]:
        heartbeat.report(*report)
        heartbeat._beat()
        shown.append(read_status(folder).tasks[1].seconds_left)
    assert shown == [None, None, 40, None]


def test_the_heart_beats_while_the_work_is_silent(folder, monkeypatch):
    monkeypatch.setattr(records, "SECONDS_PER_BEAT", 0.01)
    with Heartbeat(Slot(folder, "batch", "b")) as heartbeat:
        heartbeat.report("Training", 0.5)
        wait_until(lambda: read_status(folder).tasks[1].share == 0.5)
    assert read_status(folder).tasks[1].state == "interrupted"


def test_away_from_slurm_a_heartbeat_shows_that_the_folder_is_in_use(folder, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    require_idle(folder)
    Slot(folder, "batch", "b").write(**RUNNING)
    with pytest.raises(UserError, match="still queued or running"):
        require_idle(folder)


def test_a_study_without_status_files_is_read_from_its_results(tmp_path):
    runs = [{"arm": "palette", "seed": 0, "fold": fold, "folder": f"runs/{fold}"} for fold in (0, 1)]
    (tmp_path / "study.json").write_text(json.dumps({"runs": runs}))
    (tmp_path / "runs/0").mkdir(parents=True)
    (tmp_path / "runs/0/run.json").touch()
    found = read_status(tmp_path)
    assert (found.state, found.summary) == ("interrupted", "1 of 2 done, 1 waiting.")
    (tmp_path / "scores.csv").touch()
    assert (read_status(tmp_path).state, read_status(tmp_path).summary) == ("done", "2 of 2 done.")


def test_other_folders_and_damaged_files_get_a_message(folder, cli):
    assert "no such folder" in cli("status", folder / "typo").err
    assert "not the results folder" in cli("status", folder / "status").err
    Slot(folder, "batch", "b").file().touch()
    assert read_status(folder).tasks[1].state == "waiting"
    records.write_queue(folder, {"tasks": 3})
    refused = cli("status", folder)
    assert refused.code == 2 and "damaged" in refused.err
