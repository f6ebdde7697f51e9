"""Turns long work that calls back into replies, and stops it when they are no longer wanted."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from logging.handlers import BufferingHandler
from queue import SimpleQueue
from threading import Event
from typing import Any

from palettelab.files.progress import Progress

Message = dict[str, Any]


def reporting(work: Callable[[Progress], Message]) -> Iterator[Message]:
    """`progress` events, then `done` with what `work` returned and, as `cautions`, the warnings it logged.

    Once the replies are dropped, its next report of progress raises.
    """
    events: SimpleQueue[Message | None] = SimpleQueue()
    dropped, log, warnings = Event(), logging.getLogger("palettelab"), BufferingHandler(1000)
    warnings.setLevel(logging.WARNING)

    def progress(task: str, done: float) -> None:
        if dropped.is_set():
            raise CancelledError
        events.put({"event": "progress", "task": task, "done": done})

    log.addHandler(warnings)
    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(work, progress)
        outcome.add_done_callback(lambda _: events.put(None))
        try:
            yield from iter(events.get, None)
        finally:
            dropped.set()
            log.removeHandler(warnings)
    cautions = list(dict.fromkeys(record.getMessage() for record in warnings.buffer))
    yield {"event": "done", "cautions": cautions, **outcome.result()}
