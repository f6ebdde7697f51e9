"""`study.json`: what a results folder holds, how it was made, and where its scans are."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from palettelab.data.check import Inspection
from palettelab.data.cohort import Scan
from palettelab.data.config import Settings, validate
from palettelab.data.targets import Regions
from palettelab.files import UserError, suggest
from palettelab.files.documents import read_document, write_document
from palettelab.files.status import read_status
from palettelab.files.tables import spelling
from palettelab.segment.design import Checkpoint
from palettelab.segment.plan import Plan

log = logging.getLogger(__name__)
MANIFEST, RESULT = "study.json", "run.json"
SUPERVISED = "supervised"


def is_derived(adapt: str | None) -> bool:
    """Whether an arm that adapts in this way starts from a trained model, and so is no training itself."""
    return adapt not in (None, SUPERVISED)


class ScanEntry(Settings):
    """Paths are relative to the results folder, where the system allows."""

    subject: str
    contrast: str
    dataset: str
    image: str
    labels: str
    channels: tuple[str, ...] = ()
    mapping: tuple[tuple[int, int], ...] = ()
    digest: str = ""

    def is_like(self, other: "ScanEntry") -> bool:
        """Whether it has the other's place or voxels. The first format tells only by the file's name."""
        if not self.digest:
            return Path(self.image).name == Path(other.image).name
        return self.image == other.image or self.digest == other.digest

    def locate(self, folder: Path) -> Scan:
        channels = tuple(folder / channel for channel in self.channels)
        image, labels = folder / self.image, folder / self.labels
        return Scan(self.subject, self.contrast, image, labels, channels, self.mapping)


class RunEntry(Settings):
    """A folder of predictions. `fold` is None for the ensemble of folds, which segments the test sets.

    `model` is the folder of the fold's model, and is empty for an ensemble.
    """

    train_contrast: str
    arm: str
    seed: int
    fold: int | None
    folder: str
    model: str = ""


class ArmEntry(Settings):
    """An arm on one training contrast, with a plan for each fold and its recipe's steps as trained.

    `source` is the arm whose models it adapts, if the study has one.
    """

    train_contrast: str
    name: str
    recipe: str
    augmentation: tuple[dict[str, Any], ...] = ()
    plans: tuple[Plan, ...]
    checkpoint: Checkpoint = "last"
    train_on: dict[str, tuple[str, ...]] = {}
    outer_mask: str | None = None
    is_joint: bool = False
    adapt: str | None = None
    source: str | None = None


class Screened(Settings):
    """A candidate's Dice minus its control's in each fold, from 0 to 1. It is kept if all are positive."""

    train_contrast: str
    arm: str
    against: str
    gains: tuple[float, ...]

    @property
    def kept(self) -> bool:
        return min(self.gains) > 0


class Manifest(Settings):
    """`scans` is keyed by the `scan` column of the scores, which also names the predictions' files.

    `dataset` names the cross-validated cohort; scans of another dataset are a test set. Every arm is compared
    with the first, and `pairs` are the further (arm, against) comparisons, a ladder's steps among them.
    `groups` gives each subject's value, by dataset and then participants column, for splitting the report.
    `failures` gives the cause for each run that did not finish. `budget` is for arms that name none.
    `splits` names the file that gave the folds, if they were not drawn. `adaptation_subjects` are, for each
    fold of each training contrast, those whose scans of the contrast `adapt_to` are adapted to.
    """

    title: str
    dataset: str
    budget: str = "quick"
    folds: int
    splits: str | None = None
    validation: float = 0
    adapt_to: str | None = None
    adaptation_subjects: tuple[tuple[str, ...], ...] = ()
    arms: tuple[ArmEntry, ...]
    scans: dict[str, ScanEntry]
    runs: tuple[RunEntry, ...]
    pairs: tuple[tuple[str, str], ...] = ()
    ladders: dict[str, tuple[str, ...]] = {}
    screening: tuple[Screened, ...] = ()
    regions: Regions = {}
    ignore: int | None = None
    lesions: dict[str, float] | None = None
    participants: str | None = None
    groups: dict[str, dict[str, dict[str, str]]] = {}
    failures: dict[str, str] = {}

    @property
    def train_contrasts(self) -> list[str]:
        return list(dict.fromkeys(arm.train_contrast for arm in self.arms))

    @property
    def test_sets(self) -> list[str]:
        return list(dict.fromkeys(one.dataset for one in self.scans.values() if one.dataset != self.dataset))

    def is_continued_by(self, other: "Manifest") -> bool:
        """Whether the other is this study again, perhaps with more or fewer arms, seeds or scans."""
        own = {name: scan for name, scan in self.scans.items() if scan.dataset == self.dataset}
        kept = [name for name, scan in own.items() if name in other.scans and scan.is_like(other.scans[name])]
        return bool(set(other.train_contrasts) & set(self.train_contrasts)) and 2 * len(kept) > len(own)

    def subjects_seen(self, scans: Iterable[Inspection], folder: Path, dataset: str) -> set[str]:
        """Those of the scans' subjects who were in that dataset, even under another name."""
        entries = [entry for entry in self.scans.values() if entry.dataset == dataset]
        digests, images = {entry.digest for entry in entries}, {entry.image for entry in entries}
        return {
            found.scan.subject
            for found in (scans if entries else ())
            if found.image_digest[:12] in digests or relative_to(folder, found.scan.image) in images
        }

    def write(self, folder: Path) -> None:
        write_document(folder / MANIFEST, "study", self.model_dump(mode="json", exclude_defaults=True))


