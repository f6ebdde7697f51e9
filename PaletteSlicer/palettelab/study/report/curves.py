"""Learning curves, from the `training.csv` of each run's model."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from palettelab.report.page import Block, Picture
from palettelab.report.plots import curves_plot
from palettelab.report.wording import count
from palettelab.study.manifest import Manifest, is_derived

_PANELS = {
    "loss": ("Training loss", 1),
    "validation_dice": ("Dice on validation patches", 100),
    "synthesised_dice": ("Dice on synthesised validation patches", 100),
}


def learning_curves(manifest: Manifest, results: Path, study: str) -> Iterator[Block]:
    """`study` tells it from the report's others, if there are any."""
    for contrast in manifest.train_contrasts:
        trained = {arm.name for arm in manifest.arms if not is_derived(arm.adapt)}
        runs = [run for run in manifest.runs if run.model and run.train_contrast == contrast]
        runs = [run for run in runs if run.arm in trained]
        read = [(run.arm, _history(results / run.model / "training.csv")) for run in runs]
        histories = [history.assign(arm=arm) for arm, history in read if len(history)]
        if not histories:
            continue
        history = pd.concat(histories)
        panels = {
            title: {
                arm: scale * rows.groupby("step")[column].mean()
                for arm, rows in history.dropna(subset=column).groupby("arm", sort=False)
            }
            for column, (title, scale) in _PANELS.items()
            if history[column].notna().any()
        }
        caption = (
            f"{study}{': t' if study else 'T'}rained on {contrast}; each arm's mean over folds and seeds. "
            "Stronger augmentation raises the loss, so it shows convergence, not which arm is better."
        )
        if lost := len(runs) - len(histories):
            caption += f" No readable training.csv was found for {count(lost, 'run')}."
        yield Picture(
            caption, curves_plot(panels, "Step"), "/".join(filter(None, ["curves", study, contrast]))
        )


def _history(path: Path) -> pd.DataFrame:
    try:
        return (
            pd.read_csv(path)
            .reindex(columns=["step", *_PANELS])
            .astype(float)
            .dropna(subset=["step", "loss"])
        )
    except (OSError, ValueError):
        return pd.DataFrame()
