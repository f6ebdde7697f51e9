"""`study.json`: what a results folder holds, and where its scans are."""

import os
from pathlib import Path

from palettelab.data.cohort import Scan
from palettelab.data.config import Settings, validate
from palettelab.files.documents import read_document, write_document
from palettelab.segment.plan import Plan

MANIFEST = "study.json"


class ScanEntry(Settings):
    """Paths are relative to the results folder, where the system allows."""

    subject: str
    contrast: str
    fold: int
    image: str
    labels: str

    def locate(self, folder: Path) -> Scan:
        return Scan(self.subject, self.contrast, folder / self.image, folder / self.labels)


class RunEntry(Settings):
    arm: str
    seed: int
    fold: int
    folder: str


class Manifest(Settings):
    """`scans` is keyed by the `scan` column of the scores, which also names the predictions' files."""

    title: str
    train_contrast: str
    plans: tuple[Plan, ...]
    scans: dict[str, ScanEntry]
    runs: tuple[RunEntry, ...]

    def is_continued_by(self, other: "Manifest") -> bool:
        """Whether the other is this study again, perhaps with more or fewer arms, seeds or scans."""
        kept = [
            name
            for name, scan in self.scans.items()
            if name in other.scans and Path(other.scans[name].image).name == Path(scan.image).name
        ]
        return other.train_contrast == self.train_contrast and 2 * len(kept) > len(self.scans)

    def write(self, folder: Path) -> None:
        write_document(folder / MANIFEST, "study", self.model_dump(mode="json"))


def read_manifest(folder: Path) -> Manifest | None:
    path = folder / MANIFEST
    return validate(read_document(path, "study"), Manifest, path) if path.is_file() else None


def prediction_file(scan: str) -> Path:
    return Path("predictions", f"{scan}.nii.gz")


def relative_to(folder: Path, path: Path) -> str:
    path, folder = path.resolve(), folder.resolve()
    return Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()
