"""What a texture study found, and how to say it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from palettelab.ngf.measure import FEWEST_ROI_VOXELS
from palettelab.report.wording import count, interval, listed, p_value
from palettelab.stats.paired import ALPHA, subjects_needed
from palettelab.stats.scores import POOLED
from palettelab.stats.texture import compare_recipes, subject_ngf
from palettelab.texture.study.protocol import MeasuredScan
from palettelab.texture.study.real import SKIPPED


@dataclass(frozen=True)
class Findings:
    """The rows of the variants and of the real contrasts. The first recipe is the reference."""

    variants: pd.DataFrame
    real: pd.DataFrame
    scans: Sequence[MeasuredScan]

    @cached_property
    def recipes(self) -> list[str]:
        return list(self.variants["recipe"].unique())

    @cached_property
    def subjects(self) -> dict[tuple[bool, str], pd.DataFrame]:
        """Subjects by recipes, for each form and contrast."""
        return subject_ngf(self.variants)

    @cached_property
    def contrasts(self) -> list[str]:
        return [contrast for blur, contrast in self.subjects if not blur and contrast != POOLED]

    @cached_property
    def tests(self) -> pd.DataFrame:
        return compare_recipes(self.subjects, self.recipes[0])

    @cached_property
    def real_means(self) -> pd.DataFrame:
        """Over subjects, for each pair of contrasts and label; a subject's two directions are averaged."""
        rows, pair = self.real.dropna(subset="ngf").copy(), ["contrast", "other_contrast"]
        turned = rows["contrast"].map(str.casefold) > rows["other_contrast"].map(str.casefold)
        rows.loc[turned, pair] = rows.loc[turned, pair[::-1]].to_numpy()
        keys = [*pair, "label", "label_name"]
        subjects = rows.groupby([*keys, "subject"], sort=False)[["ngf", "voxels"]].mean()
        return (
            subjects.groupby(keys, sort=False)
            .agg(n=("ngf", "size"), mean=("ngf", "mean"), sd=("ngf", "std"), voxels=("voxels", "median"))
            .reset_index()
        )

    def test(self, recipe: str, blur: bool, contrast: str) -> Any:
        """A row of the paired tests, or None if there are no such pairs."""
        rows = self.tests.itertuples()
        return next((r for r in rows if (r.recipe, r.blur, r.contrast) == (recipe, blur, contrast)), None)

    def floors(self, contrast: str = POOLED) -> list[float]:
        measured = [scan for scan in self.scans if scan.roi_voxels >= FEWEST_ROI_VOXELS]
        return sorted({scan.chance for scan in measured if contrast in (POOLED, scan.contrast)})

    def chance(self, contrast: str = POOLED, digits: int = 2) -> str:
        return " or ".join(f"{floor:.{digits}f}" for floor in self.floors(contrast))

    def answer(self) -> str:
        if not self.contrasts:
            return f"No scan has an ROI of {FEWEST_ROI_VOXELS} voxels, so no NGF could be measured."
        table, against = self.subjects[False, POOLED], self.recipes[0]
        means = table.mean().dropna().sort_values(ascending=False, kind="stable")
        best, subjects = means.index[0], count(len(table), "subject")
        level = f"{means[best]:.2f} where chance is {self.chance()}"
        rival = next((recipe for recipe in means.index if recipe != against), "")
        if (row := self.test(rival, False, POOLED)) is None:
            return f"Without blur, {best} had a mean NGF of {level} ({subjects})."
        other = rival if best == against else against
        versus = f"{other}{', the next best,' * (other == rival and len(means) > 2)} at {means[other]:.2f}"
        if best == against:
            row = row._replace(delta=0 - row.delta, ci_low=0 - row.ci_high, ci_high=0 - row.ci_low)
        if row.n < subjects_needed(len(means) - 1):
            verdict = f"but there are too few subjects to show that it keeps more texture than {versus}"
        elif row.p_holm < ALPHA and row.ci_low > 0:
            verdict = f"and kept more texture than {versus}"
        else:
            verdict = f"but did not clearly differ from {versus}"
        evidence = f"{row.delta:+.2f}, {interval(row, digits=2)}, {p_value(row.p_holm)}, {subjects}"
        return f"Without blur, {best} had the highest mean NGF, {level}, {verdict} ({evidence})."

    def cautions(self) -> Iterator[str]:
        yield from self._about_power()
        deltas = self._sharp[self._sharp["contrast"] != POOLED].groupby("recipe", sort=False)["delta"]
        if mixed := [recipe for recipe, delta in deltas if delta.min() < 0 < delta.max()]:
            yield (
                f"The pooled figure hides opposite signs for {', '.join(mixed)}: without blur, higher than "
                f"{self.recipes[0]} in some contrasts and lower in others."
            )
        if empty := len(rows := self.variants[self.variants["ngf"].isna()]):
            yield (
                f"NGF is left empty for {count(empty, 'variant')} of {count(rows['scan'].nunique(), 'scan')} "
                f"({listed(rows['scan'].unique())}): it needs an ROI of {FEWEST_ROI_VOXELS} voxels."
            )
        if bare := [scan.scan for scan in self.scans if not scan.labels]:
            which = "The cohort has no labels"
            if len(bare) < len(self.scans):
                which = f"There are no labels for {count(len(bare), 'scan')} ({listed(bare)})"
            yield (
                f"{which}. Without them, the recipes' label steps do nothing, synthseg paints pure noise, "
                "and real contrasts are compared over the ROI alone."
            )
        if cropped := [scan.scan for scan in self.scans if scan.labels_cropped]:
            yield (
                f"The labels of {count(len(cropped), 'scan')} ({listed(cropped)}) reach past the image and "
                "were cropped to it. To replay those variants, give `augment` labels on the scan's grid."
            )
        if len(self.floors()) > 1:
            yield "The cohort mixes 2-D scans, where chance is 1/2, with 3-D scans, where it is 1/3."
        if len(skipped := self.real[self.real["alignment"] == SKIPPED]):
            yield (
                f"Real contrasts were not compared in {count(len(skipped), 'case')}, as one scan covers "
                f"under half of the other's ROI (subject {listed(skipped['subject'].unique())})."
            )

    def summary(self) -> dict[str, Any]:
        means = [
            {"recipe": recipe, "blur": blur, "contrast": contrast}
            | {"n": values.count(), "mean": values.mean(), "sd": values.std()}
            for (blur, contrast), table in self.subjects.items()
            for recipe, values in table.items()
        ]
        tables = {"means": pd.DataFrame(means), "paired_tests": self.tests, "real_contrasts": self.real_means}
        return {
            "answer": self.answer(),
            "cautions": list(self.cautions()),
            "variants": len(self.variants),
            "variants_without_ngf": int(self.variants["ngf"].isna().sum()),
            **{name: table.replace({np.nan: None}).to_dict("records") for name, table in tables.items()},
        }

    @property
    def _sharp(self) -> pd.DataFrame:
        """The tests without blur."""
        return self.tests[~self.tests["blur"].astype(bool)]

    def _about_power(self) -> Iterator[str]:
        sharp = self._sharp
        pooled = sharp["contrast"] == POOLED
        for where, family in (("", sharp[pooled]), (" for a single contrast", sharp[~pooled])):
            if len(family) and (n := int(family["n"].max())) < (needed := subjects_needed(len(family))):
                corrected = f" after Holm's correction over {len(family)} tests" * (len(family) > 1)
                yield (
                    f"With {count(n, 'subject')}, no p-value{where} can be under {ALPHA}, however large the "
                    f"difference. That takes {needed} subjects{corrected}."
                )
                return
