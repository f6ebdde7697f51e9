"""Compares recipes by their NGF. Variants and scans are averaged within a subject first."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from palettelab.stats.paired import holm, paired_effect
from palettelab.stats.scores import POOLED

TEST_COLUMNS = (
    *("recipe", "against", "blur", "contrast"),
    *("n", "delta", "ci_low", "ci_high", "p", "p_holm", "n_higher", "n_lower"),
)


def subject_ngf(variants: pd.DataFrame) -> dict[tuple[bool, str], pd.DataFrame]:
    """Subjects by recipes, for each form and contrast. `POOLED` is a subject's mean over their contrasts."""
    tables = {}
    for blur, rows in variants.dropna(subset="ngf").groupby("blur"):
        scans = rows.groupby(["contrast", "subject", "scan", "recipe"])["ngf"].mean().unstack("recipe")
        subjects = scans.reindex(columns=variants["recipe"].unique()).groupby(["contrast", "subject"]).mean()
        for contrast in sorted(subjects.index.unique("contrast"), key=str.casefold):
            tables[bool(blur), contrast] = subjects.xs(contrast)
        tables[bool(blur), POOLED] = subjects.groupby("subject").mean()
    return tables


def compare_recipes(tables: dict[tuple[bool, str], pd.DataFrame], against: str) -> pd.DataFrame:
    """Every other recipe minus `against`.

    Each form has two Holm families: its recipes in all the contrasts, and its recipes pooled.
    """
    records: list[dict[str, Any]] = []
    for (blur, contrast), table in tables.items():
        for recipe in table.columns.drop(against):
            if len(differences := (table[recipe] - table[against]).dropna().to_numpy()):
                records.append(
                    {"recipe": recipe, "against": against, "blur": blur, "contrast": contrast}
                    | asdict(paired_effect(differences))
                    | {"n_higher": (differences > 0).sum(), "n_lower": (differences < 0).sum()}
                )
    tests = pd.DataFrame(records, columns=list(TEST_COLUMNS))
    families = tests.groupby([tests["blur"], tests["contrast"] == POOLED])["p"]
    return tests.assign(p_holm=families.transform(lambda family: holm(family.tolist())))
