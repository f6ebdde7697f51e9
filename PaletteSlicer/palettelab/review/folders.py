"""A worklist from `predict`'s output or from any folders of scans and segmentations, by the files' names."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from palettelab.files import UserError
from palettelab.files.images import find_images, image_exists, image_stem, is_segmentation, split_volume
from palettelab.files.predictions import PROBABILITIES, VOLUMES
from palettelab.files.tables import read_table
from palettelab.review.contents import by_segment_names, with_volumes
from palettelab.review.worklist import REVIEWS, Case, Mask, Worklist

_LABEL_ENDING = re.compile(r"((^|[_./-])(pred(iction)?|d?seg(mentation)?|mask|labels?|gt|ref))+$", re.I)
_BIDS = re.compile(r"(sub-[^\W_]+)(?:_ses-[^\W_]+)?_(.+)")
_CONTRAST = re.compile(r"(.+)[_-](\d{4}(?<=000\d)|t[12](?:w|c|n|f|ce|gd)?|flair|pdw?|adc|dwi|ct|pet)", re.I)


def folder_worklist(source: Path, scans: Path | None = None, references: Path | None = None) -> Worklist:
    """Without `scans`, those of `volumes.csv` are taken, or else the files in `source` that are no labels."""
    cases, names = _predicted(source, scans) if (source / VOLUMES).is_file() else _listed(source, scans)
    if references:
        cases = _with_references(cases, references)
    cases, drawn = by_segment_names(list(map(with_volumes, cases)))
    return Worklist(source.resolve().name, tuple(cases), drawn | (names or _names(source, references, scans)))


def _predicted(source: Path, scans: Path | None) -> tuple[list[Case], dict[int, str]]:
    rows = read_table(source / VOLUMES, ("prediction", "image", "case_uncertainty"))
    moved = defaultdict(list)
    for path in _images(scans) if scans else ():
        moved[path.name].append(path)
    cases = []
    for name, row in {row.required("prediction"): row for row in rows}.items():
        stored = Path(row.required("image").replace("\\", "/"))
        image = (source / stored).resolve()
        if not image_exists(image):
            file = split_volume(stored)[0]
            image = _nearest(file, moved[file.name], row.where).with_name(stored.name)
        subject, contrast = _split(image)
        doubt = None if math.isnan(value := row.number("case_uncertainty")) else value
        mask = Mask(source / name, source.resolve().name, uncertainty=doubt)
        scan = image_stem(mask.file).removesuffix("_pred")
        # The table has only the first image of a case with several channels.
        contrast = contrast if "+" in row["contrast"] else row["contrast"] or contrast
        cases.append(Case(scan, row["subject"] or subject, contrast, image, (mask,)))
    if not cases:
        raise UserError(f"{source / VOLUMES}: lists no predictions.")
    beside = [path for folder in {case.image.parent for case in cases} for path in _images(folder, False)]
    names = {int(row["label"]): row["label_name"] for row in rows if row["label"].isdecimal()}
    return _with_others(cases, beside), {value: name for value, name in names.items() if name}


def _nearest(stored: Path, candidates: Sequence[Path], where: str) -> Path:
    """The file of that name, told from its namesakes by the folders above it."""
    for depth in range(1, len(stored.parts) + 1):
        fitting = [path for path in candidates if path.parts[-depth:] == stored.parts[-depth:]]
        if len(fitting) == 1:
            return fitting[0]
    raise UserError(f"{where}: the scan {stored} is not there. Give the folder that now holds the scans.")


def _listed(source: Path, scans: Path | None) -> tuple[list[Case], dict[int, str]]:
    masks = _labels_in(source, only_named=scans is None or scans.resolve().is_relative_to(source.resolve()))
    images = sorted(path for path in set(_images(scans or source)) - set(masks) if not _is_label(path))
    if not masks or not images:
        raise UserError(
            f"{source}: found {len(masks)} segmentations and {len(images)} scans. Give the scans' folder, "
            "or end the segmentations' names in _seg, _mask or _pred."
        )
    index = _Index(images, scans or source)
    usual = {stem for stem, count in index.stems.items() if count > max(1, len(masks) / 2)}
    cases, strays = [], []
    for path in masks:
        if not (fitting := index.of(path, source) or index.of_result(path, source)):
            strays.append(path)
            continue
        subject, contrast = _split(fitting[0])
        if index.stems[image_stem(fitting[0]).casefold()] > 1 and not _BIDS.match(fitting[0].name):
            subject = _name(fitting[0].parent / "x", scans or source)[:-2]
            contrast = _contrast(fitting[0], usual)
        others = tuple(
            (_split(other)[1] or _contrast(other, usual) or f"scan {at}", other)
            for at, other in enumerate(fitting[1:], 2)
        )
        mask = Mask(path, source.resolve().name)
        scan = _name(path, source) + ".seg" * is_segmentation(path)  # stored verdicts are under this name
        cases.append(Case(scan, subject, contrast, fitting[0], (mask,), others=others))
    if strays:
        raise UserError(
            f"{strays[0]}: no scan in {scans or source} has this name ({len(strays)} of {len(masks)} "
            "segmentations have none). A segmentation is named like its scan, or like the start of it."
        )
    return _with_others(cases, images), {}


class _Index:
    """Finds the scans of a label file: those with its name, or else those whose name starts with it."""

    def __init__(self, images: Sequence[Path], folder: Path) -> None:
        self.stems = Counter(image_stem(path).casefold() for path in images)
        self.by_path: dict[tuple[str, bool], list[Path]] = defaultdict(list)
        self.by_stem: dict[tuple[str, bool], list[Path]] = defaultdict(list)
        for path in images:
            for index, name in ((self.by_path, _name(path, folder)), (self.by_stem, image_stem(path))):
                index[name.casefold(), True].append(path)
                for gap in re.finditer(r"[_./-]", name):
                    index[name[: gap.start()].casefold(), False].append(path)

    def of(self, labels: Path, folder: Path) -> list[Path]:
        for index, name in ((self.by_path, _name(labels, folder)), (self.by_stem, image_stem(labels))):
            key = _LABEL_ENDING.sub("", name).casefold()
            if fitting := index.get((key, True)) or index.get((key, False)):
                if len({image_stem(path).casefold() for path in fitting}) < len(fitting):
                    raise UserError(f"{labels}: could belong to {fitting[0]} or to {fitting[1]}.")
                return fitting
        return []

    def of_result(self, labels: Path, folder: Path) -> list[Path]:
        """The Segment tab names a result by its scan, a space and the model."""
        name = _name(labels, folder).casefold()
        gaps = re.finditer(r" (?=[^\W\d][^/]*$)", name) if is_segmentation(labels) else ()
        found = [self.by_path.get((name[: gap.start()], True), []) for gap in gaps]
        return next((fitting for fitting in reversed(found) if len(fitting) == 1), [])


def _with_references(cases: list[Case], folder: Path) -> list[Case]:
    images = list(dict.fromkeys(case.image for case in cases))
    root = next((up for up in images[0].parents if all(path.is_relative_to(up) for path in images)), folder)
    index, masks = _Index(images, root), {mask.file.resolve() for case in cases for mask in case.masks}
    found = defaultdict(list)
    for path in _labels_in(folder, only_named=False):
        if path not in masks and path not in images:
            for image in index.of(path, folder):
                found[image].append(path)
    if not found:
        raise UserError(f"{folder}: no file here is named like one of the scans, such as {images[0].name}.")
    chosen = {}
    for image, paths in found.items():  # a scan's own file comes before one that its subject's scans share
        own = [
            path for path in paths if _LABEL_ENDING.sub("", image_stem(path)) == image_stem(image)
        ] or paths
        if len(own) > 1:
            raise UserError(f"{own[0]} and {own[1]} could both be the reference of {image.name}. Keep one.")
        chosen[image] = own[0]
    return [replace(case, reference=chosen.get(case.image)) for case in cases]


def _with_others(cases: list[Case], images: Sequence[Path]) -> list[Case]:
    """Add the scans in a case's folder that are named like it but for the contrast."""
    groups = defaultdict(list)
    for path in sorted(path for path in images if not _is_label(path)):
        subject, contrast = _split(path)
        if contrast:
            groups[path.parent, subject].append((contrast, path))
    return [
        replace(
            case,
            contrast=case.contrast or "scan",
            others=case.others
            or tuple(one for one in groups[case.image.parent, _split(case.image)[0]] if one[1] != case.image),
        )
        for case in cases
    ]


