"""What a study found for one training contrast, and how to say it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from palettelab.report.wording import count, interval, p_value
from palettelab.stats.comparisons import paired_cases, subject_means
from palettelab.stats.paired import ALPHA, subjects_needed
from palettelab.stats.scores import ALL_LABELS, CASE, POOLED

SEEDS_FOR_A_RECIPE = 3


@dataclass(frozen=True)
class Findings:
    """The scores and comparisons of the arms trained on one contrast."""

    scores: pd.DataFrame
    comparisons: pd.DataFrame
    train_contrast: str
    against: str

    @cached_property
    def arms(self) -> list[str]:
        return sorted(self.scores.dropna(subset="dice")["arm"].unique(), key=lambda arm: arm != self.against)

    @cached_property
    def contrasts(self) -> list[str]:
        scored = self.scores.dropna(subset="dice")["contrast"].unique()
        return sorted(scored, key=lambda name: (name != self.train_contrast, name.casefold()))

    @property
    def unseen(self) -> list[str]:
        return [contrast for contrast in self.contrasts if contrast != self.train_contrast]

    @cached_property
    def _effects(self) -> dict[tuple[str, ...], Any]:
        return {
            (row.arm, row.contrast, row.metric, row.label): row
            for row in self.comparisons.itertuples()
            if row.n
        }

    def effect(self, arm: str, contrast: str, metric: str = "dice", label: str = ALL_LABELS) -> Any:
        """A row of the comparisons, or None if there are no such pairs."""
        return self._effects.get((arm, contrast, metric, label))

    def of_arm(self, arm: str) -> pd.DataFrame:
        return self.scores[self.scores["arm"] == arm]

    def answers(self) -> Iterator[str]:
        compared = [
            arm for arm in self.arms if any(self.effect(arm, contrast) for contrast in self.contrasts)
        ]
        yield from map(self._answer, compared)
        if not compared:
            for arm in self.arms:
                means = 100 * subject_means(self.of_arm(arm), "dice").mean()
                listed = ", ".join(f"{means[c]:.1f} on {c}" for c in self.contrasts if c in means)
                yield f"Trained on {self.train_contrast}, {arm} reached a mean Dice of {listed}."

    def _answer(self, arm: str) -> str:
        pooled, own = self.effect(arm, POOLED), self.effect(arm, self.train_contrast)
        row = pooled or own
        unseen = ", ".join(contrast for contrast in self.unseen if self.effect(arm, contrast))
        where = f"on unseen {unseen}" if pooled else "on that same contrast"
        if self._seeds(arm) < SEEDS_FOR_A_RECIPE:
            who, other = f"the {arm} models", f"the {self.against} models"
        else:
            who, other = arm, self.against
        evidence = f"{interval(row, 100)}, {p_value(row.p)}, {count(row.n, 'subject')}"
        if row.p < ALPHA and row.ci_low * row.ci_high > 0:
            verdict = (
                f"scored {abs(100 * row.delta):.1f} Dice points {_direction(row)} than {other} {where} ("
            )
        else:
            verdict = f"did not clearly differ from {other} {where} ({100 * row.delta:+.1f} Dice points, "
        cost = (
            f"; on {self.train_contrast} itself the difference was {100 * own.delta:+.1f}"
            if pooled and own
            else ""
        )
        return f"Trained on {self.train_contrast}, {who} {verdict}{evidence}){cost}."

    def cautions(self) -> Iterator[str]:
        yield from self._about_empty_references()
        if self.train_contrast not in set(self.scores["contrast"]):
            yield f"No score is on {self.train_contrast}, the training contrast, so all count as unseen."
        for arm in self.arms:
            if arm == self.against:
                continue
            headline = self.effect(arm, POOLED) or self.effect(arm, self.train_contrast)
            if headline and headline.n < subjects_needed():
                yield f"With {count(headline.n, 'subject')}, the test cannot reach p < {ALPHA}. It needs six."
            if len({self.of_arm(name)["seed"].nunique() for name in (arm, self.against)}) > 1:
                yield f"{arm} and {self.against} differ in their seeds. Each is averaged over its own."
            effects = [row for contrast in self.unseen if (row := self.effect(arm, contrast))]
            if effects and min(row.delta for row in effects) < 0 < max(row.delta for row in effects):
                listed = ", ".join(f"{100 * row.delta:+.1f} on {row.contrast}" for row in effects)
                yield f"The pooled figure for {arm} hides opposite signs: {listed}."
            if self._seeds(arm) < SEEDS_FOR_A_RECIPE:
                yield (
                    "With fewer than three seeds, this speaks of these trained models, not of the recipes: "
                    "the tests do not see how much training varies."
                )
            both = self.scores[self.scores["arm"].isin([arm, self.against])].dropna(subset="dice")
            cases = len(both.drop_duplicates(CASE))
            if unpaired := cases - len(paired_cases(self.scores, arm, self.against, "dice")):
                yield (
                    f"Only one of {arm} and {self.against} has {count(unpaired, 'score')}, "
                    "which the paired figures leave out."
                )

    def _about_empty_references(self) -> Iterator[str]:
        blank = self.scores[self.scores["dice"].isna()]
        if unexplained := len(blank[blank["outcome"] == ""].drop_duplicates(CASE)):
            cases = count(unexplained, "case")
            yield f"A blank Dice is taken for an empty reference: that leaves {cases} out of every arm."
        for contrast, rows in blank[~blank["contrast"].isin(self.contrasts)].groupby("contrast"):
            spurious = (rows["outcome"] == "false-positive").groupby(rows["arm"], sort=False).sum()
            listed = ", ".join(f"{number} for {arm}" for arm, number in spurious.items())
            yield f"Every reference of {contrast} is empty, so it has no scores. False positives: {listed}."

    def _seeds(self, arm: str) -> int:
        return min(self.of_arm(name)["seed"].nunique() for name in (arm, self.against))


def _direction(row: Any) -> str:
    return "higher" if row.delta > 0 else "lower"
