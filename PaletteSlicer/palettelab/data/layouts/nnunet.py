"""Folders with a `dataset.json`: nnU-Net's raw data, and the Medical Segmentation Decathlon."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from palettelab.data.case_names import holds_labels, patient_of, understand
from palettelab.data.cohort import UNNAMED_CONTRAST, Cohort, Scan
from palettelab.files import UserError
from palettelab.files.images import find_images, image_ending, image_exists, image_stem, volume_path
from palettelab.files.tables import column_name, spelling
from palettelab.files.text import LARGEST_TYPED_JSON, parse_json, typed_path

DESCRIPTION = "dataset.json"


@dataclass(frozen=True)
class _Case:
    name: str
    images: dict[int, Path]  # by channel
    labels: Path | None


def read_nnunet(root: Path) -> Cohort:
    """Each channel is a contrast, and each case a subject, unless its name shows that it is a visit."""
    dataset = _description(root)
    channels, cohort = _channels(dataset, root), Cohort(root)
    _add_labels(cohort, dataset.get("labels") or {})
    is_listed = dataset.get("dataset") or (dataset.get("training") and "channel_names" not in dataset)
    cases = list(_listed(cohort, dataset, channels) if is_listed else _found(cohort, dataset, channels))
    visits = Counter(patient_of(case.name) for case in cases)
    for case in cases:
        subject = patient if visits[patient := patient_of(case.name)] > 1 else case.name
        cohort.scans += [Scan(subject, channels[n], image, case.labels) for n, image in case.images.items()]
    return cohort


def channels_beside(folder: Path) -> dict[int, str]:
    """The channels of the dataset that a folder such as `imagesTs` is part of, if any."""
    root = folder.resolve().parent
    with suppress(UserError):
        return _channels(_description(root), root)
    return {}


def _description(root: Path) -> dict[str, Any]:
    content = parse_json(root / DESCRIPTION, LARGEST_TYPED_JSON)
    if not isinstance(content, dict):
        raise UserError(f"{root / DESCRIPTION}: expected a JSON object.")
    return _tidy(content)


def _tidy(content: dict[str, Any]) -> dict[str, Any]:
    return {column_name(key): value for key, value in content.items()}


def _channels(dataset: dict[str, Any], root: Path) -> dict[int, str]:
    given = dataset.get("channel_names") or dataset.get("modality")
    if not given and (dataset.get("training") or dataset.get("dataset")):
        given = UNNAMED_CONTRAST
    given = [given] if isinstance(given, str) else given
    given = dict(enumerate(given)) if isinstance(given, list) else given
    if not isinstance(given, dict) or None in map(_whole, given):
        raise UserError(f'{root / DESCRIPTION}: needs channel_names, such as {{"0": "T1w", "1": "FLAIR"}}.')
    names = {_whole(index) or 0: str(name).strip() for index, name in given.items()}
    if len(set(map(spelling, names.values()))) < len(names):
        return {index: f"{name}-{index}" for index, name in names.items()}
    return names


def _whole(given: object) -> int | None:
    found = re.fullmatch(r"([0-9]{1,9})(\.0*)?", str(given).strip())
    return int(found[1]) if found else None


def _add_labels(cohort: Cohort, labels: Any) -> None:
    """nnU-Net v2 gives each name its values, and the Decathlon each value its name."""
    members: list[tuple[str, list[int | None]]] = [("", [])]
    if isinstance(labels, dict):
        members = [
            (name.strip(), list(map(_whole, value if isinstance(value, list) else [value])))
            for name, value in labels.items()
        ]
        if any(None in values for _, values in members) and None not in map(_whole, labels):
            members = [(str(name).strip(), [_whole(value)]) for value, name in labels.items()]
    if not all(values and None not in values for _, values in members):
        raise UserError(
            f"{cohort.path / DESCRIPTION}: each of the labels must have a number, or a list of numbers for a "
            'region, as in {"background": 0, "liver": 1}.'
        )
    regions = {}
    for name, given in members:
        values = tuple(value or 0 for value in given)
        if any(values) and spelling(name) == "ignore":
            cohort.ignore = values[0]
        elif any(values):
            regions[name] = values
            cohort.label_names |= {values[0]: name} if len(values) == 1 else {}
    cohort.regions = regions if any(len(values) > 1 for values in regions.values()) else {}


def _images(folder: Path, ending: str = "") -> list[Path]:
    found = find_images(folder) if folder.is_dir() else []
    return [path for path in found if path.name.lower().endswith(ending)]


def _found(cohort: Cohort, dataset: dict[str, Any], channels: dict[int, str]) -> Iterator[_Case]:
    root, ending = cohort.path, str(dataset.get("file_ending") or "").strip().lower()
    labels = {image_stem(path): path for path in _images(root / "labelsTr", ending)}
    cases: dict[str, dict[int, Path]] = defaultdict(dict)
    for path in _images(root / "imagesTr", ending):
        case, _, channel = image_stem(path).rpartition("_")
        if _whole(channel) not in channels or not case:
            cohort.problems.append(f"{path}: the name does not end in a channel of dataset.json, like _0000.")
        elif (other := cases[case].setdefault(int(channel), path)) != path:
            cohort.problems.append(f"{path}: is the same case and channel as {other.name}. Keep one.")
    if not cases and not cohort.problems:
        cohort.problems.append(f"{root / 'imagesTr'}: holds no {ending or 'image'} file that can be read.")
    for case in sorted(labels.keys() - cases.keys()) if cases else ():
        cohort.problems.append(f"{labels[case]}: imagesTr has no image for these labels.")
    for case, images in cases.items():
        expected = root / "labelsTr" / f"{case}{image_ending(next(iter(images.values())))}"
        yield _Case(case, images, labels.get(case, expected) if labels else None)


def _listed(cohort: Cohort, dataset: dict[str, Any], channels: dict[int, str]) -> Iterator[_Case]:
    """From nnU-Net's `dataset`, or the Decathlon's `training`, to which MONAI adds `validation`."""
    root, seen = cohort.path, set[Path]()
    for key in ("dataset",) if dataset.get("dataset") else ("training", "validation"):
        given = dataset.get(key) or []
        if not isinstance(given, dict | list):
            raise UserError(f"{root / DESCRIPTION}: '{key}' must list the cases.")
        for name, entry in given.items() if isinstance(given, dict) else (("", entry) for entry in given):
            entry = _tidy(entry) if isinstance(entry, dict) else {"image": entry}
            typed, labels = entry.get("images") or entry.get("image"), entry.get("label") or ""
            typed = typed if isinstance(typed, list) else [typed]
            if len(typed) not in (1, len(channels)) or not all(isinstance(t, str) for t in (*typed, labels)):
                raise UserError(
                    f"{root / DESCRIPTION}: each case under '{key}' needs an image, or one for each of its "
                    f'{len(channels)} channels, like {{"image": "images/a.nii", "label": "labels/a.nii"}}.'
                )
            paths = [typed_path(root, text) for text in typed]
            images = dict(zip(sorted(channels), _by_channel(paths, sorted(channels)), strict=True))
            seen.update(paths, images.values())
            yield _Case(name or _case_name(paths, root), images, typed_path(root, labels) if labels else None)
    strays = [path for path in _images(root / "imagesTr") if path not in seen]
    cohort.warnings += [f"{path}: left out, as {DESCRIPTION} does not list it." for path in strays]


def _case_name(paths: list[Path], root: Path) -> str:
    """The file's name, unless the case has a folder of its own or a file for each channel."""
    first = paths[0]
    if len(paths) == 1 and first.parent.parent == root and holds_labels(first.parent.name) is False:
        return image_stem(first)
    stem = image_stem(first).removesuffix("_0000")
    return understand([*first.parts[len(root.parts) :][-2:-1], stem]).subject or stem


def _by_channel(paths: list[Path], channels: list[int]) -> list[Path]:
    """One file is 4-D if there are several channels. nnU-Net v1 lists it, though it has split it."""
    if len(paths) > 1:
        return paths
    [path] = paths
    split = [path.with_name(f"{image_stem(path)}_{n:04}{image_ending(path)}") for n in channels]
    if not image_exists(path) and image_exists(split[0]):
        return split
    return [volume_path(path, n) for n in channels] if len(channels) > 1 else paths
