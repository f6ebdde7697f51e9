"""Tables of scores with known effects, and the manifests of studies that could have given them."""

from itertools import product

import numpy as np
import pandas as pd

from palettelab.segment.plan import Network, Plan
from palettelab.study.manifest import ArmEntry, Manifest, RunEntry, ScanEntry
from palettelab.study.report.sources import Source, merge

NETWORK = Network(widths=(8, 16), kernels=((3, 3, 3),) * 2, strides=((1, 1, 1), (2, 2, 2)), light=False)
PLAN = Plan(
    budget="quick",
    spacing=(1, 1, 2.5),
    patch=(32, 32, 16),
    batch=2,
    steps=1500,
    optimiser="adamw",
    learning_rate=1e-3,
    network=NETWORK,
    labels=(1,),
    pairs=None,
)


def read_scores(path):
    return merge([Source.at(path)])


def simulate(
    gains, *, subjects=8, trained=("T1",), contrasts=("T1", "T2"), labels=("1",), seeds=1, noise=0.01, **fixed
):
    """`gains` has for each arm a number, or a function of the training contrast, test contrast and label."""
    rng = np.random.default_rng(0)
    levels = rng.uniform(0.3, 0.5, subjects)
    rows = pd.DataFrame(
        product(trained, gains, range(seeds), range(subjects), contrasts, labels),
        columns=["train_contrast", "arm", "seed", "number", "contrast", "label"],
    )
    keys = rows[["arm", "train_contrast", "contrast", "label"]].to_numpy()
    gain = [gains[arm](*where) if callable(gains[arm]) else gains[arm] for arm, *where in keys]
    dice = levels[rows["number"]] + gain + 0.2 * (rows["contrast"] == rows["train_contrast"])
    rows["dice"] = (dice + rng.normal(0, noise, len(rows))).clip(0, 1)
    rows["subject"] = rows["number"].map("{:03}".format)
    rows["scan"] = rows["subject"] + "_" + rows["contrast"]
    rows["fold"], rows["reference_ml"] = rows["number"] % 2, 10 + rows["number"]
    return rows.drop(columns="number").assign(**{"dataset": "brains", **fixed})


def save_study(folder, scores, arm_settings=None, **settings):
    """A results folder without images or models. The first dataset is the cross-validated one."""
    folder.mkdir(parents=True, exist_ok=True)
    scores.to_csv(folder / "scores.csv", index=False)

    def distinct(*columns):
        return scores[list(columns)].drop_duplicates().to_numpy().tolist()

    arms = [
        ArmEntry(
            train_contrast=contrast,
            name=arm,
            **{"recipe": arm, "plans": (PLAN, PLAN), **(arm_settings or {}).get(arm, {})},
        )
        for contrast, arm in distinct("train_contrast", "arm")
    ]
    scans = {
        scan: ScanEntry(
            subject=subject, contrast=contrast, dataset=dataset, image=f"{scan}.nii", labels=f"{scan}_seg.nii"
        )
        for scan, subject, contrast, dataset in distinct("scan", "subject", "contrast", "dataset")
    }
    runs = [
        RunEntry(
            train_contrast=contrast,
            arm=arm,
            seed=seed,
            fold=None if fold == "ensemble" else fold,
            folder=f"runs/{number}",
            model="" if fold == "ensemble" else f"runs/{number}/model",
        )
        for number, (contrast, arm, seed, fold) in enumerate(
            distinct("train_contrast", "arm", "seed", "fold")
        )
    ]
    dataset = scores["dataset"].iloc[0]
    defaults = {"title": dataset, "dataset": dataset, "folds": 2, "arms": arms, "scans": scans, "runs": runs}
    manifest = Manifest(**defaults | settings)
    manifest.write(folder)
    return manifest
