"""Printing. Results go to standard output; progress and notes go to standard error."""

import io
import json
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from palettelab.files.progress import Progress

SECONDS_PER_LINE = 30


class _Notes(logging.Handler):
    """Prints each note once, to whatever standard error is at that moment: a progress bar replaces it."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        note = "Warning: " * (record.levelno >= logging.WARNING) + record.getMessage()
        if note not in self._shown:
            self._shown.add(note)
            print(note, file=sys.stderr)


def show_log() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows may not be UTF-8
    log = logging.getLogger("palettelab")
    log.setLevel(logging.INFO)
    log.handlers = [_Notes()]


def print_json(content: object) -> None:
    print(json.dumps(content, indent=2))


def number(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """A bar in a terminal, and a line now and then in a log."""
    if not sys.stderr.isatty():
        last = time.monotonic()

        def log_line(task: str, done: float) -> None:
            nonlocal last
            if done == 0 or time.monotonic() - last > SECONDS_PER_LINE:
                last = time.monotonic()
                print(f"{task}: {done:.0%}", file=sys.stderr)

        yield log_line
        return

    from rich import console, markup, progress

    with progress.Progress(
        console=console.Console(stderr=True), transient=True, refresh_per_second=2
    ) as bars:
        bar, current = bars.add_task("Reading", total=None), ""

        def move_bar(task: str, done: float) -> None:
            nonlocal current
            if task != current:
                current = task
                bars.reset(bar, total=1, description=markup.escape(task))
            bars.update(bar, completed=done)

        yield move_bar
