"""The process that Slicer talks to: one JSON object a line on its pipes, and arrays as `.npy` files.

A request has an `id`, a `command` and that command's arguments. Every reply repeats the `id` and has an
`event`: any number of `variant`, then `done` or `error`. A request is dropped as soon as a newer one arrives,
and the worker ends when its input closes.
"""

import json
import os
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any, TextIO

import numpy as np

from palettelab.augment.recipes import find_recipe
from palettelab.data.volume import IMAGE_ENDINGS, Volume, read
from palettelab.files.errors import explain
from palettelab.metrics.labelmaps import as_labels
from palettelab.tensors.device import choose_device, describe_device
from palettelab.texture.sheet import Sheet
from palettelab.texture.variants import Source

Message = dict[str, Any]


def _load(description: Message) -> Volume:
    return Volume(np.load(description["file"]), np.array(description["affine"]), description["name"])


def preview(request: Message) -> Iterator[Message]:
    """Variants of `image`, saved in `folder`. Arrays are indexed (i, j, k), with i fastest in the file."""
    for path in request["verify"]:
        if path.lower().endswith(IMAGE_ENDINGS):
            read(path)
    pipeline = find_recipe(request["recipe"]).pipeline(training=request["as_trained"], blur=request["blur"])
    labels = _load(request["labels"]) if request["labels"] else None
    if labels:
        labels = Volume(as_labels(labels.array, labels.name), labels.affine, labels.name)
    device = choose_device(request["device"])
    source = Source(_load(request["image"]), labels, device)
    sheet = Sheet(source)
    for variant in source.variants(
        pipeline, request["seeds"], with_maps=True, with_stages=request.get("stages", False)
    ):
        files = {}
        for kind, volume in variant.volumes().items():
            files[kind] = str(Path(request["folder"], f"{variant.seed}-{kind}.npy"))
            np.save(files[kind], np.asfortranarray(volume.array))
        sheet.add(variant)
        yield {"event": "variant", "seed": variant.seed, "ngf": variant.ngf, "files": files}
    if request["sheet"]:
        Path(request["sheet"]).write_bytes(sheet.png())
    summary, cautions = source.describe(pipeline), list(source.cautions(pipeline))
    yield {"event": "done", "device": describe_device(device), "summary": summary, "cautions": cautions}


def cancel(request: Message) -> Iterator[Message]:
    """Does nothing but arrive, which drops the request before it."""
    yield {"event": "done"}


COMMANDS: dict[str, Callable[[Message], Iterator[Message]]] = {"preview": preview, "cancel": cancel}


def _answer(request: Message) -> Iterator[Message]:
    try:
        yield from COMMANDS[request["command"]](request)
    except Exception as error:
        yield {"event": "error", "message": explain(error) or repr(error), "details": traceback.format_exc()}


def serve(requests: TextIO, replies: TextIO) -> None:
    waiting: SimpleQueue[Message | None] = SimpleQueue()

    def listen() -> None:
        try:
            for line in requests:
                waiting.put(json.loads(line))
        finally:
            waiting.put(None)

    Thread(target=listen, daemon=True).start()
    while (request := waiting.get()) is not None:
        answer = _answer(request)
        while waiting.empty() and (reply := next(answer, None)):
            print(json.dumps({"id": request["id"], **reply}), file=replies, flush=True)


def main() -> None:
    # The pipes are ours alone. What a library prints goes to standard error, and on Windows a library that
    # looks at standard input as it loads would hang while our thread waits there.
    requests, replies = os.fdopen(os.dup(0), encoding="utf-8"), os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    serve(requests, replies)


if __name__ == "__main__":
    main()
