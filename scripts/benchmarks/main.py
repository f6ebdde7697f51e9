"""Times palettelab beside its peers, turn and turn about in one process. Run it with `scripts/benchmark`."""

import argparse
import platform
import warnings
from pathlib import Path

import numpy as np
import torch
from inputs import batches, simulated_head
from many_labels import race_label_counts
from measures import race_measures
from methods import race_methods
from prediction import measure_large_ct, race_prediction
from public_scans import race_public_scans
from single_steps import race_steps
from training import measure_accuracy, measure_training

import palettelab as pl
from palettelab.augment.transforms import TRANSFORMS
from palettelab.tensors.device import choose_device, describe_device

PARTS = ("methods", "steps", "labels", "scans", "measures", "training", "prediction", "large-ct")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scan", nargs=2, metavar=("IMAGE", "LABELS"), help="instead of the simulated head")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--draws", type=int, default=40, help="for a method; a single step gets a quarter")
    parser.add_argument("--patience", type=float, default=60, help="seconds after which a method's draws end")
    parser.add_argument("--steps", nargs="+", choices=TRANSFORMS, default=list(TRANSFORMS), metavar="STEP")
    parser.add_argument("--device", default="cpu", help="for the methods and the labels")
    parser.add_argument("--budget", default="quick", help="of the model that segments the large CT")
    parser.add_argument(
        "--accuracy", nargs=3, metavar=("COHORT", "RECIPE", "MINUTES"), help="instead of all that"
    )
    options = parser.parse_args()
    if options.accuracy:
        cohort, recipe, minutes = options.accuracy
        return measure_accuracy(Path(cohort), recipe, float(minutes))
    warnings.simplefilter("ignore")
    device = choose_device(options.device)
    if options.scan:
        scan, mask = map(pl.read, options.scan)
        image, labels = np.array(scan.array, np.float32, order="C"), np.array(mask.array, np.int16, order="C")
    else:
        image, labels = simulated_head()
    print(f"{platform.machine()}, {describe_device(device)}, torch {torch.__version__}, shape {image.shape}")

    raw, classes = (torch.from_numpy(array).to(device) for array in (image, labels))
    normalised = pl.normalise(raw)
    if "methods" in options.only:
        race_methods(batches(raw, classes), batches(normalised, classes), options.draws, options.patience)
    if "steps" in options.only:
        race_steps(options.steps, batches(normalised.cpu(), classes.cpu()), max(1, options.draws // 4))
    if "labels" in options.only:
        race_label_counts(normalised, options.draws // 2 + 1)
    if "scans" in options.only:
        race_public_scans(options.draws)
    if "measures" in options.only:
        race_measures(image, labels, scan.spacing if options.scan else (1.0, 1.0, 1.0))
    if "training" in options.only:
        measure_training(image, labels)
    if "prediction" in options.only:
        race_prediction(image, labels)
    if "large-ct" in options.only:
        measure_large_ct(options.budget)


if __name__ == "__main__":
    main()
