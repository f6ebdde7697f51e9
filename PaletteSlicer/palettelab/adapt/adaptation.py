"""All that determines an adapted model, and its making."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

import palettelab
from palettelab.adapt.methods import TEACHERS, Method, Round, Teacher
from palettelab.adapt.pseudo_labels import labelled_by
from palettelab.adapt.scans import Unlabelled
from palettelab.adapt.watch import Watch
from palettelab.files import UserError
from palettelab.files.atomic import staged_files
from palettelab.files.progress import Progress
from palettelab.files.tables import write_table
from palettelab.runs import run_key
from palettelab.segment.making import Making
from palettelab.segment.model import CARD, Adapted, Model, ModelCard, Signs, load_model, read_card, save_model
from palettelab.segment.state import snapshot
from palettelab.segment.trainer import Diverged

ROUNDS = 4
SHARE_OF_STEPS = 0.06  # of the source model's
PREPARING = 0.25  # of the progress
CHECKPOINTS, SIGNS = "checkpoints", "adaptation.csv"


@dataclass(frozen=True)
class Adaptation(Making):
    """`source` is a model's folder, for which `source_key` stands in the key.

    `in_study`, the model of each round stays in the folder `checkpoints`, named by its step. And a source
    that finds nothing is then kept as it is, since leaving its fold out would flatter the arm.
    """

    source: Path
    source_key: str
    scans: Sequence[Unlabelled]
    method: Method
    steps: int | None = None
    seed: int = 0
    in_study: bool = field(default=False, kw_only=True)

    @cached_property
    def key(self) -> str:
        digests = [scan.digest for scan in self.scans]
        return run_key(
            source=self.source_key, scans=digests, method=self.method, steps=self.steps, seed=self.seed
        )

    def _fit(self, folder: Path, saved: Path, cache: Path, device: torch.device, progress: Progress) -> None:
        started, work = time.monotonic(), saved.with_suffix("")
        source = load_model(self.source, device)
        steps = self.steps or math.ceil(SHARE_OF_STEPS * source.card.steps_done) or 1
        edges = sorted(set(np.linspace(0, steps, ROUNDS + 1).round().astype(int).tolist()))
        folders = {step: work / CHECKPOINTS / str(step) if step else self.source for step in edges}

        scans = labelled_by(source, self._images(source, progress), work / "scans", overlap=0)
        progress("Labelling", PREPARING / 2)
        teacher = TEACHERS[self.method](
            scans, lambda number: load_model(folders[edges[number]], device), work
        )
        watch, record = self._begin(source, teacher, steps)
        for number, (start, end) in enumerate(pairwise(edges)):
            # Other faults may pass, as when a model gives up a wrong structure before it has the right one.
            if record.signs[0].fault or not record.signs[-1].volumes:
                break
            if not (folders[end] / CARD).is_file():
                plan = source.card.plan.model_copy(update={"steps": end - start})
                this = Round(number, plan, (start / steps, end / steps), (self.seed, number))
                model = teacher.at(number)
                signs = _train(model, teacher, this, watch, end, progress)
                card = self._card(source.card, _extended(record, signs, time.monotonic() - started))
                with staged_files(folders[end]) as stage:
                    save_model(stage, card, snapshot(model.network))
            record, started = read_card(folders[end]).adaptation or record, time.monotonic()

        with staged_files(folder) as stage:
            kept = load_model(folders[record.kept], device)
            save_model(stage, self._card(source.card, record), snapshot(kept.network))
            _write_signs(stage / SIGNS, record.signs, watch.names)
            for step in (one.step for one in record.signs[1:] if self.in_study and one.volumes):
                model = load_model(folders[step], device)
                save_model(stage / CHECKPOINTS / str(step), model.card, snapshot(model.network))

    def _begin(self, source: Model, teacher: Teacher, steps: int) -> tuple[Watch, Adapted]:
        """The record starts with a fault if there is nothing to learn from."""
        is_empty = not any(case.locations for case in teacher.taught(0))
        if is_empty and not self.in_study:
            raise UserError(
                f"{self.source}: finds nothing in these {len(self.scans)} scans, so it has nothing to learn "
                "from. Check that they show its anatomy, or label a few and use `palettelab train --init`."
            )
        watch = Watch(source, teacher.taught(0))
        return watch, Adapted(
            method=self.method,
            source=source.card.key,
            contrast=self.scans[0].scan.contrast,
            scans=len(self.scans),
            steps=steps,
            kept=0,
            seconds=0,
            signs=(watch.start.model_copy(update={"fault": "the source model finds nothing" * is_empty}),),
        )

    def _images(self, source: Model, progress: Progress) -> Iterator[torch.Tensor]:
        for count, scan in enumerate(self.scans):
            progress("Preparing", PREPARING / 2 * count / len(self.scans))
            yield source.prepare(scan.load()).image

    def _card(self, source: ModelCard, record: Adapted) -> ModelCard:
        return source.model_copy(
            update={"key": self.key, "palettelab": palettelab.__version__, "adaptation": record}
        )


def _train(model: Model, teacher: Teacher, this: Round, watch: Watch, step: int, progress: Progress) -> Signs:
    def report(done: float) -> None:
        progress("Adapting", PREPARING + (1 - PREPARING) * float(np.interp(done, (0, 1), this.span)))

    trainer = teacher.trainer(model, this)
    model.network.train()
    try:
        trainer.fit(None, teacher.work / f"round{this.number}.safetensors", report)
    except Diverged:
        return Signs(step=step, volumes=(), separation=0, agreement=0, fault="the loss stopped being finite")
    model.network.eval()
    return watch.signs(model, step)


def _extended(record: Adapted, signs: Signs, seconds: float) -> Adapted:
    kept, seconds = record.kept if signs.fault else signs.step, round(record.seconds + seconds, 1)
    return record.model_copy(update={"kept": kept, "seconds": seconds, "signs": (*record.signs, signs)})


def _write_signs(path: Path, signs: Sequence[Signs], names: Sequence[str]) -> None:
    columns = [f"voxels of {name}" for name in names]
    rows = [one.model_dump() | dict(zip(columns, one.volumes, strict=False)) for one in signs]
    write_table(path, ["step", *columns, "separation", "agreement", "fault"], rows)
