"""A self-contained review folder with coded names, and the key that stays with the researcher."""

import os
import secrets
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from palettelab.files import UserError
from palettelab.files.atomic import PARTIAL, is_vacant, resumable, staged_files
from palettelab.files.progress import Progress, silent
from palettelab.review.store import read_part, write_part
from palettelab.review.worklist import Case, Mask, Worklist, dump_worklist, load_worklist, write_worklist

KEY_ENDING = ".key.json"
_ONE_TIME = 946_728_000  # 1 January 2000

Rewrite = Callable[[Case, Case], None]
"""Writes the images of the first case afresh, to those paths of the second that do not exist yet."""


def key_file(folder: Path) -> Path:
    folder = folder.resolve()
    return folder.with_name(folder.name + KEY_ENDING)


def export(worklist: Worklist, folder: Path, rewrite: Rewrite, progress: Progress = silent) -> Path:
    """Return the key, which is written beside `folder`. Cases and sides are shuffled, with no seed."""
    key = key_file(folder)
    # An export that was killed may have left a key to nothing.
    if not is_vacant(folder) or (key.exists() and not (folder / f"{PARTIAL}export").exists()):
        raise UserError(f"{key if key.exists() else folder}: already exists. Export to a new folder.")
    chance, cases = secrets.SystemRandom(), list(worklist.cases)
    chance.shuffle(cases)
    # Each arm is on the left for half of the cases.
    swapped = set(chance.sample(range(len(cases)), (len(cases) + chance.randrange(2)) // 2))
    cases = [replace(one, masks=one.masks[::-1]) if at in swapped else one for at, one in enumerate(cases)]
    code = secrets.token_hex(8)
    try:
        with resumable(folder, "export"), staged_files(folder) as stage:
            coded = _coded(cases, stage)
            (stage / "images").mkdir()
            for done, (case, copy) in enumerate(zip(cases, coded, strict=True), 1):
                rewrite(case, copy)
                progress("Exporting", done / len(cases))
            _pad_alike([mask.file for case in coded for mask in case.masks])
            write_worklist(stage, replace(worklist, title="Coded review", cases=tuple(coded), code=code))
            for path in stage.rglob("*"):
                os.utime(path, (_ONE_TIME, _ONE_TIME))
            write_part(
                key, "key", dump_worklist(replace(worklist, cases=tuple(cases), code=code), key.parent)
            )
    except BaseException:
        key.unlink(missing_ok=True)
        raise
    return key


def read_key(path: Path) -> Worklist:
    """The true cases, in the order of the coded ones, and with their masks as A and B."""
    with read_part(path, "key") as content:
        return load_worklist(content, path.parent)


def _coded(cases: list[Case], folder: Path) -> list[Case]:
    """Built from nothing rather than copied, so that only what is named here leaves the researcher."""
    subjects: dict[str, str] = {}
    scans: dict[Path, Path] = {}

    def scan(path: Path) -> Path:
        return scans.setdefault(path, folder / "images" / f"scan-{len(scans) + 1:03}.nii.gz")

    def labels(number: int, role: str) -> Path:
        return folder / "images" / f"case-{number:03}-{role}.nii.gz"

    return [
        Case(
            scan=f"case-{number:03}",
            subject=subjects.setdefault(case.subject, f"subject-{len(subjects) + 1:03}"),
            contrast=case.contrast,
            image=scan(case.image),
            masks=tuple(Mask(labels(number, side)) for side in "AB"[: len(case.masks)]),
            reference=case.reference and labels(number, "reference"),
            others=tuple((name, scan(path)) for name, path in case.others),
            channels=case.channels,
            scored=case.scored,
        )
        for number, case in enumerate(cases, 1)
    ]


def _pad_alike(files: list[Path]) -> None:
    """A noisier arm compresses worse, so each file gets a blank gzip comment that makes them one size."""
    size = max(path.stat().st_size for path in files)
    for path in files:
        data = path.read_bytes()
        if data[:4] != b"\x1f\x8b\x08\x00":
            raise ValueError(f"{path} is not a plain gzip file.")
        header = b"\x1f\x8b\x08\x10" + bytes(4) + data[8:10]
        path.write_bytes(header + b" " * (size - len(data)) + b"\0" + data[10:])
