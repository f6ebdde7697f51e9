"""BIDS folders, with labels under `derivatives/`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from palettelab.data.cohort import Cohort, Scan
from palettelab.data.label_names import add_label_names
from palettelab.files.images import find_images, image_stem, is_segmentation
from palettelab.files.tables import person

_NOT_STRUCTURAL = {"func", "dwi", "fmap", "perf"}
# Scans that differ in one of these look different, though their suffix is the same.
_WEIGHTINGS = ("echo", "flip", "inv", "mt", "part")
_NOT_SCANS = {"defacemask", "probseg", "pred"}
_INDICES = ("run", "echo", "flip", "inv", "chunk")  # numbers, with or without leading zeros
_LABEL_SUFFIXES = {"dseg", "seg", "mask", "roi"}
_LABEL_ENTITIES = {"desc", "label", "seg", "lesion", "atlas", "res"}


@dataclass(frozen=True)
class _File:
    path: Path
    subject: str
    entities: dict[str, str]
    suffixes: list[str]

    @property
    def is_labels(self) -> bool:
        named = bool(_LABEL_SUFFIXES & {*self.suffixes, *self.entities}) or "lesion" in self.entities
        return named or is_segmentation(self.path)

    @property
    def is_brain_mask(self) -> bool:
        return "brain" in self.entities.values()

    @property
    def is_scan(self) -> bool:
        structural = self.path.parent.name not in _NOT_STRUCTURAL and _NOT_SCANS.isdisjoint(self.suffixes)
        return structural and bool(self.suffixes) and not self.is_labels

    def contrast(self, also: Sequence[str] = ()) -> str:
        entities = [f"{key}-{value}" for key, value in self.entities.items() if key in ("acq", "ce", *also)]
        return "_".join([*entities, *self.suffixes])

    @property
    def conditions(self) -> set[str]:
        """The parts of a name that tie labels to scans: all of a label file's must be the scan's too."""
        entities = {
            f"{key}-{value.lstrip('0') if key in _INDICES else value}"
            for key, value in self.entities.items()
            if key not in _LABEL_ENTITIES
        }
        return (entities - {"space-orig"}) | (set(self.suffixes) - _LABEL_SUFFIXES)

    def serves(self, scan: "_File") -> bool:
        # Labels named after `T1w` are not those of `ce-gad_T1w`, which is another contrast.
        named = [suffix for suffix in self.suffixes if suffix not in _LABEL_SUFFIXES]
        same = all(self.entities.get(key) == scan.entities.get(key) for key in ("acq", "ce"))
        return self.conditions <= scan.conditions and (same or not named)


def read_bids(root: Path) -> Cohort:
    cohort = Cohort(root)
    preferred = root / "derivatives" / "labels"
    derived = (
        [preferred] if preferred.is_dir() else [root / "derivatives", *sorted(root.glob("derivatives/*"))]
    )
    raw = _files(root)
    labels = defaultdict(list)
    masks = [file for file in [*raw, *(f for folder in derived for f in _files(folder))] if file.is_labels]
    # Pipelines leave brain masks everywhere: they are the labels only where there are no others.
    for file in [file for file in masks if not file.is_brain_mask] or masks:
        labels[file.subject].append(file)
    scans = [file for file in raw if file.is_scan]
    weightings = defaultdict(set)
    for scan, key in product(scans, _WEIGHTINGS):
        weightings[scan.contrast(), key].add(scan.entities.get(key))
    for scan in scans:
        contrast = scan.contrast([key for key in _WEIGHTINGS if len(weightings[scan.contrast(), key]) > 1])
        fitting = [file for file in labels[scan.subject] if file.serves(scan)]
        closest = max((len(file.conditions) for file in fitting), default=0)
        paths = [file.path for file in fitting if len(file.conditions) == closest]
        if len(paths) > 1:
            cohort.problems.append(
                f"{scan.path}: several label files fit ({', '.join(map(str, paths))}). "
                "Keep one under derivatives/labels, or list the cohort in a CSV."
            )
        cohort.scans.append(Scan(scan.subject, contrast, scan.path, paths[0] if paths else None))
    used = {scan.labels for scan in cohort.scans}
    cohort.warnings += [
        f"{f.path}: fits no scan." for fs in labels.values() for f in fs if f.path not in used
    ]
    cohort.warnings += [
        f"{path}: left out, as its name does not begin with sub-."
        for subject in _subjects(root)
        for path in find_images(subject, recursive=True)
        if not path.name.startswith("sub-")
    ]
    subjects = {person(scan.subject) for scan in scans}
    for file in (*scans, *(file for file in masks if file.path in used)):
        if (named := person(file.path.name.partition("_")[0])) in subjects and named != person(file.subject):
            cohort.problems.append(f"{file.path}: lies in the folder of another subject. Move or rename it.")
    sources = [f for f in derived if any(path and f in path.parents for path in used)]
    add_label_names(cohort, [*reversed(sources), root])
    return cohort


def _subjects(folder: Path) -> list[Path]:
    return sorted(filter(Path.is_dir, folder.glob("sub-*")))


def _files(folder: Path) -> list[_File]:
    files = []
    for home in _subjects(folder):
        subject, *visits = re.split(r"_(?=ses-)", home.name.removeprefix("sub-"))
        for path in find_images(home, recursive=True):
            if path.name.startswith("sub-"):
                inner = [part for part in path.relative_to(home).parts[:-1] if part.startswith("ses-")]
                parts = [part.partition("-") for part in (*visits, *inner, *image_stem(path).split("_")[1:])]
                entities = {key: value for key, dash, value in parts if dash}
                suffixes = [key for key, dash, _ in parts if not dash]
                files.append(_File(path, subject, entities, suffixes))
    return files
