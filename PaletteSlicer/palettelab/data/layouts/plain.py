"""Folders without a description: `images/` and `labels/`, one for each case as in BraTS, or loose scans."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from palettelab.data.case_names import CaseName, brats_case, holds_labels, names_labels, understand
from palettelab.data.cohort import UNNAMED_CONTRAST, Cohort, Scan
from palettelab.data.label_names import add_label_names
from palettelab.data.layouts.nnunet import channels_beside
from palettelab.files.images import find_images, image_stem, is_segmentation
from palettelab.files.predictions import VOLUMES
from palettelab.files.tables import spelling

_BRATS_LABELS = {
    r"BraTS(1\d|20|2021)_": {1: "necrotic or non-enhancing core", 2: "oedema", 4: "enhancing tumour"},
    r"BraTS-(GLI|SSA|MEN|MET)-\d": {1: "necrotic or non-enhancing core", 2: "oedema", 3: "enhancing tumour"},
}
_RESULTS = (VOLUMES, "study.json", "texture.json", "model.json", "review.json")


@dataclass(frozen=True)
class _File:
    path: Path
    name: CaseName


def read_plain(root: Path) -> Cohort:
    cohort = Cohort(root)
    scans, labels = _files(root)
    own_scans, own_labels = (defaultdict[tuple[str, ...], list[_File]](list) for _ in range(2))
    for files, own in ((scans, own_scans), (labels, own_labels)):
        for file in files:
            own[file.name.key].append(file)
    kinds = _kinds(list(own_scans.values()))
    for scan in scans:
        siblings = own_scans[scan.name.key]
        paths = _fitting(scan, siblings, own_labels[scan.name.key])
        if len(paths) > 1:
            cohort.problems.append(
                f"{scan.path}: several label files fit ({', '.join(map(str, paths))}). "
                "Keep one, or list the cohort in a CSV."
            )
        contrast = scan.name.contrast or "-".join(word for word in scan.name.rest if word in kinds)
        subject = siblings[0].name.subject or cohort.name
        # Runs are repeats within a visit, as in BIDS.
        visit = " ".join(sorted(word for word in scan.name.visit if not word.startswith("run")))
        found = Scan(subject, contrast or UNNAMED_CONTRAST, scan.path, paths[0] if paths else None)
        cohort.scans.append(replace(found, named_visit=visit))
    used = {scan.labels for scan in cohort.scans}
    cohort.warnings += [f"{file.path}: fits no scan." for file in labels if file.path not in used]
    add_label_names(cohort, [*dict.fromkeys(file.path.parent for file in labels[:1]), root])
    for year, names in _BRATS_LABELS.items():
        if labels and all(re.match(year, scan.subject, re.I) for scan in cohort.scans):
            cohort.label_names = cohort.label_names or dict(names)
    return cohort


def _files(root: Path) -> tuple[list[_File], list[_File]]:
    """The scans and the label files. Where folders are named for both, nothing else is looked at."""
    found = {path: path.relative_to(root).parts[:-1] for path in find_images(root, recursive=True)}
    folders = {folder for path in found for folder in path.parents if root in folder.parents}
    results = {folder for folder in folders if any((folder / name).is_file() for name in _RESULTS)}
    roles = {
        path: next((role for name in reversed(above) if (role := holds_labels(name)) is not None), None)
        for path, above in found.items()
        if results.isdisjoint(path.parents) and "pred" not in image_stem(path).split("_")[1:]
    }
    if {True, False} <= set(roles.values()):
        is_labels = {path: role or is_segmentation(path) for path, role in roles.items() if role is not None}
    else:
        is_labels = {
            path: role or is_segmentation(path) or names_labels(image_stem(path))
            for path, role in roles.items()
        }
    # Folders that hold everything say nothing about whose a scan is.
    levels = map(set, zip(*(found[path] for path in is_labels), strict=False))
    shared = len(list(takewhile(lambda names: len(names) == 1 and not brats_case(min(names)), levels)))
    channels = _channels([path for path in is_labels if not is_labels[path]], root, is_labels)
    scans, labels = list[_File](), list[_File]()
    for path in is_labels:
        stem = image_stem(path)[:-5] if path in channels else image_stem(path)
        name = understand([*found[path][shared:], stem])
        if not name.key:
            name = understand([*found[path][-1:], stem])
        name = replace(name, contrast=channels.get(path) or name.contrast)
        (labels if is_labels[path] else scans).append(_File(path, name))
    return scans, labels


def _channels(scans: list[Path], root: Path, is_labels: dict[Path, bool]) -> dict[Path, str]:
    """The contrast of each scan, if all are named as nnU-Net's are. `case_0001` alone is a case's number."""
    cases = defaultdict(set)
    for path in scans:
        if not (found := re.fullmatch(r"(.+)_(000\d)", image_stem(path))):
            return {}
        cases[found[1]].add(int(found[2]))
    labelled = {image_stem(path) for path in is_labels if is_labels[path]}
    known = channels_beside(root)
    numbered = all(re.search(r"\d", case) for case in cases) or all(one == {0} for one in cases.values())
    if labelled & set(map(image_stem, scans)) or not (known or numbered or labelled & set(cases)):
        return {}
    several = len(set().union(*cases.values())) > 1
    numbers = {path: int(image_stem(path)[-4:]) for path in scans}
    return {path: known.get(n, f"channel-{n}" if several else "") for path, n in numbers.items()}


def _kinds(subjects: list[list[_File]]) -> set[str]:
    """The words that tell one subject's scans apart, and do so for another subject too."""
    telling: Counter[str] = Counter()
    for scans in subjects:
        words = [set(scan.name.rest) for scan in scans]
        telling.update(set.union(*words) - set.intersection(*words))
    return {word for word, count in telling.items() if count >= min(2, len(subjects)) and not word.isdigit()}


def _fitting(scan: _File, siblings: list[_File], labels: list[_File]) -> list[Path]:
    """Those of the subject's label files that match most of the scan's name, and name no other scan."""
    own = set(scan.name.rest)
    others = {word for other in siblings for word in other.name.rest} - own
    matches = {
        file.path: bool(file.name.contrast) + len(own.intersection(file.name.rest))
        for file in labels
        if file.name.visit == scan.name.visit
        and spelling(file.name.contrast) in ("", spelling(scan.name.contrast))
        and not any(word in others or re.search(r"\d", word) for word in set(file.name.rest) - own)
        and (own <= set(file.name.rest) or own >= set(file.name.rest))
    }
    # As in BIDS, a brain mask is the labels only where there are no others.
    matches = {path: n for path, n in matches.items() if "brain" not in path.name.lower()} or matches
    return [path for path, count in matches.items() if count == max(matches.values())]
