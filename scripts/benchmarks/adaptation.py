"""Every way to adapt, on one split of four source and target pairs. It takes about an hour on one core.

Usage: python scripts/benchmarks/adaptation.py DATA_FOLDER OUTPUT_FOLDER
"""

import json
import sys
from pathlib import Path

import pandas as pd

from palettelab.data.folds import assign_folds
from palettelab.data.layouts import read_cohort
from palettelab.segment.model import read_card
from palettelab.study.engine import run_study
from palettelab.study.manifest import read_manifest
from palettelab.study.presets import write_preset

PAIRS = [
    ("lumbar_vertebrae", "T2w", "acq-water_PDw"),
    ("lumbar_vertebrae", "acq-water_PDw", "T2w"),
    ("sarcoma_ct_mr_pet", "T1w", "CT"),
    ("sarcoma_ct_mr_pet", "T1w", "pet"),
]


def run_pair(cohort: Path, source: str, target: str, folder: Path) -> pd.DataFrame:
    """Each arm's Dice on the target, for a third of the subjects, and its share of the source's time."""
    study, results = folder / "study.yaml", folder / "results"
    if not study.exists():
        write_preset("adaptation", cohort, study, contrasts=[source], budget="quick", target=target)
        folds = assign_folds(read_cohort(cohort).labelled, source, 3)
        split = {"train": [s for s in folds if folds[s]], "val": [s for s in folds if not folds[s]]}
        (folder / "split.json").write_text(json.dumps([split]))
        study.write_text(
            study.read_text().replace("folds: 3", f"splits: split.json\ntest_contrasts: {target}")
        )
    run_study(study, results, device="cpu", jobs=1)
    scores, manifest = pd.read_csv(results / "scores.csv"), read_manifest(results)
    assert manifest is not None
    cards = {run.arm: read_card(results / run.model) for run in manifest.runs}
    dice = 100 * scores[scores["contrast"] == target].groupby("arm", sort=False)["dice"].mean()
    time = {arm: card.adaptation.seconds / card.seconds for arm, card in cards.items() if card.adaptation}
    return pd.DataFrame({"dice": dice, "time": pd.Series(time)}).loc[dice.index]


def main(data: Path, output: Path) -> None:
    tables = {
        f"{source} to {target}": run_pair(data / cohort, source, target, output / f"{source}-{target}")
        for cohort, source, target in PAIRS
    }
    dice, time = (
        pd.DataFrame({pair: t[column] for pair, t in tables.items()}) for column in ("dice", "time")
    )
    before = dice.loc[[arm.split()[0] if arm != "on target" else arm for arm in dice.index]].to_numpy()
    gain, gap = dice - before, (dice.loc["on target"].to_numpy() - before).mean(1)
    summary = {
        "mean": dice.mean(axis=1),
        "gap closed, %": 100 * gain.mean(axis=1) / pd.Series(gap, dice.index),
    }
    summary |= {"least gain": gain.min(axis=1), "most time, %": 100 * time.max(axis=1)}
    print(dice.assign(**summary).round(1).to_string())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
