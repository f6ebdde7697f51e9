"""One rater's verdicts on a worklist. Each change is on disk before it shows."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from palettelab.files import UserError
from palettelab.files.documents import file_name
from palettelab.files.tables import spelling
from palettelab.review.store import read_part, write_part
from palettelab.review.worklist import Case, digest

VERDICTS = "verdicts"
GRADES = ("acceptable", "minor edits", "major edits", "unacceptable", "bad image")
ACCEPTED, BAD_IMAGE = GRADES[:2], GRADES[-1]
PREFERENCES = ("A", "B", "same")
MARKS = ("false", "missed")
UNDO_STEPS = 200


@dataclass(frozen=True)
class Mark:
    """A false or missed lesion in the mask number `side`, at a point in RAS millimetres."""

    kind: str
    side: int
    point: tuple[float, ...]


@dataclass(frozen=True)
class Verdict:
    """`grades` has one for each mask, empty until it is given. `time` is that of the last change, in UTC."""

    grades: tuple[str, ...]
    preference: str = ""
    comment: str = ""
    marks: tuple[Mark, ...] = ()
    seconds: float = 0.0
    time: str = ""

    def __post_init__(self) -> None:
        unknown = {*self.grades} - {"", *GRADES} | {self.preference} - {"", *PREFERENCES}
        if unknown := unknown | {mark.kind for mark in self.marks} - {*MARKS}:
            raise ValueError(f"'{min(unknown)}' is no verdict")

    @property
    def is_complete(self) -> bool:
        return all(self.grades) and (
            len(self.grades) == 1 or BAD_IMAGE in self.grades or bool(self.preference)
        )

    def graded(self, grade: str, side: int) -> "Verdict":
        """An image is bad for both of its masks, or for neither."""
        if grade == BAD_IMAGE:
            return replace(self, grades=(grade,) * len(self.grades), preference="")
        grades = ["" if old == BAD_IMAGE else old for old in self.grades]
        grades[side] = grade
        return replace(self, grades=tuple(grades))


def rater_name(rater: str) -> str:
    """For a rater's files: the same however the name is spelled, and different for each rater."""
    return f"{file_name(spelling(rater))}-{digest(spelling(rater))[:4]}"


class Verdicts:
    """`given` is keyed by `Case.key`. Undo reaches back into earlier sittings."""

    def __init__(self, folder: Path, rater: str) -> None:
        if not rater.strip():
            raise UserError("Type your name first, and press Enter. It is saved with each verdict.")
        self.rater = rater.strip()
        self.path = folder / VERDICTS / f"{rater_name(rater)}.json"
        self._load()

    def of(self, case: Case) -> Verdict:
        return self.given.get(case.key) or Verdict(("",) * len(case.masks))

    def record(self, case: Case, verdict: Verdict) -> None:
        self._load()  # another window may have added to the file
        history = self.history
        if replace(verdict, seconds=0, time="") != replace(self.of(case), seconds=0, time=""):
            history = [*history, (case.key, self.given.get(case.key))]
        verdict = replace(verdict, time=datetime.now(UTC).isoformat(timespec="seconds"))
        self._save({**self.given, case.key: verdict}, history[-UNDO_STEPS:])

    def undo(self) -> str | None:
        """Take back the last change, and return the key of its case."""
        self._load()
        if not self.history:
            return None
        key, before = self.history[-1]
        given = {name: one for name, one in {**self.given, key: before}.items() if one}
        self._save(given, self.history[:-1])
        return key

    def _load(self) -> None:
        self.given: dict[str, Verdict] = {}
        self.history: list[tuple[str, Verdict | None]] = []
        if self.path.exists():
            _, self.given, self.history = read_verdicts(self.path)

    def _save(self, given: dict[str, Verdict], history: list[tuple[str, Verdict | None]]) -> None:
        content = {
            "rater": self.rater,
            "verdicts": {key: _stored(verdict) for key, verdict in given.items()},
            "history": [(key, before and _stored(before)) for key, before in history],
        }
        write_part(self.path, "verdicts", content)
        self.given, self.history = given, history


def read_verdicts(path: Path) -> tuple[str, dict[str, Verdict], list[tuple[str, Verdict | None]]]:
    """The rater, the verdicts, and what each change replaced."""
    with read_part(path, "verdicts") as content:
        return (
            content["rater"],
            {key: _verdict(stored) for key, stored in content["verdicts"].items()},
            [(key, stored and _verdict(stored)) for key, stored in content["history"]],
        )


def _stored(verdict: Verdict) -> dict[str, Any]:
    return {**vars(verdict), "marks": list(map(vars, verdict.marks))}


def _verdict(stored: dict[str, Any]) -> Verdict:
    marks = tuple(Mark(mark["kind"], mark["side"], tuple(mark["point"])) for mark in stored["marks"])
    return Verdict(**{**stored, "grades": tuple(stored["grades"]), "marks": marks})
