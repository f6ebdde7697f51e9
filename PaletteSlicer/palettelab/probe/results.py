"""The results folder: `probe.json`, the features and each fold's predictions, which make the report."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load, save

from palettelab.files import UserError
from palettelab.files.atomic import staged_files
from palettelab.files.documents import read_document, write_document
from palettelab.probe.features import LeftOut
from palettelab.probe.forest import Fit
from palettelab.probe.protocol import Protocol, Target
from palettelab.runs import run_key

MANIFEST, REPORT = "probe.json", "report.html"
SCORES, TESTS, LEFT_OUT, SIMILARITY = "probe.csv", "tests.csv", "left_out.csv", "similarity.csv"
WRITTEN = (REPORT, SCORES, TESTS, SIMILARITY, LEFT_OUT)


@dataclass(frozen=True)
class FeatureSet:
    """`file` holds `values`, visits by features, and for an encoder `variants`, a stack of the same."""

    name: str
    file: str
    digest: str
    """Of the values alone."""
    size: int
    columns: list[str] = field(default_factory=list)
    gaps: int = 0
    encoder: str = ""
    preprocessing: str = ""


@dataclass(frozen=True)
class Dataset:
    name: str
    subjects: list[str]
    """One for each visit, which is a row of every set of features."""
    sessions: list[str]
    sets: list[FeatureSet]
    reference: str
    targets: list[Target]
    group_by: str = ""
    left_out: list[LeftOut] = field(default_factory=list)
    sheets: dict[str, str] = field(default_factory=dict)
    """The picture file of each preprocessing."""
    methods: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Manifest:
    title: str
    protocol: Protocol
    datasets: list[Dataset]
    versions: dict[str, str]
    request: str
    """Names the command that wrote it, so that its later tasks never take an earlier command's for theirs."""

    def write(self, folder: Path) -> None:
        write_document(folder / MANIFEST, "probe", TypeAdapter(Manifest).dump_python(self, mode="json"))

    def fit_file(self, features: FeatureSet, target: Target, seed: int, fold: int) -> Path:
        """Named by what determines it, so that a new name, encoder or seed repeats nothing."""
        protocol = self.protocol
        settings = [protocol.folds, protocol.held_out, protocol.fractions, protocol.trees, seed, fold]
        key = run_key(features=features.digest, target=target.key, settings=settings)
        return Path("fits", f"{key}.safetensors")


def read_manifest(folder: Path, request: str | None = None) -> Manifest:
    path = folder / MANIFEST
    try:
        found = TypeAdapter(Manifest).validate_python(read_document(path, "probe")) if path.exists() else None
    except ValidationError:
        raise UserError(f"{path}: the file is damaged. Delete it and {REPORT}, and run again.") from None
    if found is None or request not in (None, found.request):
        raise UserError(f"{folder}: the features were not gathered.")
    return found


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def pack(**arrays: np.ndarray) -> bytes:
    return save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        return load(path.read_bytes())
    except SafetensorError:
        raise UserError(f"{path}: the file is damaged. Run the probe again to mend it.") from None


def write_fit(path: Path, fit: Fit) -> None:
    with staged_files(path.parent) as stage:
        (stage / path.name).write_bytes(pack(**vars(fit)))


def read_fit(path: Path) -> Fit | None:
    """None if it is still to be done, or was cut short."""
    try:
        return Fit(**read_arrays(path))
    except (FileNotFoundError, UserError):
        return None
