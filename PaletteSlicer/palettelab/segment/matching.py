"""Which file in a folder of predictions is of which scan, by the names that tools give them."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from palettelab.data.cohort import Scan
from palettelab.files import UserError
from palettelab.files.images import IMAGE_ENDINGS, image_stem
from palettelab.files.predictions import PROBABILITIES
from palettelab.files.tables import spelling

log = logging.getLogger(__name__)
NAMES_SHOWN = 10
_CHANNEL = re.compile(r"_\d{4}$")
_LABEL_ENDING = re.compile(r"[_-](d?seg|mask|labels?|gt)$")


def images_in(folder: Path, pattern: str = "*") -> list[Path]:
    return [
        path
        for path in sorted(folder.glob(pattern))
        if path.name.lower().endswith(IMAGE_ENDINGS)
        and not any(part.startswith(".") or part == PROBABILITIES for part in path.relative_to(folder).parts)
    ]


def listed(names: Sequence[object]) -> str:
    more = len(names) - NAMES_SHOWN
    return ", ".join(map(str, names[:NAMES_SHOWN])) + (f" and {more} more" if more > 0 else "")


def match_predictions(folder: Path, scans: Mapping[str, Scan], wanted: Collection[str]) -> dict[str, Path]:
    """The file of each wanted scan that has one. Subfolders are searched if the folder has no image itself.

    A name that is a scan's own comes before one that scans may share, such as that of a label file.
    """
    own, shared = defaultdict(set), defaultdict(set)
    for name, scan in scans.items():
        image, labels = (spelling(image_stem(path)) for path in (scan.image, scan.labels or scan.image))
        for key in (image, name):
            own[spelling(key)].add(name)
        subjects = (scan.subject, f"sub-{scan.subject}")
        for key in (labels, _LABEL_ENDING.sub("", labels), _CHANNEL.sub("", image), *subjects):
            shared[spelling(key)].add(name)

    images = {scan.image.resolve() for scan in scans.values() if scan.image != scan.labels}
    references = {scan.labels.resolve() for scan in scans.values() if scan.labels}
    files = images_in(folder) or [f for f in images_in(folder, "**/*") if f.resolve() not in references]
    files = [path for path in files if path.resolve() not in images]
    if not files:
        raise UserError(f"{folder}: holds no predictions ({', '.join(IMAGE_ENDINGS)}).")
    matched: dict[str, Path] = {}
    strays = []
    for path in files:
        stem = spelling(image_stem(path))
        source = stem.removesuffix("_pred")
        keys = [stem] if source == stem else [stem, source, _CHANNEL.sub("", source)]
        fitting = next((index[key] for key in keys for index in (own, shared) if key in index), set())
        names = sorted(name for name in fitting if name in wanted)
        if not fitting:
            strays.append(path.name)
        elif len(names) > 1:
            raise _ambiguous(path, {name: scans[name] for name in names})
        elif names and matched.setdefault(names[0], path) != path:
            raise UserError(f"{path} and {matched[names[0]]} are both of the scan {names[0]}. Keep one.")
    if not matched:
        name = next(iter(wanted))
        raise UserError(
            f"{folder}: no file is named after a scan to score. It holds {files[0].name}, and expected are "
            f"names such as {image_stem(scans[name].image)}_pred.nii.gz or {name}.nii.gz."
        )
    if strays:
        log.warning("%s: left out, as no labelled scan has such a name: %s.", folder, listed(strays))
    return matched


def _ambiguous(path: Path, scans: Mapping[str, Scan]) -> UserError:
    contrasts = [scan.contrast for scan in scans.values()]
    advice = f"Name each file after its scan, like {next(iter(scans))}.nii.gz"
    if len(set(contrasts)) == len(contrasts):
        advice += f", or say what was segmented: --contrast {contrasts[0]}, or joined by + for channels"
    return UserError(f"{path}: could be of any of the scans {listed(list(scans))}. {advice}.")
