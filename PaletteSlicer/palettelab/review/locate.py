"""Finds a study's scans after its results were copied from another machine.

Call `missing_scans`. If there are any, ask where the cohort is and pass the answer to `remember_cohort`; a
test set that lies elsewhere takes a second answer. `Locator` then turns the paths in `study.json` into files.
"""

from collections import defaultdict
from itertools import takewhile
from pathlib import Path

from palettelab.files import UserError
from palettelab.files.documents import read_document
from palettelab.files.images import image_exists
from palettelab.review.store import read_part, relative, write_part

MANIFEST, LOCATIONS = "study.json", "locations.json"


class Locator:
    """`moves` pairs the start of stored paths with the folder that now stands for it, the newest first."""

    def __init__(self, results: Path) -> None:
        self.results = results
        self.moves: list[tuple[str, str]] = []
        if (results / LOCATIONS).is_file():
            with read_part(results / LOCATIONS, "locations") as content:
                self.moves = [(old, new) for old, new in content["moves"]]

    def __call__(self, stored: str) -> Path:
        """The file that `study.json` means; where it used to be, if it is nowhere."""
        moved = [Path(new, stored[len(old) :]) for old, new in self.moves if stored.startswith(old)]
        places = [(self.results / path).resolve() for path in (Path(stored), *moved)]
        return next((path for path in places if image_exists(path)), places[0])


def missing_scans(results: Path) -> list[Path]:
    """The study's images and labels that cannot be found, where they were expected."""
    find = Locator(results)
    return [path for group in _groups(results) for path in map(find, group) if not image_exists(path)]


def remember_cohort(results: Path, cohort: Path) -> list[Path]:
    """Note the new place of the cohort, a folder or its CSV, and return what is still missing."""
    find, before = Locator(results), missing_scans(results)
    if not before:
        return []
    folder = cohort.resolve().parent if cohort.is_file() else cohort.resolve()
    lost = [group for group in _groups(results) if not all(image_exists(find(path)) for path in group)]
    moves = [(move[0], relative(move[1], results)) for group in lost if (move := _move(group, folder))]
    if not moves:
        raise UserError(f"{cohort}: this study's scans are not here. One of them is {before[0].name}.")
    write_part(results / LOCATIONS, "locations", {"moves": list(dict.fromkeys(moves + find.moves))})
    return missing_scans(results)


def _groups(results: Path) -> list[list[str]]:
    """The images of each dataset, and its labels, since each may have moved on their own."""
    groups = defaultdict(set)
    for scan in read_document(results / MANIFEST, "study")["scans"].values():
        groups[scan.get("dataset"), "images"].update([scan["image"], *scan.get("channels", ())])
        groups[scan.get("dataset"), "labels"].add(scan["labels"])
    return [sorted(group) for group in groups.values()]


def _move(paths: list[str], folder: Path) -> tuple[str, Path] | None:
    """Only folders that all the paths share are replaced, so that one scan is never taken for another."""
    levels = zip(*(path.split("/")[:-1] for path in paths), strict=False)
    shared = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
    for depth in range(len(shared) + 1):
        start = "".join(f"{part}/" for part in shared[:depth])
        if ".." in shared[depth:]:
            continue
        for base in (folder, folder.parent) if depth < len(shared) else (folder,):
            if 2 * sum(image_exists(base / path[len(start) :]) for path in paths) > len(paths):
                return start, base
    return None
