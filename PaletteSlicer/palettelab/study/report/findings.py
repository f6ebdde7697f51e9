"""What was found in one dataset, by the arms of one training contrast."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from palettelab.report.wording import listed
from palettelab.stats.cube import Cube
from palettelab.stats.paired import ALPHA, mean
from palettelab.stats.scores import ALL_LABELS, ENSEMBLE, POOLED, SETTING


@dataclass(frozen=True)
class Findings:
    """`place` tells this setting from the report's others, and is empty if there is none."""

    scores: pd.DataFrame
    comparisons: pd.DataFrame
    dataset: str
    train_contrast: str
    against: str
    place: str = ""

    @cached_property
    def cube(self) -> Cube:
        return Cube(self.scores)

    @cached_property
    def scored(self) -> pd.DataFrame:
        return self.scores.dropna(subset="dice")

    @cached_property
    def arms(self) -> list[str]:
        return sorted(self.scored["arm"].unique(), key=lambda arm: arm != self.against)

    @cached_property
    def rivals(self) -> list[str]:
        """The arms that have pairs with the reference."""
        return [arm for arm in self.arms if self.overall(arm)]

    @cached_property
    def contrasts(self) -> list[str]:
        scored = self.scored["contrast"].unique()
        return sorted(scored, key=lambda name: (name != self.train_contrast, name.casefold()))

    @property
    def unseen(self) -> list[str]:
        return [contrast for contrast in self.contrasts if contrast != self.train_contrast]

    @property
    def columns(self) -> list[str]:
        return [*self.contrasts, *([POOLED] if len(self.unseen) > 1 else [])]

    @property
    def headline(self) -> str:
        """The column that stands for the setting: the unseen contrasts, or else the training contrast."""
        return self.columns[-1]

    @cached_property
    def labels(self) -> dict[str, str]:
        """Each label's name."""
        names = self.scored.groupby("label", sort=False)["label_name"].max()
        return {label: name or label for label, name in names.items()}

    @cached_property
    def is_ensemble(self) -> bool:
        return bool((self.scores["fold"] == ENSEMBLE).any())

    @cached_property
    def seeds(self) -> dict[str, frozenset[str]]:
        return {arm: frozenset(seeds) for arm, seeds in self.scored.groupby("arm")["seed"].unique().items()}

    def role(self, contrast: str) -> str:
        """A column as a phrase, after 'on'."""
        if contrast == POOLED:
            return f"unseen {listed(self.unseen, 4)}"
        return f"unseen {contrast}" if contrast in self.unseen else contrast

    def effect(
        self, arm: str, contrast: str, metric: str = "dice", label: str = ALL_LABELS, against: str = ""
    ) -> Any:
        """A row of the comparisons, or None if there are no such pairs."""
        return self._effects.get((arm, against or self.against, contrast, metric, label))

    def overall(self, arm: str, against: str = "") -> Any:
        pooled, own = (self.effect(arm, c, against=against) for c in (POOLED, self.train_contrast))
        return pooled or own

    def most_changed(self, most: int) -> list[str]:
        chosen = sorted(self.rivals, key=lambda arm: -abs(self.overall(arm).delta))[:most]
        return [arm for arm in self.rivals if arm in chosen]

    def values(self, arm: str, contrast: str, metric: str = "dice", label: str = ALL_LABELS) -> np.ndarray:
        """The score of each subject that has one."""
        cube = self.cube
        if arm not in cube.cases or contrast not in cube.contrast_axis or metric not in cube.metrics:
            return np.empty(0)
        place = cube.contrast_axis.index(contrast), cube.label_axis.index(label), cube.metrics.index(metric)
        values = self._per_subject[arm][:, *place]
        return values[np.isfinite(values)]

    def mean(self, arm: str, contrast: str, metric: str = "dice") -> float:
        return float(mean(self.values(arm, contrast, metric), 0))

    def seed_means(self, arm: str, contrast: str, metric: str = "dice") -> np.ndarray:
        means = self._seed_means[arm][
            :, self.cube.contrast_axis.index(contrast), self.cube.metrics.index(metric)
        ]
        return means[np.isfinite(means)]

    def coverage(self, arm: str) -> str:
        """What an arm's means lack that another's have; empty if nothing."""
        return self._coverage.get(arm, "")

    def name(self, arm: str) -> str:
        return f"{arm} ({self.coverage(arm)})" if self.coverage(arm) else arm

    def file(self, *parts: str) -> str:
        return "/".join(filter(None, [parts[0], self.place, *parts[1:]]))

    def titled(self, title: str) -> str:
        return f"{title} ({self.place})" if self.place else title

    @cached_property
    def _effects(self) -> dict[tuple[str, ...], Any]:
        rows = self.comparisons[self.comparisons["n"] > 0].astype(object).itertuples()
        return {(row.arm, row.against, row.contrast, row.metric, row.label): row for row in rows}

    @cached_property
    def _per_subject(self) -> dict[str, np.ndarray]:
        return {arm: self.cube.per_subject(cases) for arm, cases in self.cube.cases.items()}

    @cached_property
    def _seed_means(self) -> dict[str, np.ndarray]:
        """[seeds, contrasts, metrics] for each arm."""
        codes, runs = pd.MultiIndex.from_frame(self.scores[["arm", "seed"]]).factorize()
        cube = Cube(self.scores.assign(run=codes), by="run")
        means: dict[str, list[np.ndarray]] = {}
        for (arm, _), cases in zip(runs, cube.cases.values(), strict=True):
            means.setdefault(arm, []).append(mean(cube.per_subject(cases)[:, :, -1], 0))
        return {arm: np.array(each) for arm, each in means.items()}

    @cached_property
    def _coverage(self) -> dict[str, str]:
        has = {arm: np.isfinite(self.cube.cases[arm][..., 0]) for arm in self.arms}
        anyone = np.any(list(has.values()), axis=0)
        return {arm: ", ".join(self._gaps(own, anyone)) for arm, own in has.items()}

    def _gaps(self, own: np.ndarray, anyone: np.ndarray) -> Iterator[str]:
        """Of [scans, labels]."""
        labels, scans = own.any(0), own.any(1)
        if labels.sum() < anyone.any(0).sum():
            names = [self.labels[self.cube.labels[at]] for at in np.flatnonzero(labels)]
            yield f"{listed(names)} only" if len(names) < 3 else f"{len(names)} of {len(self.labels)} labels"
        if scans.sum() < (others := anyone[:, labels].any(1).sum()):
            yield f"{scans.sum()} of {others} scans"
        elif own.sum() < (others := anyone[:, labels].sum()):
            yield f"{own.sum()} of {others} masks"


def all_findings(scores: pd.DataFrame, comparisons: pd.DataFrame, against: str) -> list[Findings]:
    settings = [
        (key, rows) for key, rows in scores.groupby(SETTING, sort=False) if rows["dice"].notna().any()
    ]
    datasets = list(dict.fromkeys(dataset for (dataset, _), _ in settings))
    contrasts, found = {contrast for (_, contrast), _ in settings}, []
    for (dataset, contrast), rows in sorted(settings, key=lambda setting: datasets.index(setting[0][0])):
        parts = dataset * (len(datasets) > 1), f"trained on {contrast}" * (len(contrasts) > 1)
        place = ", ".join(filter(None, parts))
        own = comparisons[(comparisons["dataset"] == dataset) & (comparisons["train_contrast"] == contrast)]
        found.append(Findings(rows, own, dataset, contrast, against, place))
    return found


def is_clear(row: Any) -> bool:
    """Whether the test and the interval agree that there is a difference."""
    return bool(row.p < ALPHA and row.ci_low * row.ci_high > 0)


def further_pairs(findings: Findings, pairs: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    return [
        (arm, other) for arm, other in pairs if other != findings.against and findings.overall(arm, other)
    ]
