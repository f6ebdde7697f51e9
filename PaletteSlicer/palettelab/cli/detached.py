"""A study as a process that nobody waits for. Its one argument is JSON, and it reports through files."""

import _thread
import json
import os
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from palettelab.cli.console import show_log
from palettelab.files.errors import explain
from palettelab.files.job import job_slot, stop_file
from palettelab.files.progress import Progress
from palettelab.files.records import Heartbeat, Slot

SECONDS_PER_LOOK = 0.2
SECONDS_TO_STOP = 10.0
STOPPED = {"state": "interrupted", "stopped": "on request"}


def run_job(request: dict[str, Any]) -> None:
    """`study` names a study file, or else `texture` has the arguments of a texture study."""
    slot = job_slot(Path(request["folder"]), request["batch"])
    with FileLock(slot.file(".lock"), timeout=SECONDS_TO_STOP), Heartbeat(slot) as heartbeat:
        ended = threading.Event()
        try:
            threading.Thread(target=_watch, args=(slot, ended), daemon=True).start()
            _work(request, slot.folder, heartbeat.report)
            heartbeat.outcome = {"state": "done"}
        except (KeyboardInterrupt, Exception) as error:  # a library may turn the one into the other
            if stop_file(slot).exists() or isinstance(error, KeyboardInterrupt):
                heartbeat.outcome = STOPPED
            else:
                with suppress(OSError):  # the log is on the disk that may be full
                    traceback.print_exc()
                fault = f"{error!r}. The traceback is in {slot.file('.log')}."
                heartbeat.outcome = {"state": "failed", "message": explain(error) or fault}
        finally:
            ended.set()
            stop_file(slot).unlink(missing_ok=True)


def _work(request: dict[str, Any], folder: Path, progress: Progress) -> None:
    if "study" in request:
        from palettelab.study.engine import run_study

        run_study(Path(request["study"]), folder, device=request["device"], jobs=request["jobs"])
    else:
        from palettelab.texture.study.engine import run_texture_study

        arguments = dict(request["texture"], device=request["device"])
        run_texture_study(Path(arguments.pop("cohort")), folder, progress=progress, **arguments)


def _watch(slot: Slot, ended: threading.Event) -> None:
    """Acts as Ctrl-C does. If that is not enough the process just ends, and its workers die with it."""
    while not stop_file(slot).exists():
        if ended.wait(SECONDS_PER_LOOK):
            return
    _thread.interrupt_main()
    time.sleep(SECONDS_TO_STOP)
    slot.write(**STOPPED)
    os._exit(1)


if __name__ == "__main__":
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # whoever started Slicer may have ignored it
    if os.name == "posix":
        os.nice(5)  # Slicer's window comes first
    show_log()
    run_job(json.loads(sys.argv[1]))
