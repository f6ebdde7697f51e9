"""Joins the review folders that raters return into tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

from palettelab.files import UserError
from palettelab.files.atomic import is_vacant, staged_files
from palettelab.files.documents import file_digest
from palettelab.files.tables import spelling, write_table
from palettelab.review.agreement import kappa, share
from palettelab.review.blinding import KEY_ENDING, read_key
from palettelab.review.corrections import correction_file, write_cohort
from palettelab.review.store import relative
from palettelab.review.verdicts import (
    ACCEPTED,
    BAD_IMAGE,
    GRADES,
    MARKS,
    VERDICTS,
    Verdict,
    rater_name,
    read_verdicts,
)
from palettelab.review.worklist import WORKLIST, Case, Worklist, read_worklist

Record = dict[str, Any]
_GROUP = ("source", "dataset", "train_contrast", "arm", "contrast")


@dataclass(frozen=True)
class Opinion:
    """A rater's verdict on a case under its true names."""

    rater: str
    worklist: Worklist
    case: Case
    code: str
    verdict: Verdict
    correction: Path


def merge(returned: Path, output: Path, key: Path | None = None) -> dict[str, list[Record]]:
    """Write the tables for all review folders in or below `returned`, and return them by file name.

    A coded review needs its key, unless that lies among the folders.
    """
    if not is_vacant(output):
        raise UserError(f"{output}: already holds other files. Choose a new folder.")
    opinions = sorted(_opinions(returned, key), key=lambda opinion: opinion.verdict.time)
    _require_distinct(opinions)
    raters = {spelling(opinion.rater): opinion.rater for opinion in opinions}
    # A folder may come back twice, or a mask be in two worklists. The rater's last word counts.
    latest = {
        (spelling(opinion.rater), _item(row)): {**row, "rater": raters[spelling(opinion.rater)]}
        for opinion in opinions
        for row in _rows(opinion, output)
    }
    rows = [latest[key] for key in sorted(latest)]
    if not rows:
        raise UserError(f"{returned}: no case has been graded in any review folder here.")
    tables = {
        "verdicts.csv": rows,
        "acceptance.csv": _acceptance(rows),
        "preference.csv": _preference(opinions),
        "agreement.csv": _agreement(rows),
    }
    tables = {name: records for name, records in tables.items() if records}
    with staged_files(output) as stage:
        for name, records in tables.items():
            write_table(stage / name, list(records[0]), records)
    corrected = defaultdict(list)
    for one in opinions:
        if one.correction.is_file():
            corrected[rater_name(one.rater), one.worklist.title].append(one)
    for number, ((rater, _), own) in enumerate(corrected.items(), 1):
        cases = [(one.case, one.correction) for one in own]
        write_cohort(output / f"corrections-{number}-{rater}", cases, own[0].worklist.label_names)
    return tables


def _opinions(returned: Path, key: Path | None) -> Iterator[Opinion]:
    key_files = [*filter(None, [key]), *returned.rglob(f"[!.]*{KEY_ENDING}")]
    keys = {truth.code: truth for truth in map(read_key, key_files)}
    for folder in sorted(path.parent for path in returned.rglob(WORKLIST)):
        if not (files := sorted((folder / VERDICTS).glob("[!.]*.json"))):
            continue
        worklist = read_worklist(folder)
        if worklist.code and worklist.code not in keys:
            advice = f"{key} is the key of another export" if key else f"Give the {KEY_ENDING} of its export"
            raise UserError(f"{folder}: this review is coded. {advice}.")
        truth = keys.get(worklist.code, worklist)
        if len(truth.cases) != len(worklist.cases):
            raise UserError(f"{folder / WORKLIST}: its cases are not those that were exported.")
        cases = {shown.key: (shown, true) for shown, true in zip(worklist.cases, truth.cases, strict=True)}
        for path in files:
            rater, verdicts, _ = read_verdicts(path)
            corrected = {  # undoing a grade leaves the correction
                name: Verdict(("",) * len(shown.masks))
                for name, (shown, _) in cases.items()
                if correction_file(folder, rater, shown).is_file()
            }
            for name, verdict in (corrected | verdicts).items():
                if name not in cases:
                    raise UserError(f"{path}: these verdicts are of another worklist.")
                shown, true = cases[name]
                code = shown.scan if worklist.code else ""
                yield Opinion(rater, truth, true, code, verdict, correction_file(folder, rater, shown))


def _require_distinct(opinions: Sequence[Opinion]) -> None:
    """The tables know a mask by names alone, so one's verdict would replace that of another with the same."""
    first: dict[tuple[str, ...], Path] = {}
    for one in opinions:
        for mask in (mask for mask in one.case.masks if mask.file.is_file()):
            names = (
                one.worklist.title,
                one.case.dataset,
                one.case.scan,
                mask.arm,
                mask.train_contrast,
                mask.seed,
            )
            other = first.setdefault(names, mask.file)
            if not other.samefile(mask.file) and file_digest(other) != file_digest(mask.file):
                raise UserError(
                    f"{mask.file}: differs from {other}, whose source, arm and scan have the same names. "
                    "Merge the two sources' reviews apart."
                )


