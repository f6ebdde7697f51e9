"""One run of a study: train on the other folds, then segment and score this fold's scans."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from palettelab.data.check import Inspection
from palettelab.data.volume import write
from palettelab.files.atomic import staged_files
from palettelab.files.documents import read_document, write_document
from palettelab.files.progress import Progress
from palettelab.metrics import score
from palettelab.runs import run_key
from palettelab.segment.predictor import segment
from palettelab.segment.train import Training
from palettelab.study.manifest import prediction_file

RESULT = "run.json"


@dataclass(frozen=True)
class Run:
    arm: str
    training: Training
    tests: Mapping[str, Inspection]
    labels: Sequence[int]

    @property
    def folder(self) -> Path:
        """Named by what determines the model, so a renamed arm or an added test scan retrains nothing."""
        return Path("runs", f"seed{self.training.seed}-fold{self.training.fold}-{self.training.key}")

    def complete(
        self, results: Path, device: torch.device, progress: Progress, task: str
    ) -> list[dict[str, Any]]:
        """This run's rows of the scores table, doing only the work that is not yet in `results`."""
        folder = results / self.folder
        key = run_key(
            tests={name: found.content_digest for name, found in self.tests.items()}, labels=self.labels
        )
        if not (folder / RESULT).is_file() or read_document(folder / RESULT, "run")["key"] != key:
            model = self.training.run(folder / "model", device, progress, task)
            with staged_files(folder) as stage:
                scores = {}
                for name, found in self.tests.items():
                    image, reference = found.scan.load()
                    predicted = segment(model, image)
                    (stage / prediction_file(name)).parent.mkdir(exist_ok=True)
                    write(stage / prediction_file(name), predicted)
                    scores[name] = score(predicted.array, reference.array, image.spacing, labels=self.labels)
                    progress(f"{task}: testing", len(scores) / len(self.tests))
                write_document(stage / RESULT, "run", {"key": key, "scores": scores})
        return [
            {
                "arm": self.arm,
                "seed": self.training.seed,
                "fold": self.training.fold,
                "subject": self.tests[name].scan.subject,
                "train_contrast": self.training.scans[0].scan.contrast,
                "contrast": self.tests[name].scan.contrast,
                "scan": name,
                "label_name": self.training.label_names.get(record["label"], ""),
                **record,
            }
            for name, records in read_document(folder / RESULT, "run")["scores"].items()
            for record in records
        ]
