"""Whole `train` commands: Dice in a fixed time, the share spent on data, and memory by cohort size."""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from prediction import PALETTELAB, run
from timing import print_header, print_row

from palettelab.data.layouts import read_cohort
from palettelab.data.volume import Volume, write
from palettelab.files.tables import write_table
from palettelab.segment.model import read_card

COLUMNS = ("subject", "contrast", "image", "labels")


def measure_accuracy(cohort: Path, recipe: str, minutes: float) -> None:
    """Every fifth scan is held out, from the first on."""
    print_header("Recipe", "Minutes", "Steps", "Dice per label", "Mean")
    with TemporaryDirectory() as folder:
        root, scans = Path(folder), list(map(vars, read_cohort(cohort.absolute()).scans))
        write_table(root / "test.csv", COLUMNS, scans[::5])
        write_table(root / "train.csv", COLUMNS, [scan for at, scan in enumerate(scans) if at % 5])
        names = read_cohort(cohort).label_names
        write_table(root / "dseg.tsv", ("index", "name"), [{"index": i, "name": n} for i, n in names.items()])
        run(
            [
                *PALETTELAB,
                "train",
                root / "train.csv",
                "--recipe",
                recipe,
                "--minutes",
                minutes,
                "-o",
                root / "m",
            ]
        )
        run([*PALETTELAB, "predict", root / "m", root / "test.csv", "-o", root / "out"])
        rows = json.loads(
            subprocess.check_output([*PALETTELAB, "evaluate", root / "out", root / "test.csv", "--json"])
        )
        steps = read_card(root / "m").steps_done
    labels = sorted({row["label"] for row in rows})
    dice = [
        np.mean([r["dice"] for r in rows if r["label"] == one and r["dice"] is not None]) for one in labels
    ]
    print_row(
        recipe, f"{minutes:g}", str(steps), ", ".join(f"{one:.4f}" for one in dice), f"{np.mean(dice):.4f}"
    )


def measure_training(image: np.ndarray, labels: np.ndarray) -> None:
    print_header("Recipe", "Scans", "Step", "Waiting for data", "Target", "Peak memory")
    with TemporaryDirectory() as folder:
        root, rows = Path(folder), []
        small = np.s_[::2, ::2, ::2]
        write(root / "labels.nii", Volume(labels[small].astype(np.uint8), np.eye(4)))
        for case in range(400):
            noise = np.random.default_rng(case).uniform(0.8, 1.2, image[small].shape)  # copies are refused
            write(root / f"{case}.nii", Volume((image[small] * noise).astype(np.int16), np.eye(4)))
            rows.append(dict(zip(COLUMNS, (case, "T1w", f"{case}.nii", "labels.nii"), strict=True)))
        names = [{"index": label, "name": f"label {label}"} for label in range(1, labels.max() + 1)]
        write_table(root / "dseg.tsv", ("index", "name"), names)
        for recipe, scans in (
            ("baseline", 40),
            ("palette", 40),
            ("auglab+palette", 40),
            ("sfumato", 40),
            ("auglab+palette", 400),
        ):
            write_table(root / "cohort.csv", COLUMNS, rows[:scans])
            model = root / f"{recipe}-{scans}"
            _, memory = run(
                [*PALETTELAB, "train", root / "cohort.csv", "--recipe", recipe, "--steps", 200, "-o", model]
            )
            card = read_card(model)
            step, share = 1000 * card.seconds / card.steps_done, (card.data_seconds or 0) / card.seconds
            print_row(recipe, str(scans), f"{step:.0f} ms", f"{share:.0%}", "15%", f"{memory:.2f} GB")