def _split(image: Path) -> tuple[str, str]:
    """The subject and the contrast in a scan's name; the whole name, if it has no contrast."""
    found = _BIDS.fullmatch(image_stem(image)) or _CONTRAST.fullmatch(image_stem(image))
    return (found[1], found[2]) if found else (image_stem(image), "")


def _contrast(image: Path, usual: set[str]) -> str:
    """Exports keep it, so a whole name counts only if it is a contrast's or most cases have it."""
    stem = image_stem(image)
    if stem.casefold() in usual:
        return stem
    return found[2] if (found := _CONTRAST.fullmatch(f"x_{stem}")) else ""


def _images(folder: Path, recursive: bool = True) -> list[Path]:
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder.")
    folder = folder.resolve()
    return [
        path
        for path in find_images(folder, recursive)
        if not {REVIEWS, PROBABILITIES} & set(path.relative_to(folder).parts)
        and not image_stem(path).endswith((" uncertainty", "_pred_uncertainty"))  # the Segment tab's maps
    ]


def _labels_in(folder: Path, only_named: bool) -> list[Path]:
    """The files that are named as labels or, if none is, all of them."""
    files = _images(folder)
    return list(filter(_is_label, files)) or ([] if only_named else files)


def _is_label(path: Path) -> bool:
    return is_segmentation(path) or bool(_LABEL_ENDING.search(image_stem(path)))


def _name(path: Path, folder: Path) -> str:
    inside = path.is_relative_to(folder.resolve())
    return ((path.parent.relative_to(folder.resolve()) if inside else Path()) / image_stem(path)).as_posix()


def _names(*folders: Path | None) -> dict[int, str]:
    places = [folder / sub / "dseg.tsv" for folder in folders if folder for sub in ("", "derivatives/labels")]
    table = next(filter(Path.is_file, places), None)
    rows = read_table(table, ("index", "name")) if table else []
    numbered = ((row.number("index"), row["name"]) for row in rows)
    return {int(index): name for index, name in numbered if index.is_integer() and index > 0 and name}
