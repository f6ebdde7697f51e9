"""Recipes on the third of three cohorts that had no part in choosing one. It takes three core-hours.

Usage: python scripts/benchmarks/default_recipe.py DATA_FOLDER OUTPUT_FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from palettelab.data.folds import assign_folds
from palettelab.data.layouts import read_cohort
from palettelab.data.volume import read_labels
from palettelab.stats.paired import macro_effects
from palettelab.study.engine import run_study

OURS, SARCOMAS, CROP_MARGIN_MM = "sfumato", "sarcoma_ct_mr_pet", 30
COHORTS = {"lumbar_vertebrae": "T2w", SARCOMAS: "T1w", "tcga_lgg": "FLAIR"}
ARMS = {name: {"seeds": [0, 1, 2]} for name in ("baseline", "palette", "auglab+palette", OURS)}
ARMS |= {name: {"seeds": [0]} for name in ("auglab", "synthseg-em", "gin", "srcsm")}


def run_cohort(cohort: Path, contrast: str, folder: Path) -> None:
    folds = assign_folds(read_cohort(cohort).labelled, contrast, 3)
    split = {"train": [s for s in folds if folds[s]], "val": [s for s in folds if not folds[s]]}
    study = {"cohort": str(cohort.resolve()), "train_contrast": contrast, "splits": "split.json"}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "split.json").write_text(json.dumps([split]))
    (folder / "study.yaml").write_text(yaml.dump(study | {"budget": "quick", "arms": ARMS}, sort_keys=False))
    run_study(folder / "study.yaml", folder / "results", device="cpu", jobs=1)


def read_dice(output: Path) -> pd.DataFrame:
    """Rows by arm, seed, cohort and subject; columns by `own` or `unseen`, and contrast."""
    scores = pd.concat(
        pd.read_csv(output / name / "results/scores.csv", dtype={"subject": str}).assign(cohort=name)
        for name in COHORTS
    )
    scores["kind"] = np.where(scores["contrast"] == scores["train_contrast"], "own", "unseen")
    rows = ["arm", "seed", "cohort", "subject"]
    scores["column"] = scores["cohort"].str.split("_").str[0] + " " + scores["contrast"]
    return 100 * scores.pivot_table("dice", rows, ["kind", "column"], sort=False)


def with_interval(per_subject: pd.DataFrame, sign: str = "") -> str:
    """The unweighted mean of the columns, with a 95% interval that is clustered by subject."""
    _, mean, low, high, _ = macro_effects(per_subject.to_numpy()[..., None], flips=1)[:, 0]
    return f"{mean:{sign}.1f} ({low:{sign}.1f} to {high:{sign}.1f})".replace("-", "−")


def row(name: str, per_subject: pd.DataFrame, sign: str = "") -> str:
    each = [with_interval(per_subject[[column]], sign) for column in per_subject]
    cells = each if sign else [cell.split()[0] for cell in each]
    return f"| {name} | {' | '.join(cells)} | {with_interval(per_subject, sign)} |"


def print_tables(dice: pd.DataFrame) -> None:
    for kind in ("unseen", "own"):
        table = dice[kind]
        arms = {arm: table.loc[arm].groupby(["cohort", "subject"]).mean() for arm in ARMS}
        print(f"\n| Recipe | {' | '.join(table)} | Mean |\n{'|---' * (len(table.columns) + 2)}|")
        print(f"| *subjects* | {' | '.join(map(str, arms[OURS].count()))} | |")
        print(*(row(f"`{arm}`", scores) for arm, scores in arms.items()), sep="\n")
        controls = ("palette", "auglab+palette") if kind == "unseen" else ("baseline",)
        for control in controls:
            print(row(f"`{OURS}` − `{control}`", arms[OURS] - arms[control], "+"))
        for control in controls:
            by_seed = (table.loc[OURS] - table.loc[control]).groupby("seed").mean().mean(axis=1)
            print(f"\nAgainst `{control}`, seed by seed: {by_seed.round(1).tolist()}")


def position_only(cohort: Path, subjects: pd.Index) -> pd.DataFrame:
    """The Dice of an ellipsoid that stops short of each crop's faces by the margin that it was cut with."""
    dice = {}
    for scan in read_cohort(cohort).labelled:
        if scan.labels and scan.subject in subjects and scan.subject not in dice:
            mask = read_labels(scan.labels)
            truth, halves = mask.array > 0, np.divide(mask.array.shape, 2)
            radii = halves - CROP_MARGIN_MM / np.array(mask.spacing)
            inside = (((np.indices(truth.shape).T + 0.5 - halves) / radii) ** 2).sum(-1).T <= 1
            dice[scan.subject] = 200 * (inside & truth).sum() / (inside.sum() + truth.sum())
    return pd.Series(dice).to_frame()


def main(data: Path, output: Path) -> None:
    for cohort, contrast in COHORTS.items():
        run_cohort(data / cohort, contrast, output / cohort)
    dice = read_dice(output)
    print_tables(dice)
    subjects = dice.xs(SARCOMAS, level="cohort").index.get_level_values("subject")
    print(f"\nPosition alone, on the sarcomas: {with_interval(position_only(data / SARCOMAS, subjects))}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
