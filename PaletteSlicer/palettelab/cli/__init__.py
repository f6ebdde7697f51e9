"""The `palettelab` command. Each subcommand imports its work when it runs, so that help is instant."""

import atexit
import gc
import os
import sys

from palettelab.cli import (
    adapt,
    adapters,
    compare,
    images,
    models,
    predict,
    probe,
    recipes,
    runs,
    scores,
    studies,
)
from palettelab.cli.options import app
from palettelab.files.errors import explain

__all__ = [
    "adapt",
    "adapters",
    "app",
    "compare",
    "images",
    "main",
    "models",
    "predict",
    "probe",
    "recipes",
    "runs",
    "scores",
    "studies",
]


def main() -> None:
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch then asks Linux for huge pages
    # Searching all of torch's objects for cycles, as it loads and again at the exit, takes a third of a
    # short command's time.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="palettelab")
    except Exception as error:
        if (message := explain(error)) is None:
            raise
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(2)
