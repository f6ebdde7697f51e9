"""Work for the executors' tests, in a module that workers and Slurm jobs can import."""

import json
import logging
import os
import signal
import sys
import time
from functools import partial

from palettelab import UserError
from palettelab.runs.tasks import Task, failures


def task(work, folder, name, **options):
    return Task(name, f"Title of {name}", partial(work, folder, name), **options)


def notes(folder, name=None):
    """What `note` wrote, in the order in which it happened."""
    path = folder / "notes.jsonl"
    lines = path.read_text().splitlines() if path.exists() else []
    return [seen for seen in map(json.loads, lines) if name in (None, seen["name"])]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def note(folder, name, device, progress, **more):
    seen = {"name": name, "device": device, "pid": os.getpid(), "threads": os.environ["OMP_NUM_THREADS"]}
    with (folder / "notes.jsonl").open("a") as file:
        file.write(json.dumps(seen | more) + "\n")


def chatter(folder, name, device, progress):
    print("A line on standard output")
    logging.getLogger("palettelab.toy").warning("100%s of %s", "%", name)
    progress("Training", 0.5)
    note(folder, name, device, progress)


def count_threads(folder, name, device, progress):
    import torch

    note(folder, name, device, progress, torch=torch.get_num_threads())


def linger(folder, name, device, progress):
    """Stays until the test makes the file `NAME.go`."""
    progress("Training", 0.25)
    note(folder, name, device, progress)
    wait_until((folder / f"{name}.go").exists)


def refuse(folder, name, device, progress):
    raise UserError("scan.nii: no such file.")


def break_down(folder, name, device, progress):
    raise RuntimeError("shapes differ\nGeneral advice")


def die(folder, name, device, progress):
    os.kill(os.getpid(), signal.SIGTERM if sys.platform == "win32" else signal.SIGKILL)


def report(folder, name, device, progress):
    note(folder, name, device, progress, failures=failures(folder))
