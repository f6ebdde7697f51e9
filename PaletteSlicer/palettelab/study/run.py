"""One run of a study: a fold's model, or the ensemble of all folds, on the scans that it has never seen."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from palettelab.data.check import Inspection
from palettelab.data.targets import Regions
from palettelab.data.volume import Volume, write
from palettelab.files import UserError
from palettelab.files.atomic import staged_files
from palettelab.files.documents import read_document, write_document
from palettelab.files.progress import Progress
from palettelab.metrics import Lesions, score
from palettelab.runs import run_key
from palettelab.segment.design import Checkpoint
from palettelab.segment.making import Making
from palettelab.segment.model import Model, load_model
from palettelab.segment.predictor import segment_within
from palettelab.segment.training import Training
from palettelab.study.manifest import RESULT, prediction_file

RUNS, CACHE = "runs", "cache"
SECONDS_PER_SAVE = 10.0
TRAINING_SHARE = 0.95  # of a run's progress


@dataclass(frozen=True)
class Member:
    """One checkpoint of a training."""

    training: Training
    checkpoint: Checkpoint

    def making(self, results: Path) -> Making:
        return self.training

    @property
    def home(self) -> Path:
        """Named by what determines the model, so a renamed arm or an added test scan retrains nothing."""
        return Path(RUNS, f"seed{self.training.seed}-fold{self.training.fold}-{self.making(Path()).key}")

    @property
    def part(self) -> str:
        return "" if self.checkpoint == "last" else self.checkpoint

    @property
    def model(self) -> Path:
        return self.home / "model" / self.part

    def is_trained(self, results: Path) -> bool:
        return self.making(results).is_in(results / self.home / "model")

    def make(self, results: Path, device: torch.device, progress: Progress) -> None:
        if not self.is_trained(results):
            for stale in (results / self.home).rglob(RESULT):
                stale.unlink()
        self.making(results).run(results / self.home / "model", device, progress, results / CACHE)

    def on_the_way(self, results: Path, contrast: str) -> dict[int, Path]:
        """By step, the checkpoints that are also scored on scans of this contrast."""
        return {}

    def load(self, results: Path, device: torch.device) -> Model:
        if not self.is_trained(results):
            raise UserError(f"It needs the model in {self.home.as_posix()}, whose run did not finish.")
        return load_model(results / self.model, device)


@dataclass(frozen=True)
class Scoring:
    labels: tuple[int, ...]
    regions: Regions
    ignore: int | None
    hd95: str
    tolerance: float
    lesions: Lesions | None
    auroc: bool


@dataclass(frozen=True)
class Test:
    dataset: str
    found: Inspection
    scoring: Scoring

    @property
    def key(self) -> str:
        return run_key(
            scan=self.found.content_digest, mapping=self.found.scan.mapping, **asdict(self.scoring)
        )


@dataclass(frozen=True)
class Run:
    """`outer` are models of one region, whose mask replaces that region's in the members' prediction."""

    members: Sequence[Member]
    outer: Sequence[Member]
    tests: Mapping[str, Test]

    @property
    def trains(self) -> bool:
        """Any other run only combines the models of those that do."""
        return len(self.members) == 1 and not self.outer

    @cached_property
    def folder(self) -> Path:
        first = self.members[0]
        if self.trains:
            return first.home / first.part
        key = run_key(
            models=[[one.model.as_posix() for one in group] for group in (self.members, self.outer)]
        )
        kind = "ensemble" if len(self.members) > 1 else f"fold{first.training.fold}-masked"
        return Path(RUNS, f"seed{first.training.seed}-{kind}-{key}")

    def scores(self, results: Path) -> dict[str, list[dict[str, Any]]]:
        """The stored records of each scan, where they are of today's data and settings."""
        return {
            name: stored["scores"] for name, stored in self._stored(results).items() if name in self.tests
        }

    def is_done(self, results: Path) -> bool:
        trained = not self.trains or self.members[0].is_trained(results)
        return trained and len(self.scores(results)) == len(self.tests)

    def complete(self, results: Path, device: torch.device, progress: Progress) -> None:
        """Do only the work that is not yet in `results`."""
        if self.is_done(results):
            return
        first, folder = self.members[0], results / self.folder
        if self.trains:
            first.make(results, device, lambda step, done: progress(step, TRAINING_SHARE * done))
        models, outer = ([one.load(results, device) for one in group] for group in (self.members, self.outer))
        stored, saved = self._stored(results), time.monotonic()
        self._save(folder, stored)  # forgets what is out of date before its prediction is replaced
        start = TRAINING_SHARE * self.trains
        for count, (name, test) in enumerate(self.tests.items(), 1):
            if name not in stored:
                labels, records = _test(models, outer, test)
                with staged_files((path := folder / prediction_file(name)).parent) as stage:
                    write(stage / path.name, labels)
                stored[name] = {"key": test.key, "scores": records}
                if self.trains and (earlier := first.on_the_way(results, test.found.scan.contrast)):
                    stored[name]["over_time"] = _over_time(earlier, test, device)
                progress("Testing", start + (1 - start) * count / len(self.tests))
                if time.monotonic() - saved > SECONDS_PER_SAVE:
                    saved = self._save(folder, stored)
        self._save(folder, stored)

    def _stored(self, results: Path) -> dict[str, Any]:
        """The first format had one key for all scans and fewer scores, so its models are tested again."""
        path = results / self.folder / RESULT
        scans = read_document(path, "run").get("scans", {}) if path.is_file() else {}
        return {n: one for n, one in scans.items() if n not in self.tests or one["key"] == self.tests[n].key}

    def _save(self, folder: Path, stored: dict[str, Any]) -> float:
        with staged_files(folder) as stage:
            write_document(stage / RESULT, "run", {"scans": stored})
        return time.monotonic()


def _over_time(checkpoints: Mapping[int, Path], test: Test, device: torch.device) -> dict[int, float]:
    """The mean Dice at each step; nothing if the reference is empty."""
    means = {}
    for step, folder in sorted(checkpoints.items()):
        records = _test([load_model(folder, device)], [], test)[1]
        if dices := [record["dice"] for record in records if record["dice"] is not None]:
            means[step] = sum(dices) / len(dices)
    return means


def _test(models: Sequence[Model], outer: Sequence[Model], test: Test) -> tuple[Volume, list[Any]]:
    channels, reference = test.found.load()
    settings = dict(vars(test.scoring))
    auroc = settings.pop("auroc")
    predicted = segment_within(outer, models, channels, auroc)
    # A label that no model knows has a probability of zero everywhere.
    never = np.broadcast_to(np.float16(0), reference.array.shape)
    maps = {
        name: predicted.probabilities.get(name, never) for name in test.scoring.regions or test.scoring.labels
    }
    records = score(
        predicted.labels.array,
        reference.array,
        reference.spacing,
        probabilities=maps if auroc else None,
        **settings,
    )
    return predicted.labels, records
