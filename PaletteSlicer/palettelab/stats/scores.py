"""The table of scores: one row per arm, seed, fold, scan and label."""

import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from palettelab.files import UserError
from palettelab.files.tables import Row, person, read_table, spelling
from palettelab.metrics import METRICS

KEYS = ("arm", "seed", "fold", "subject", "train_contrast", "contrast", "label")
DETAILS = ("outcome", "reference_ml", "predicted_ml", "hd95_definition", "label_name", "scan")
COLUMNS = (*KEYS, *METRICS, *DETAILS, "nsd_tolerance", "dataset")
SETTING = ["dataset", "train_contrast"]  # arms are compared within one, and never across two
CASE = ["dataset", "subject", "contrast", "scan", "label"]  # whichever model segmented it
POOLED, MACRO, ALL_LABELS, ENSEMBLE = "pooled", "macro", "all", "ensemble"
_REQUIRED = ("arm", "subject", "train_contrast", "contrast", "dice")
_BACKGROUND = ("0", "background")
_NUMBERS = (*METRICS, "reference_ml", "predicted_ml", "nsd_tolerance")
_UNBOUNDED = ("hd95", "assd", "volume_error", "lesion_hd95")
_FOR_EVERY_MASK = ("nsd", "sensitivity", "specificity", "volume_error")


def parse_scores(path: Path) -> pd.DataFrame:
    """Names stay text, and background rows are skipped. The further column `where` names each row's line."""
    rows = read_table(path, _REQUIRED)
    scores = pd.DataFrame({column: _column(rows, column) for column in COLUMNS})
    scores["where"] = [row.where for row in rows]
    for column in ("seed", "fold", "label"):
        scores[column] = renamed(scores[column], lambda text: re.sub(r"(?<=\d)[.,]0+$", "", text))
    scores = scores[~renamed(scores["label"], spelling).isin(_BACKGROUND)].reset_index(drop=True)
    if not (scored := scores["dice"].notna()).any():
        raise UserError(f"{path}: there is no row with a Dice score.")
    for column in _REQUIRED[:-1]:
        refuse(scores, scores[column] == "", f"the column '{column}' is empty.")
    if (scores["dataset"] != "").any():
        refuse(scores, scores["dataset"] == "", "the column 'dataset' is empty, though not in other rows.")
    refuse(scores, scored & ~scores["dice"].between(0, 1), "Dice must be a fraction from 0 to 1.")
    for metric in present_metrics(scores)[1:]:
        values = scores[metric]
        expected = metric in ("hd95", "assd") or (
            metric in _FOR_EVERY_MASK and values.notna().groupby(scores["arm"]).transform("any")
        )
        refuse(
            scores,
            scored & (expected | values.notna()) & ~values.between(0, math.inf, inclusive="left"),
            f"has Dice but no valid {metric}. Leaving a miss out would improve the mean: "
            "score it (a distance as the image's diagonal), or remove the column.",
        )
        if metric not in _UNBOUNDED:
            refuse(scores, values > 1 + 1e-6, f"{metric} must be a fraction from 0 to 1.")
    return scores


def settle(scores: pd.DataFrame) -> pd.DataFrame:
    """Checks that the rows can be compared. A row without Dice has an empty reference."""
    scores = one_spelling(scores.assign(label=scores["label"].replace("", "1")))
    refuse(
        scores,
        scores.duplicated([*KEYS, "scan", "dataset"]),
        "repeats an earlier row's arm, seed, fold, scan and label.",
    )
    refuse(
        scores,
        scores["contrast"].isin([POOLED, MACRO]),
        f"'{POOLED}' and '{MACRO}' name summaries, not contrasts.",
    )
    if scores["label"].nunique() > 1:
        cause = f"'{ALL_LABELS}' names the mean over labels. Remove such rows."
        refuse(scores, scores["label"] == ALL_LABELS, cause)
    stated = scores["hd95_definition"][scores["hd95_definition"] != ""]
    if stated.nunique() > 1:
        cause = f"defines HD95 otherwise than the rows with '{stated.iloc[0]}'."
        refuse(scores, stated != stated.iloc[0], cause)
    first = scores.groupby("dataset")["nsd_tolerance"].transform("first")
    cause = "has another NSD tolerance than the earlier rows of its dataset."
    refuse(scores, (scores["nsd_tolerance"] - first).abs() > 1e-9, cause)
    case = scores.groupby(CASE)["dice"]
    refuse(
        scores,
        scores["dice"].isna() & ((case.transform("max") > 0) | (scores["reference_ml"] > 0)),
        "has no Dice, though the table shows that its reference is not empty. Score a miss as 0.",
    )
    # Some tools score a false positive as 0 and a rightly empty mask as blank: leave both out alike.
    scores.loc[case.transform("count") < case.transform("size"), list(METRICS)] = math.nan
    return scores.drop(columns="where")


def one_spelling(scores: pd.DataFrame) -> pd.DataFrame:
    """Each name as it was first spelled."""
    scores = scores.copy()
    for columns in (["arm"], ["subject"], ["train_contrast", "contrast"], ["label"], ["dataset"]):
        first: dict[str, str] = {}
        for column in columns:
            plain = person if column == "subject" else spelling
            names = {name: first.setdefault(plain(name), name) for name in scores[column].unique()}
            scores[column] = scores[column].map(names)
    return scores


def present_metrics(scores: pd.DataFrame) -> list[str]:
    return [metric for metric in METRICS if scores[metric].notna().any()]


def renamed(names: pd.Series, rename: Callable[[str], str]) -> pd.Series:
    return names.map({name: rename(name) for name in names.unique()})


def refuse(scores: pd.DataFrame, faulty: pd.Series, cause: str) -> None:
    if faulty.any():
        raise UserError(f"{scores['where'][faulty.idxmax()]}: {cause}")


def _column(rows: Sequence[Row], column: str) -> pd.Series:
    if column not in _NUMBERS:
        return pd.Series([row.cells.get(column, "") for row in rows], dtype=object)
    try:
        return pd.Series(np.array([row.cells.get(column) or "nan" for row in rows], float))
    except ValueError:
        return pd.Series([row.number(column) for row in rows])
