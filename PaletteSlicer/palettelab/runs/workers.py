"""A process that does one task after another on its device, and dies with its parent.

It is a plain subprocess, since `multiprocessing` would import the user's script again. Both of its pipes
carry pickles: tasks go in, and events come out.
"""

import logging
import os
import pickle
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from palettelab.files.errors import explain
from palettelab.files.records import Slot
from palettelab.runs.tasks import Packed, Work, attempt

Event = tuple["Worker", str, Any]
SECONDS_PER_REPORT = 0.2
# Ctrl-C reaches the whole process group, and is the parent's to handle. The package is the parent's own copy,
# which in Slicer is not on the path.
_START = (
    "import sys; sys.path[:] = sys.argv[2:]; import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "import importlib.util as util; spec = util.spec_from_file_location('palettelab', sys.argv[1]); "
    "spec.loader.exec_module(sys.modules.setdefault('palettelab', util.module_from_spec(spec))); "
    "from palettelab.runs.workers import serve; serve()"
)


def thread_variables(threads: int) -> dict[str, str]:
    """The environment that gives torch and NumPy exactly that many threads."""
    counts = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    return counts | {"MKL_DYNAMIC": "FALSE"}  # or MKL lowers the count to the number of cores


class Worker:
    """The parent's end. Its events are `progress`, `log`, `ended` with the failure if any, and `died`."""

    def __init__(self, threads: int, events: SimpleQueue[Event]) -> None:
        self._process: subprocess.Popen[bytes] = subprocess.Popen(
            [
                sys.executable,
                "-c",
                _START,
                str(Path(__file__).parents[1] / "__init__.py"),
                *map(str, sys.path),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | thread_variables(threads),
        )
        threading.Thread(target=self._listen, args=(events,), daemon=True).start()

    def begin(self, slot: Slot, work: Work, device: str) -> None:
        assert self._process.stdin
        with suppress(OSError):  # it has died, and an event says so
            pickle.dump((slot, Packed(work), device), self._process.stdin)
            self._process.stdin.flush()

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        assert self._process.stdin
        self._process.kill()
        with suppress(OSError):
            self._process.stdin.close()
        self._process.wait()

    def _listen(self, events: SimpleQueue[Event]) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe, suppress(EOFError, pickle.UnpicklingError):
            while pipe.readline() not in (b"", b"ready\n"):  # whatever Python's start-up printed
                pass
            while True:
                kind, content = pickle.load(pipe)
                events.put((self, kind, content))
        events.put((self, "died", self._process.wait()))


def serve() -> None:
    """The worker's end."""
    # The pipes move to new descriptors, out of the way of whatever a task prints or reads.
    inbox, outbox = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    outbox.write(b"\nready\n")
    orders: SimpleQueue[tuple[Slot, Work, str]] = SimpleQueue()
    sending, reported = threading.Lock(), 0.0

    def receive() -> None:
        try:
            while True:
                orders.put(pickle.load(inbox))
        finally:
            os._exit(1)  # the pipe closes when the parent ends, however it does

    def send(kind: str, content: object) -> None:
        with sending, suppress(OSError):
            pickle.dump((kind, content), outbox)
            outbox.flush()

    def progress(step: str, done: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > SECONDS_PER_REPORT:
            reported = time.monotonic()
            send("progress", float(done))

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            send("log", (record.name, record.levelno, record.getMessage()))

    log = logging.getLogger("palettelab")
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [Forward()], False
    threading.Thread(target=receive, daemon=True).start()
    while True:
        try:
            send("ended", attempt(*orders.get(), progress))
        except OSError as error:  # not even its record could be written
            send("ended", explain(error) or repr(error))
