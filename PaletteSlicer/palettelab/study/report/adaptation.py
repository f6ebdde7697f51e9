"""What adaptation gained on the target contrast: the table, the Dice over time, and before and after."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from palettelab.files import UserError
from palettelab.files.documents import read_document
from palettelab.report.page import Block, Cell, Picture, Table
from palettelab.report.plots import curves_plot
from palettelab.stats.paired import paired_effect
from palettelab.study.manifest import RESULT, SUPERVISED, ArmEntry, Manifest, RunEntry
from palettelab.study.report.answers import evidence
from palettelab.study.report.findings import Findings, is_clear
from palettelab.study.report.sources import Source
from palettelab.study.report.tables import NOTHING, effect_cell
from palettelab.study.report.worst_cases import case_sheet, first_seeds

SMALLEST_GAP = 0.02  # in Dice, below which a share of it means nothing


@dataclass(frozen=True)
class Adaptations:
    """One study's adapted arms, in one setting."""

    findings: Findings
    manifest: Manifest
    source: Source
    sources: Sequence[Source]

    @property
    def target(self) -> str:
        return self.manifest.adapt_to or ""

    @cached_property
    def arms(self) -> dict[str, ArmEntry]:
        own = (arm for arm in self.manifest.arms if arm.train_contrast == self.findings.train_contrast)
        return {arm.name: arm for arm in own if len(self.findings.values(arm.name, self.target))}

    @cached_property
    def families(self) -> dict[str, list[str]]:
        """Each source model's arm, and those made from it."""
        families: dict[str, list[str]] = {}
        for name, arm in self.arms.items():
            if arm.source in self.arms:
                families.setdefault(str(arm.source), []).append(name)
        return families

    @property
    def supervised(self) -> list[str]:
        """The arms that were trained on the target's labels."""
        return [name for name, arm in self.arms.items() if arm.adapt == SUPERVISED]

    @cached_property
    def ceiling(self) -> str | None:
        return max(self.supervised, key=self.dice, default=None)

    def dice(self, arm: str) -> float:
        return self.findings.mean(arm, self.target)

    def gain(self, arm: str) -> Any:
        return self.findings.effect(arm, self.target, against=str(self.arms[arm].source))

    def closed(self, arm: str) -> float | None:
        before = self.dice(str(self.arms[arm].source))
        gap = self.dice(self.ceiling) - before if self.ceiling else 0
        return (self.dice(arm) - before) / gap if gap >= SMALLEST_GAP and self._is_clear_gap(arm) else None

    def _is_clear_gap(self, arm: str) -> bool:
        after, before = (
            self.findings.values(str(a), self.target) for a in (self.ceiling, self.arms[arm].source)
        )
        return len(after) == len(before) and paired_effect(after - before).ci_low > 0

    def runs(self, arm: str) -> list[RunEntry]:
        own = (run for run in self.manifest.runs if run.train_contrast == self.findings.train_contrast)
        return [run for run in own if run.arm == arm and run.model]

    def answers(self) -> Iterator[str]:
        for source, arms in self.families.items():
            best = max(arms, key=self.dice)
            if (row := self.gain(best)) is None:
                continue
            verb = ("raised" if row.delta > 0 else "lowered") if is_clear(row) else "did not clearly change"
            who = f"{self.arms[best].adapt}{f', the best of {len(arms)} methods,' * (len(arms) > 1)}"
            yield (
                f"Trained on {self.findings.titled(self.findings.train_contrast)}, {source} reached a Dice "
                f"of {100 * self.dice(source):.1f} on {self.target}. Without labels there, {who} {verb} it "
                f"({100 * row.delta:+.1f} points, {evidence(row)})."
            )
        if self.ceiling:
            yield f"Training on {self.target} with its labels reached {100 * self.dice(self.ceiling):.1f}."

    def blocks(self) -> Iterator[Block]:
        yield self._table()
        yield (
            "The gap is that between the source model and the one trained on the target's labels; one "
            "whose interval holds zero is not shown. The time "
            "is a share of the source model's training. An adaptation that collapsed is "
            "scored at its last sound checkpoint. No correction was made over the methods. Elsewhere in this "
            f"report {self.target} is called unseen, which holds for the source models only."
        )
        if not self.findings.is_ensemble:
            yield from self._over_time()
        for source, arms in self.families.items():
            yield from self._before_and_after(source, arms)

    def _table(self) -> Table:
        rows = []
        for source, arms in self.families.items():
            rows.append([Cell(source, strong=True), Cell("source only"), self._mean(source), *[NOTHING] * 4])
            rows += [[Cell(source), Cell(str(self.arms[arm].adapt)), *self._figures(arm)] for arm in arms]
        for name in self.supervised:
            method = Cell(f"trained on {self.target}", "with its labels")
            rows.append([Cell(name, strong=True), method, self._mean(name), *[NOTHING] * 4])
        titles = ["Model", "Method", "Dice", "Change", "Gap closed", "Time", "Collapsed"]
        caption = self.findings.titled(f"Dice in points on {self.target}, and its change by adaptation")
        return Table(
            caption, list(map(Cell, titles)), rows, name=self.findings.file("adaptation"), text_columns=2
        )

    def _mean(self, arm: str) -> Cell:
        return Cell(f"{100 * self.dice(arm):.1f}", values={"mean": 100 * self.dice(arm)})

    def _figures(self, arm: str) -> list[Cell]:
        from palettelab.segment.model import read_card  # loads torch, which other reports do without

        adapting, training, faults = 0.0, 0.0, []
        for run in self.runs(arm):
            with suppress(UserError):
                card = read_card(self.source.results / run.model)
                if record := card.adaptation:
                    adapting, training = adapting + record.seconds, training + card.seconds
                    faults.append(bool(record.signs[-1].fault))
        collapsed = Cell(f"{sum(faults)} of {len(faults)}") if faults else NOTHING
        time = adapting / training if training else None
        change = effect_cell(self.gain(arm))
        return [self._mean(arm), change, _percent(self.closed(arm)), _percent(time), collapsed]

    def _over_time(self) -> Iterator[Picture]:
        panels: dict[str, dict[str, pd.Series]] = {}
        for source, arms in self.families.items():
            for arm in arms:
                if len(curve := self._curve(arm)) > 1:
                    panels.setdefault(source, {})[str(self.arms[arm].adapt)] = curve
        if panels:
            caption = (
                f"Dice on the test subjects' {self.target} during adaptation, scored afterwards from saved "
                "checkpoints and used for no choice. Collapsed checkpoints are among them."
            )
            yield Picture(caption, curves_plot(panels, "Step"), self.findings.file("adaptation", "curves"))

    def _curve(self, arm: str) -> pd.Series:
        """Up to the last step that all of its runs reached."""
        rows = []
        for run in self.runs(arm):
            with suppress(UserError):
                scans = read_document(self.source.results / run.folder / RESULT, "run")["scans"]
                rows += [
                    {"subject": self.manifest.scans[name].subject, **scan["over_time"]}
                    for name, scan in scans.items()
                    if name in self.manifest.scans and scan.get("over_time")
                ]
        means = pd.DataFrame(rows or {"subject": []}).dropna(axis=1).groupby("subject").mean().mean()
        start = pd.Series({0: self.dice(str(self.arms[arm].source))})
        return 100 * pd.Series({**start, **{int(step): dice for step, dice in means.items()}}).sort_index()

    def _before_and_after(self, source: str, arms: Sequence[str]) -> Iterator[Picture | str]:
        shown = [arm for arm in arms if self.arms[arm].adapt in ("mp-uda", "tone-vote")][-2:] or arms[-1:]
        scores = first_seeds(self.findings.scored, self.target, [source, *shown])
        dice = scores.pivot_table("dice", "scan", "arm")
        order = (dice[shown[-1]] - dice[source]).dropna().sort_values().index
        if order.empty:
            return
        names = order[np.linspace(0, len(order) - 1, 4).round().astype(int)].unique()
        caption = f"{source} before and after, from the least gain by {shown[-1]} to the greatest."
        try:
            yield Picture(caption, case_sheet(self.findings, scores, names, [source, *shown], self.sources))
        except UserError as error:
            yield f"No pictures for {source}. {error}"


def find_adaptations(settings: Sequence[Findings], sources: Sequence[Source]) -> list[Adaptations]:
    found = [
        Adaptations(findings, source.manifest, source, sources)
        for findings in settings
        for index, source in enumerate(sources)
        if source.manifest and source.manifest.adapt_to and (findings.scores["source"] == index).any()
    ]
    return [each for each in found if each.families]


def _percent(share: float | None) -> Cell:
    return NOTHING if share is None else Cell(f"{share:.0%}", values={"percent": 100 * share})
