"""A study's learning curves, read from its folder while they grow."""

import csv
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

from palettelab.files import UserError
from palettelab.files.atomic import PARTIAL
from palettelab.files.documents import read_document

COLUMNS = ("loss", "validation_dice", "synthesised_dice")
MOST_POINTS = 300
SECONDS_PER_UPDATE = 0.03
Curve = tuple[np.ndarray, np.ndarray]


def modified(path: Path) -> int:
    """When a file was written, or 0 if it is not there."""
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0


class StudyCurves:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._listed = 0
        self._runs: dict[tuple[str, str], None] = {}  # the folder of a model, and its curve's name
        self._read: dict[tuple[str, str], tuple[int, dict[str, Curve]]] = {}

    def update(self) -> bool:
        """Read some of what has changed, never for long, and return whether anything had."""
        deadline, changed = time.monotonic() + SECONDS_PER_UPDATE, self._listRuns()
        for run in self._runs:
            model = self.folder / run[0]
            home = model if model.name == "model" else model.parent  # a chosen checkpoint lies inside it
            path = max(model / "training.csv", home / f"{PARTIAL}training" / "training.csv", key=modified)
            if (stamp := modified(path)) and stamp != self._read.get(run, (0,))[0]:
                with suppress(OSError):  # its training has just ended
                    self._read[run], changed = (stamp, _history(path)), True
                if time.monotonic() > deadline:
                    break
        return changed

    def has(self, column: str) -> bool:
        return any(column in history for run, (_, history) in self._read.items() if run in self._runs)

    def curves(self, column: str) -> dict[str, Curve]:
        """Steps and values for each arm: the mean of those folds and seeds that have come so far."""
        parts = defaultdict(list)
        for run in self._runs:
            if run in self._read and column in (history := self._read[run][1]):
                parts[run[1]].append(history[column])
        return {name: _mean(curves) for name, curves in parts.items()}

    def _listRuns(self) -> bool:
        path = max(self.folder / "study.json", self.folder / "status" / "study.json", key=modified)
        if (stamp := modified(path)) == self._listed:
            return False
        self._listed, self._runs = stamp, {}
        with suppress(UserError, OSError, KeyError):
            runs = [run for run in read_document(path, "study")["runs"] if run.get("fold") is not None]
            several = len({run.get("train_contrast") for run in runs}) > 1
            for run in runs:
                name = f"{run['arm']} on {run['train_contrast']}" if several else run["arm"]
                self._runs[run.get("model", f"{run['folder']}/model"), name] = None
        return True


def _history(path: Path) -> dict[str, Curve]:
    with path.open(encoding="utf-8", newline="", errors="replace") as file:
        rows = list(csv.DictReader(file))
    history = {}
    for column in COLUMNS:
        with suppress(ValueError, KeyError):
            if points := [(float(row["step"]), float(row[column])) for row in rows if row.get(column)]:
                steps, values = np.array(points).T
                history[column] = steps, values
    return history


def _mean(curves: list[Curve]) -> Curve:
    """At each step or, in a long training, over stretches of steps."""
    steps, values = (np.concatenate(part) for part in zip(*curves, strict=True))
    distinct, group = np.unique(steps, return_inverse=True)
    group //= -(-len(distinct) // MOST_POINTS)
    counts = np.bincount(group)
    return np.bincount(group, steps) / counts, np.bincount(group, values) / counts
