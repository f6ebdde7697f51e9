"""A worklist from a study's results folder."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from palettelab.files import UserError, suggest
from palettelab.files.documents import read_document, read_json
from palettelab.files.tables import Row, read_table, spelling
from palettelab.review.locate import MANIFEST, Locator
from palettelab.review.worklist import Case, Mask, Worklist

FILTERS = ("arm", "train_contrast", "contrast", "dataset", "seed")
_RUN = ("train_contrast", "arm", "seed", "fold")


@dataclass(frozen=True)
class Selection:
    """An empty field takes all, but an empty `seed` each arm's first, so that an arm has a scan once.

    `against` is a second arm, whose mask of each scan joins the first arm's.
    """

    arm: str = ""
    train_contrast: str = ""
    contrast: str = ""
    dataset: str = ""
    against: str = ""
    seed: str = ""


def is_study(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


class Study:
    def __init__(self, results: Path) -> None:
        self.results = results
        self.manifest = manifest = read_document(results / MANIFEST, "study")
        # The first format had one training contrast and one dataset.
        self.folders = {
            _run_key({**manifest, **run, "fold": "ensemble" if run["fold"] is None else run["fold"]}): results
            / run["folder"]
            for run in manifest["runs"]
        }
        rows = read_table(results / "scores.csv", (*_RUN, "contrast", "label", "dice", "scan"))
        self.rows = [Row(row.where, {"dataset": manifest["title"], **row.cells}) for row in rows]

    def choices(self, column: str) -> list[str]:
        return list(dict.fromkeys(row[column] for row in self.rows))

    def worklist(self, selection: Selection) -> Worklist:
        cases = self._cases(selection)
        if selection.against:
            if spelling(selection.arm) in ("", spelling(selection.against)):
                raise UserError(f"{self.results}: an A/B review needs two different arms.")
            rivals = {
                _pair_key(case): case for case in self._cases(replace(selection, arm=selection.against))
            }
            cases = [_pair(case, rivals[_pair_key(case)]) for case in cases if _pair_key(case) in rivals]
        if not cases:
            raise UserError(f"{self.results}: no scan fits all of these choices.")
        return Worklist(self.manifest["title"], tuple(cases), self._names(), self.manifest.get("ignore"))

    def _cases(self, selection: Selection) -> list[Case]:
        rows = self.rows
        for column in FILTERS:
            if wanted := getattr(selection, column):
                if spelling(wanted) not in map(spelling, known := self.choices(column)):
                    name = column.replace("_", " ")
                    raise UserError(f"{self.results}: has no {name} '{wanted}'. {suggest(wanted, known)}")
                rows = [row for row in rows if spelling(row[column]) == spelling(wanted)]
        seeds: dict[tuple[str, str], str] = {}
        groups = defaultdict(list)
        for row in rows:
            if seeds.setdefault((row["arm"], row["train_contrast"]), row["seed"]) == row["seed"]:
                groups[row["scan"], row["arm"], row["train_contrast"]].append(row)
        scans = self._scans()
        cases = []
        for first, *rest in groups.values():
            if first["scan"] not in scans or _run_key(first.cells) not in self.folders:
                raise UserError(f"{first.where}: this score is not from a run in this folder.")
            file = self.folders[_run_key(first.cells)] / "predictions" / f"{first['scan']}.nii.gz"
            mask = Mask(file, first["arm"], first["train_contrast"], first["seed"], _dice([first, *rest]))
            scored = tuple(filter(None, (self._values(row["label"]) for row in (first, *rest))))
            cases.append(replace(scans[first["scan"]], masks=(mask,), scored=scored))
        return cases

    def _scans(self) -> dict[str, Case]:
        """Scans that share a label file are registered, and so are shown beside each other."""
        find, entries = Locator(self.results), self.manifest["scans"]
        datasets, cases = defaultdict(set), {}
        registered: dict[Path | None, dict[Path, str]] = defaultdict(dict)
        for name, entry in entries.items():
            channels = list(map(find, entry.get("channels", ())))
            own, *further = entry["contrast"].rsplit("+", len(channels))
            cases[name] = case = Case(
                scan=name,
                subject=entry["subject"],
                contrast=entry["contrast"],
                image=find(entry["image"]),
                masks=(),
                reference=find(entry["labels"]),
                others=tuple(zip(further, channels, strict=True)),
                channels=len(channels),
                mapping=tuple(map(tuple, entry.get("mapping", ()))),
                dataset=entry.get("dataset", self.manifest["title"]),
            )
            datasets[case.subject].add(case.dataset)
            registered[case.reference][case.image] = own
        for name, case in cases.items():
            shown = {case.image, *(path for _, path in case.others)}
            more = [(own, path) for path, own in registered[case.reference].items() if path not in shown]
            # Two datasets may number their subjects alike.
            subject = f"{case.dataset} {case.subject}" if len(datasets[case.subject]) > 1 else case.subject
            cases[name] = replace(case, subject=subject, others=(*case.others, *more))
        return cases

    def _values(self, label: str) -> tuple[int, ...]:
        regions = {spelling(name): values for name, values in self.manifest.get("regions", {}).items()}
        return tuple(regions.get(spelling(label), [int(label)] if label.isdecimal() else []))

    def _names(self) -> dict[int, str]:
        """Scores name only what was scored, and a study of regions scores no label."""
        names = {}
        for row in self.rows:
            if len(values := self._values(row["label"])) == 1:
                names[values[0]] = row["label_name"] or ("" if row["label"].isdecimal() else row["label"])
        cards = (folder / "model" / "model.json" for folder in self.folders.values())
        if card := next(filter(Path.is_file, cards), None):
            names |= {int(value): name for value, name in read_json(card).get("label_names", {}).items()}
        return {value: name for value, name in sorted(names.items()) if name}


def _run_key(run: dict[str, Any]) -> tuple[str, ...]:
    return tuple(spelling(str(run[column])) for column in _RUN)


def _dice(rows: list[Row]) -> float | None:
    """A mask where the reference has nothing has no Dice, and counts as the worst."""
    values = [value for row in rows if not math.isnan(value := row.number("dice"))]
    if values:
        return fmean(values)
    return 0.0 if any(row["outcome"] == "false-positive" for row in rows) else None


def _pair_key(case: Case) -> tuple[str, str]:
    return case.scan, case.masks[0].train_contrast


def _pair(case: Case, rival: Case) -> Case:
    scored = tuple(values for values in case.scored if values in rival.scored)
    return replace(case, masks=case.masks + rival.masks, scored=scored or case.scored + rival.scored)
