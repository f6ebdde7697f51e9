"""A texture study's results in one table, from the statistics that its report is made with."""

from pathlib import Path
from typing import Any

import pandas as pd

from palettelab.files.tables import read_table
from palettelab.report.wording import effect_cells
from palettelab.stats.scores import POOLED
from palettelab.stats.texture import compare_recipes, subject_ngf
from palettelab.texture.study.folder import VARIANTS

FORMS = {"sharp": "NGF without blur", "blurred": "NGF with blur"}
_NAMES = ("recipe", "subject", "contrast", "scan")


def summarise(folder: Path, metric: str = "sharp") -> dict[str, Any]:
    """As a segmentation study's, with the two forms in place of its metrics."""
    metric = metric if metric in FORMS else "sharp"
    variants = pd.DataFrame(
        {name: row[name] for name in _NAMES}
        | {"blur": row["blur"].lower() == "true", "ngf": row.number("ngf")}
        for row in read_table(folder / VARIANTS, (*_NAMES, "blur", "ngf"))
    )
    against = variants["recipe"].iloc[0]
    tables = subject_ngf(variants[variants["blur"] == (metric == "blurred")])
    tests = {(row.recipe, row.contrast): row for row in compare_recipes(tables, against).itertuples()}
    rows = [
        {"arm": recipe, "contrast": contrast, "setting": "", "n": int(values.count())}
        | {"values": sorted(values.dropna())}
        | {"mean": round(float(values.mean()), 3), **effect_cells(tests.get((recipe, contrast)), 1, 3)}
        for (_, contrast), table in tables.items()
        for recipe, values in table.items()
        if values.count() and (contrast != POOLED or len(tables) > 2)
    ]
    return {
        "metrics": FORMS,
        "metric": metric,
        "title": f"{FORMS[metric]} (higher keeps more texture)",
        "against": against,
        "rows": rows,
        "models": [],
    }
