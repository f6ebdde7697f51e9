"""The cases to review, their order, and the folder that keeps them."""

import hashlib
import json
import os
import random
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from palettelab.files import UserError, suggest
from palettelab.files.documents import file_digest, file_name
from palettelab.review.store import read_part, relative, write_part

WORKLIST, REVIEWS = "worklist.json", "reviews"
ORDERS = ("worst", "uncertain", "random")


@dataclass(frozen=True)
class Mask:
    """A segmentation to grade, and what made it. `mapping` turns the file's values into the worklist's."""

    file: Path
    arm: str = ""
    train_contrast: str = ""
    seed: str = ""
    dice: float | None = None
    uncertainty: float | None = None
    mapping: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True)
class Case:
    """One scan with one mask, or with two to choose between.

    `others` are the contrasts shown beside it, of which the first `channels` went into the model as well.
    `mapping` turns the reference's values into the masks'. `scored` has the values of each label or region
    that counts; without it, all labels do.
    """

    scan: str
    subject: str
    contrast: str
    image: Path
    masks: tuple[Mask, ...]
    reference: Path | None = None
    others: tuple[tuple[str, Path], ...] = ()
    channels: int = 0
    mapping: tuple[tuple[int, int], ...] = ()
    scored: tuple[tuple[int, ...], ...] = ()
    dataset: str = ""

    @cached_property
    def key(self) -> str:
        """Tells it from the other cases of its worklist, and is fit for a file name."""
        made = [(mask.arm, mask.train_contrast, mask.seed, mask.file.name) for mask in self.masks]
        return f"{file_name(self.scan)}-{digest([self.scan, made])}"

    @property
    def own_contrast(self) -> str:
        """That of `image` alone."""
        return self.contrast.removesuffix("".join(f"+{name}" for name, _ in self.others[: self.channels]))


@dataclass(frozen=True)
class Worklist:
    """`code` is that of the key to a coded worklist, and is empty for any other."""

    title: str
    cases: tuple[Case, ...]
    label_names: dict[int, str] = field(default_factory=dict)
    ignore: int | None = None
    code: str = ""

    @property
    def is_paired(self) -> bool:
        return len(self.cases[0].masks) == 2

    def arranged(self, order: str, limit: int | None = None) -> "Worklist":
        """The first `limit` cases in one of `ORDERS`. The random order is the same each time."""
        if order not in ORDERS:
            raise UserError(f"There is no order '{order}'. {suggest(order, ORDERS)}")
        cases = sorted(self.cases, key=lambda case: case.key)
        random.Random(digest([case.key for case in cases])).shuffle(cases)
        if order == "worst":
            self._sort(cases, lambda mask: mask.dice, "Worst first needs references")
        elif order == "uncertain":
            self._sort(
                cases,
                lambda mask: None if mask.uncertainty is None else -mask.uncertainty,
                "Only the output of `predict` says how certain a case is",
            )
        return replace(self, cases=tuple(cases[:limit]))

    def _sort(self, cases: list[Case], value: Callable[[Mask], float | None], need: str) -> None:
        known = {
            case.key: min(values)
            for case in cases
            if (values := [one for one in map(value, case.masks) if one is not None])
        }
        if not known:
            raise UserError(f"{self.title}: {need}. Choose another order.")
        cases.sort(key=lambda case: known.get(case.key, float("inf")))

    def folder_in(self, source: Path, *choices: object) -> Path:
        """Where these cases are reviewed: the same cases resume, and changed segmentations start afresh."""
        content = [
            (case.key, bool(case.reference), [file_digest(mask.file) for mask in case.masks])
            for case in self.cases
        ]
        if mappings := [mask.mapping for case in self.cases for mask in case.masks if mask.mapping]:
            choices = (*choices, mappings)  # corrections are stored in the worklist's values
        arms = sorted({mask.arm for case in self.cases for mask in case.masks})
        name = "A-B" if self.is_paired else file_name(arms[0]) if len(arms) == 1 else "arms"
        return source / REVIEWS / f"{name}-{digest([content, choices])}"


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:8]


def write_worklist(folder: Path, worklist: Worklist) -> None:
    write_part(folder / WORKLIST, "worklist", dump_worklist(worklist, folder))


def read_worklist(folder: Path) -> Worklist:
    if not (folder / WORKLIST).is_file():
        raise UserError(f"{folder}: this is not a review folder, as it has no {WORKLIST}.")
    with read_part(folder / WORKLIST, "worklist") as content:
        return load_worklist(content, folder)


def dump_worklist(worklist: Worklist, folder: Path) -> dict[str, Any]:
    """With paths relative to `folder`."""
    return json.loads(json.dumps(asdict(worklist), default=lambda path: relative(path, folder)))


def load_worklist(content: dict[str, Any], folder: Path) -> Worklist:
    home = str(folder.resolve())

    def place(text: str) -> Path:
        """Its links were resolved when it was written, and asking the disk again is slow."""
        return Path(os.path.normpath(Path(home, text)))

    def tuples(lists: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
        return tuple(map(tuple, lists))

    cases = [
        replace(
            Case(**case),
            image=place(case["image"]),
            masks=tuple(
                replace(Mask(**mask), file=place(mask["file"]), mapping=tuples(mask.get("mapping", ())))
                for mask in case["masks"]
            ),
            reference=case["reference"] and place(case["reference"]),
            others=tuple((name, place(path)) for name, path in case["others"]),
            mapping=tuples(case["mapping"]),
            scored=tuples(case["scored"]),
        )
        for case in content["cases"]
    ]
    if {len(case.masks) for case in cases} not in ({1}, {2}):
        raise ValueError("every case needs one segmentation, or every case two")
    names = {int(value): name for value, name in content["label_names"].items()}
    return Worklist(content["title"], tuple(cases), names, content["ignore"], content["code"])
