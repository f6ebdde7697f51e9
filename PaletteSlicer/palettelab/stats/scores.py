"""The table of scores: one row per arm, seed, fold, scan and label."""

import math
import re
from pathlib import Path
from typing import Any

import pandas as pd

from palettelab.files import UserError
from palettelab.files.tables import Row, read_table, spelling
from palettelab.metrics import METRICS

KEYS = ("arm", "seed", "fold", "subject", "train_contrast", "contrast", "label")
DETAILS = ("outcome", "reference_ml", "predicted_ml", "hd95_definition", "label_name", "scan")
COLUMNS = (*KEYS, *METRICS, *DETAILS, "nsd_tolerance", "dataset")
CASE = ["subject", "contrast", "scan", "label"]  # one label of one scan, whichever model segmented it
POOLED, MACRO, ALL_LABELS = "pooled", "macro", "all"
_REQUIRED = ("arm", "subject", "train_contrast", "contrast", "dice")
_BACKGROUND = ("0", "0.0", "0,0", "background")
_NUMBERS = (*METRICS, "reference_ml", "predicted_ml")


def read_scores(path: Path) -> pd.DataFrame:
    """Names stay text, and background rows are skipped. A row without Dice has an empty reference."""
    rows = [row for row in read_table(path, _REQUIRED) if spelling(row["label"]) not in _BACKGROUND]
    scores = pd.DataFrame([_record(row) for row in rows], columns=list(COLUMNS))
    if scores["dice"].isna().all():
        raise UserError(f"{path}: there is no row with a Dice score.")
    for columns in (["arm"], ["subject"], ["train_contrast", "contrast"], ["label"]):
        spellings = {spelling(name): name for name in pd.unique(scores[columns].to_numpy().ravel())[::-1]}
        for column in columns:
            scores[column] = scores[column].map(spelling).map(spellings)

    def refuse(faulty: pd.Series, cause: str) -> None:
        if faulty.any():
            raise UserError(f"{rows[faulty.idxmax()].where}: {cause}")

    scored = scores["dice"].notna()
    refuse(scored & ~scores["dice"].between(0, 1), "Dice must be a fraction from 0 to 1.")
    refuse(scores.duplicated([*KEYS, "scan"]), "repeats an earlier row's arm, seed, fold, scan and label.")
    refuse(
        scores["contrast"].isin([POOLED, MACRO]), f"'{POOLED}' and '{MACRO}' name summaries, not contrasts."
    )
    if scores["label"].nunique() > 1:
        refuse(scores["label"] == ALL_LABELS, f"'{ALL_LABELS}' names the mean over labels. Remove such rows.")
    stated = scores["hd95_definition"][scores["hd95_definition"] != ""]
    if stated.nunique() > 1:
        refuse(stated != stated.iloc[0], f"defines HD95 otherwise than the rows with '{stated.iloc[0]}'.")
    for distance in set(present_metrics(scores)) & {"hd95", "assd"}:
        refuse(
            scored & ~scores[distance].between(0, math.inf, inclusive="left"),
            f"has Dice but no valid {distance}. Leaving a miss out would improve the mean: "
            "give it the image's diagonal, or remove the column.",
        )
    case = scores.groupby(CASE)["dice"]
    refuse(
        ~scored & ((case.transform("max") > 0) | (scores["reference_ml"] > 0)),
        "has no Dice, though the table shows that its reference is not empty. Score a miss as 0.",
    )
    # Some tools score a false positive as 0 and a rightly empty mask as blank: leave both out alike.
    scores.loc[case.transform("count") < case.transform("size"), list(METRICS)] = math.nan
    return scores


def present_metrics(scores: pd.DataFrame) -> list[str]:
    return [metric for metric in METRICS if scores[metric].notna().any()]


def _record(row: Row) -> dict[str, Any]:
    record: dict[str, Any] = {column: row[column] for column in COLUMNS}
    record |= {column: row.required(column) for column in _REQUIRED[:-1]}
    record |= {column: row.number(column) for column in _NUMBERS}
    record |= {column: re.sub(r"(?<=\d)[.,]0+$", "", row[column]) for column in ("seed", "fold", "label")}
    record["label"] = record["label"] or "1"
    return record
