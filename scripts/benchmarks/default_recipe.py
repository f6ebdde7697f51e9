"""Recipes on the third of three cohorts that had no part in choosing one. It takes two hours on one core.

Usage: python scripts/benchmarks/default_recipe.py DATA_FOLDER OUTPUT_FOLDER
"""

import json
import sys
from pathlib import Path

import yaml

from palettelab.data.folds import assign_folds
from palettelab.data.layouts import read_cohort
from palettelab.study.engine import run_study

COHORTS = {"lumbar_vertebrae": "T2w", "sarcoma_ct_mr_pet": "T1w", "tcga_lgg": "FLAIR"}
ARMS = {name: {"seeds": [0, 1, 2]} for name in ("baseline", "palette", "auglab+palette", "sfumato")}
ARMS |= {name: {"seeds": [0]} for name in ("auglab", "synthseg-em", "gin", "srcsm")}


def run_cohort(cohort: Path, contrast: str, folder: Path) -> None:
    folds = assign_folds(read_cohort(cohort).labelled, contrast, 3)
    split = {"train": [s for s in folds if folds[s]], "val": [s for s in folds if not folds[s]]}
    study = {"cohort": str(cohort.resolve()), "train_contrast": contrast, "splits": "split.json"}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "split.json").write_text(json.dumps([split]))
    (folder / "study.yaml").write_text(yaml.dump(study | {"budget": "quick", "arms": ARMS}, sort_keys=False))
    run_study(folder / "study.yaml", folder / "results", device="cpu", jobs=1)


def main(data: Path, output: Path) -> None:
    for cohort, contrast in COHORTS.items():
        run_cohort(data / cohort, contrast, output / cohort)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