def read_manifest(folder: Path) -> Manifest | None:
    path = folder / MANIFEST
    if not path.is_file():
        return None
    content = read_document(path, "study")
    return validate(_from_first_format(content) if "plans" in content else content, Manifest, path)


def _from_first_format(old: dict[str, Any]) -> dict[str, Any]:
    """That format had one training contrast, and plans that all arms shared."""
    shared = {"train_contrast": old["train_contrast"]}
    arms = dict.fromkeys(run["arm"] for run in old["runs"])
    for scan in old["scans"].values():
        del scan["fold"]
    return {
        "title": old["title"],
        "dataset": old["title"],
        "budget": old["plans"][0]["budget"],
        "folds": len(old["plans"]),
        "arms": [{**shared, "name": arm, "recipe": arm, "plans": old["plans"]} for arm in arms],
        "scans": {name: {**scan, "dataset": old["title"]} for name, scan in old["scans"].items()},
        "runs": [{**shared, **run, "model": f"{run['folder']}/model"} for run in old["runs"]],
    }


def models_of(folder: Path, arm: str | None, contrast: str | None = None) -> list[Path]:
    """For a caller that cannot apply an outer mask."""
    models, outer = masked_models_of(folder, arm, contrast)
    if outer:
        raise UserError(f"{folder}: this arm combines two. Segment with `palettelab predict` and it alone.")
    return models


def masked_models_of(
    folder: Path, arm: str | None, contrast: str | None = None
) -> tuple[list[Path], list[Path]]:
    """The models of every fold and seed of a study's arm, and those of its `outer_mask` if it has one.

    A folder that is not a study's is itself the model.
    """
    if (manifest := read_manifest(folder)) is None:
        if arm or contrast:
            raise UserError(f"{folder}: is not a study's results folder, so it has no arms to choose from.")
        return [folder], []
    if read_status(folder).state not in ("done", "failed"):
        log.warning(
            "%s: this study is unfinished. If it has been changed, its models may be the old ones.", folder
        )
    arms = manifest.arms
    for wanted, field, option in ((arm, "name", "--arm"), (contrast, "train_contrast", "--trained-on")):
        names = {spelling(getattr(one, field)): getattr(one, field) for one in arms}
        if spelling(wanted or "") not in names and (wanted or len(names) > 1):
            raise UserError(
                f"{folder}: choose its models with {option}. {suggest(wanted or '', names.values())}"
            )
        arms = tuple(one for one in arms if not wanted or spelling(getattr(one, field)) == spelling(wanted))
    [chosen] = arms

    def models(name: str) -> list[Path]:
        runs = [
            run for run in manifest.runs if (run.arm, run.train_contrast) == (name, chosen.train_contrast)
        ]
        if not runs:
            raise UserError(f"{folder}: {name} has no models yet.")
        return [folder / run.model for run in runs if run.model]

    return models(chosen.name), models(chosen.outer_mask) if chosen.outer_mask else []


def prediction_file(scan: str) -> Path:
    return Path("predictions", f"{scan}.nii.gz")


def relative_to(folder: Path, path: Path) -> str:
    path, folder = path.resolve(), folder.resolve()
    return Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()
