import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from filelock import FileLock

import palettelab
import toy_work
from palettelab.files.progress import silent
from palettelab.files.status import read_status
from palettelab.runs.local import run_here
from palettelab.runs.tasks import failures
from toy_work import break_down, chatter, die, note, notes, refuse, report, task, wait_until

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals")


def test_each_device_keeps_one_worker_and_stages_follow_each_other(tmp_path, caplog):
    first = [task(chatter, tmp_path, f"a{n}") for n in range(5)]
    stages = [
        [*first, task(note, tmp_path, "old", done=True)],
        [],
        [task(note, tmp_path, "b")],
        [task(note, tmp_path, "report", light=True)],
    ]
    shown = []
    run_here(tmp_path, stages, ["cuda:0", "cuda:1"], 3, lambda *step: shown.append(step))

    *heavy, last = notes(tmp_path)
    assert sorted(seen["name"] for seen in heavy[:5]) == [each.name for each in first]
    assert [seen["name"] for seen in heavy[5:]] == ["b"]
    assert len({(seen["device"], seen["pid"]) for seen in heavy}) == len({seen["pid"] for seen in heavy}) == 2
    assert {seen["threads"] for seen in heavy} == {"3"}
    assert (last["name"], last["device"], last["pid"]) == ("report", "cpu", os.getpid())
    assert "100% of a3" in caplog.messages
    shares = [share for title, share in shown if title == "5 tasks"]
    assert shares == sorted(shares) and (shares[0], shares[1], shares[-1]) == (0, 0.1, 1)
    assert read_status(tmp_path).summary == "8 of 8 done."


@pytest.mark.parametrize("devices", [["cpu"], ["cpu", "cpu"]])
def test_torch_has_the_threads_asked_for_wherever_it_runs(tmp_path, devices):
    import torch

    before, threads = (torch.get_num_threads(), dict(os.environ)), os.cpu_count() + 1
    run_here(tmp_path, [[task(toy_work.count_threads, tmp_path, "a")]], devices, threads, silent)
    (seen,) = notes(tmp_path)
    assert seen["torch"] == threads
    assert (seen["pid"] == os.getpid()) == (len(devices) == 1)
    assert (torch.get_num_threads(), dict(os.environ)) == before


@pytest.mark.parametrize("devices", [["cpu"], ["cpu", "cpu"]])
def test_failures_are_reported_spare_the_rest_and_are_tried_again(tmp_path, devices):
    runs = [task(refuse, tmp_path, "a"), task(break_down, tmp_path, "b"), task(note, tmp_path, "c")]
    run_here(tmp_path, [runs, [task(report, tmp_path, "report", light=True)]], devices, 1, silent)
    assert notes(tmp_path, "report")[0]["failures"] == {
        "Title of a": "scan.nii: no such file.",
        "Title of b": "RuntimeError: shapes differ. The traceback is in status/tasks/b.log.",
    }
    assert "in break_down" in (tmp_path / "status/tasks/b.log").read_text()
    assert (read_status(tmp_path).state, read_status(tmp_path).summary) == (
        "failed",
        "2 of 4 done, 2 failed.",
    )

    mended = [task(note, tmp_path, "a"), task(note, tmp_path, "b"), replace(runs[2], done=True)]
    run_here(tmp_path, [mended], devices, 1, silent)
    assert failures(tmp_path) == {}
    assert [len(notes(tmp_path, name)) for name in "abc"] == [1, 1, 1]


@posix_only
def test_killed_workers_are_replaced(tmp_path):
    runs = [task(die, tmp_path, "a"), task(die, tmp_path, "b"), task(note, tmp_path, "c")]
    run_here(tmp_path, [runs], ["cpu", "cpu"], 1, silent)
    assert list(failures(tmp_path)) == ["Title of a", "Title of b"]
    assert "lack of memory" in failures(tmp_path)["Title of a"]
    assert notes(tmp_path, "c")


def test_a_task_waits_for_whoever_holds_it(tmp_path, caplog):
    arguments = (tmp_path, [[task(note, tmp_path, "a")]], ["cpu"], 1, silent)
    runner = threading.Thread(target=run_here, args=arguments)
    with FileLock(tmp_path / "status/tasks/a.lock"):
        runner.start()
        wait_until(lambda: "Another process" in caplog.text)
        assert not notes(tmp_path)
        assert read_status(tmp_path).state == "running"
    runner.join()
    assert notes(tmp_path, "a")


@posix_only
@pytest.mark.parametrize("how", ["Ctrl-C", "killed"])
def test_workers_end_with_a_script_that_has_no_main_guard(tmp_path, how):
    homes = [str(Path(palettelab.__file__).parents[1]), str(Path(toy_work.__file__).parent)]
    (tmp_path / "script.py").write_text(f"""
import pathlib, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.path[:0] = {homes!r}
from palettelab.runs.local import run_here
from toy_work import linger, task
here = pathlib.Path()
try:
    run_here(here, [[task(linger, here, name) for name in "abc"]], ["cpu", "cpu"], 1, lambda *_: None)
except KeyboardInterrupt:
    pass
""")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with subprocess.Popen(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        env=environment,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as script:
        wait_until(lambda: len(notes(tmp_path)) == 2)
        assert read_status(tmp_path).summary == "0 of 3 done, 2 running, 1 waiting."
        if how == "killed":
            script.kill()
        else:
            os.killpg(script.pid, signal.SIGINT)
        # The workers share this pipe, so it closes only once they are gone.
        assert script.communicate(timeout=30)[1] == b""
    wait_until(lambda: read_status(tmp_path).state == "interrupted")
    assert read_status(tmp_path).summary == "0 of 3 done, 1 waiting, 2 interrupted."