def _rows(opinion: Opinion, output: Path) -> Iterator[Record]:
    case, verdict = opinion.case, opinion.verdict
    for side, (mask, grade) in enumerate(zip(case.masks, verdict.grades, strict=True)):
        if not grade:
            continue
        marks = [mark for mark in verdict.marks if mark.side == side]
        preferred = {"": "", "same": "same", "AB"[side]: "this"}.get(verdict.preference, "other")
        yield {
            "rater": opinion.rater,
            "source": opinion.worklist.title,
            "dataset": case.dataset,
            "subject": case.subject,
            "contrast": case.contrast,
            "scan": case.scan,
            "arm": mask.arm,
            "train_contrast": mask.train_contrast,
            "seed": mask.seed,
            "dice": mask.dice,
            "grade": grade,
            "accepted": None if grade == BAD_IMAGE else int(grade in ACCEPTED),
            "preferred": preferred,
            **{f"{kind}_lesions": sum(mark.kind == kind for mark in marks) for kind in MARKS},
            "marks": "; ".join(" ".join([m.kind, *(f"{x:.1f}" for x in m.point)]) for m in marks),
            "comment": verdict.comment,
            "seconds": verdict.seconds,
            "time": verdict.time,
            "code": opinion.code,
            "shown_as": "AB"[side] if len(case.masks) == 2 else "",
            "correction": relative(opinion.correction, output) if opinion.correction.is_file() else "",
        }


def _item(row: Record) -> tuple[str, ...]:
    return tuple(row[column] for column in (*_GROUP, "scan", "seed"))


def _acceptance(rows: Sequence[Record]) -> list[Record]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[column] for column in _GROUP)].append(row)
    records = []
    for names, own in sorted(groups.items()):
        found = share((row["subject"], row["accepted"]) for row in own if row["accepted"] is not None)
        records.append(
            {
                **dict(zip(_GROUP, names, strict=True)),
                **dict(zip(("subjects", "acceptance", "ci_low", "ci_high"), found, strict=True)),
                **{grade.replace(" ", "_"): sum(row["grade"] == grade for row in own) for grade in GRADES},
            }
        )
    return records


def _preference(opinions: Sequence[Opinion]) -> list[Record]:
    """How often `arm` was preferred to `against`, with a tie as a half."""
    groups: dict[tuple[str, ...], dict[tuple[str, ...], tuple[str, float]]] = defaultdict(dict)
    for one in opinions:
        if not one.worklist.is_paired:
            continue
        case, (first, second) = one.case, one.case.masks
        arm, against = sorted([first.arm, second.arm])
        names = (one.worklist.title, case.dataset, first.train_contrast, arm, case.contrast, against)
        vote = (spelling(one.rater), case.scan, *sorted([first.seed, second.seed]))
        if BAD_IMAGE in one.verdict.grades:
            groups[names].pop(vote, None)
        elif one.verdict.preference:
            for_first = {"A": 1.0, "B": 0.0, "same": 0.5}[one.verdict.preference]
            groups[names][vote] = case.subject, for_first if arm == first.arm else 1 - for_first
    return [
        {
            **dict(zip((*_GROUP, "against"), names, strict=True)),
            **dict(zip(("subjects", "preference", "ci_low", "ci_high"), share(votes.values()), strict=True)),
            **{
                name: sum(won == value for _, won in votes.values())
                for name, value in (("better", 1), ("same", 0.5), ("worse", 0))
            },
        }
        for names, votes in sorted(groups.items())
        if votes
    ]


def _agreement(rows: Sequence[Record]) -> list[Record]:
    """A bad image is a category of its own in `kappa`, and has no place on the scales of the other two."""
    grades: dict[str, dict[tuple[str, ...], int]] = defaultdict(dict)
    for row in rows:
        grades[row["rater"]][_item(row)] = GRADES.index(row["grade"])
    records = []
    for first, second in combinations(sorted(grades), 2):
        if pairs := [
            (one, grades[second][item]) for item, one in grades[first].items() if item in grades[second]
        ]:
            graded = [pair for pair in pairs if GRADES.index(BAD_IMAGE) not in pair]
            accepted = [(int(a < len(ACCEPTED)), int(b < len(ACCEPTED))) for a, b in graded]
            records.append(
                {
                    "rater": first,
                    "other_rater": second,
                    "n": len(pairs),
                    "same_grade": fmean(a == b for a, b in pairs),
                    "kappa": kappa(pairs),
                    "weighted_kappa": kappa(graded, quadratic=True),
                    "acceptance_kappa": kappa(accepted),
                }
            )
    return records
