"""The process that Slicer talks to: one JSON object a line on its pipes, and arrays as `.npy` files.

A request has an `id`, a `command` and that command's arguments. Every reply repeats the `id` and has an
`event`: any number of the command's own, then `done` or `error`. A request is dropped, at its next reply,
when a newer one arrives. One marked `aside` is answered in between, and neither drops nor is dropped. The
worker ends when its input closes, within `SECONDS_TO_END` whatever it is doing.
"""

import json
import os
import time
import traceback
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from threading import Thread
from typing import TextIO

from palettelab.files.errors import explain
from palettelab.worker import adapt, preview, segment, setup, study
from palettelab.worker.reporting import Message

SECONDS_TO_END = 2.0


def cancel(request: Message) -> Iterator[Message]:
    """Does nothing but arrive, which drops the request before it."""
    yield {"event": "done"}


COMMANDS: dict[str, Callable[[Message], Iterator[Message]]] = {
    "cancel": cancel,
    "preview": preview.preview,
    "recipe": preview.recipe,
    "recipes": preview.recipes,
    **study.COMMANDS,
    "segment": segment.segment,
    "adapt": adapt.adapt,
    "device": setup.device,
    "demo": setup.demo,
}


def _answer(request: Message) -> Iterator[str]:
    try:
        for reply in COMMANDS[request["command"]](request):
            yield json.dumps({"id": request["id"], **reply})
    except Exception as error:
        fault = {"message": explain(error) or repr(error), "details": traceback.format_exc()}
        traceback.clear_frames(error.__traceback__)  # or they hold its arrays until the next collection
        yield json.dumps({"id": request["id"], "event": "error", **fault})


def serve(requests: TextIO, replies: TextIO) -> None:
    waiting: SimpleQueue[Message | None] = SimpleQueue()

    def listen() -> None:
        try:
            for line in requests:
                waiting.put(json.loads(line))
        finally:
            waiting.put(None)
            # Slicer could kill only PythonSlicer's launcher, and a step may be long.
            time.sleep(SECONDS_TO_END)
            os._exit(1)

    Thread(target=listen, daemon=True).start()
    answer: Iterator[str] = iter(())
    while (request := waiting.get()) is not None:
        if request.get("aside"):
            print(*_answer(request), sep="\n", file=replies, flush=True)
        else:
            answer = _answer(request)
        while waiting.empty() and (reply := next(answer, None)):
            print(reply, file=replies, flush=True)
