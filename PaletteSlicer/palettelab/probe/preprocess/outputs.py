"""Finding each scan among the outputs of another program."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from palettelab.data.cohort import Scan
from palettelab.files import UserError
from palettelab.files.images import image_stem
from palettelab.files.tables import person, spelling

IMAGE, MASK = "normalized.nii.gz", "mask.nii.gz"
PATTERNS = {"turboprep": "normalized.nii*", "brainiac": "*_0000.nii*", "cat12": "mwp1*.nii*"}
_SUBJECT = r"sub-[^\W_]+"


def find_outputs(folder: Path, read: str) -> list[Path]:
    """`read` is a program or an image's name, which may have wildcards."""
    pattern = PATTERNS.get(read, read)
    # One level is listed by hand, since subjects' folders are often links, which `rglob` does not enter.
    found = [path for entry in folder.iterdir() for path in (entry.rglob("*") if entry.is_dir() else [entry])]
    return sorted(
        path
        for path in found
        if fnmatchcase(path.name, pattern)
        and not any(part.startswith((".", "temp_registered")) for part in path.relative_to(folder).parts)
    )


def mask_beside(image: Path) -> Path | None:
    """As HD-BET and TurboPrep name it."""
    masks = [image.with_name(f"{image_stem(image)}_mask.nii.gz")]
    masks += [image.with_name(MASK)] if image_stem(image) == "normalized" else []
    return next(filter(Path.is_file, masks), None)


def match_outputs(scans: Sequence[Scan], folder: Path, read: str) -> list[Path | str]:
    """Each scan's output, or else why it has none. No output serves two scans."""
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder.")
    pattern, named = PATTERNS.get(read, read), defaultdict[str, set[Path]](set)
    for path in find_outputs(folder, read):
        for name in _names(path.relative_to(folder), pattern):
            named[name].add(path)
    if not named:
        raise UserError(f"{folder}: holds no file named {pattern}.")
    stems = Counter(person(image_stem(scan.image)) for scan in scans)
    choices = []
    for scan in scans:
        stem, of_subject = person(image_stem(scan.image)), named[person(scan.subject)]
        of_stem = {path for path in named[stem] if stems[stem] == 1 or path in of_subject}
        paths = (of_stem & of_subject) or of_stem or of_subject
        choices.append(sorted(path for path in paths if _agrees(path.relative_to(folder), scan)))
    claims = Counter(paths[0] for paths in choices if len(paths) == 1)

    def chosen(scan: Scan, paths: list[Path]) -> Path | str:
        if not paths:
            return f"{folder}: has no {pattern} for {scan.subject}."
        if len(paths) > 1:
            return f"{folder}: {len(paths)} files named {pattern} could be that of {scan.image.name}."
        if claims[paths[0]] > 1:
            return f"{paths[0]}: could be of several scans. Name its folder as the scan's file is named."
        return paths[0]

    return list(map(chosen, scans, choices))


def _names(path: Path, pattern: str) -> Iterator[str]:
    """All by which the path may name its scan or subject."""
    before, _, after = pattern.partition(".")[0].partition("*")
    stem = image_stem(path).removeprefix(before).removesuffix(after)
    for part in (*path.parts[:-1], stem):
        yield from map(person, (part, part.partition("_ses-")[0], *_entities(_SUBJECT, part)))


def _agrees(path: Path, scan: Scan) -> bool:
    """Whether the path names no other subject, visit, run or contrast than the scan's own does."""
    own = " ".join((*scan.image.parts[-4:], f"sub-{person(scan.subject)}"))
    for key in (_SUBJECT, r"ses-[^\W_]+", r"run-[^\W_]+", "t1w|t2w|pdw|flair"):
        theirs, ours = _entities(key, path.as_posix()), _entities(key, own)
        if theirs and ours and not theirs & ours:
            return False
    return True


def _entities(key: str, text: str) -> set[str]:
    return set(re.findall(rf"(?:(?<![^\W_])|(?<=mwp1))(?:{key})", spelling(text)))
