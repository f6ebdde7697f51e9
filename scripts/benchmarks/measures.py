"""NGF, the scores and the command's start, beside SciPy and MONAI."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
from timing import Work, print_race_header, race

import palettelab as pl
from palettelab.ngf.measure import Texture

sys.path.insert(0, str(Path(__file__).parents[2] / "Testing"))
from references import monai_scores, plain_ngf


def ngf_sides(image: np.ndarray, variant: np.ndarray) -> tuple[Work, Work]:
    return lambda _: Texture(image).compare(variant), lambda _: plain_ngf(image, variant)


def race_measures(image: np.ndarray, labels: np.ndarray, spacing: tuple[float, ...]) -> None:
    print_race_header()
    whole = [torch.from_numpy(array)[None, None] for array in (image, labels)]
    variant = pl.recipe("palette")(whole[0], whole[1], seed=0)[0][0, 0].numpy()
    textures = ngf_sides(image, variant)
    race("NGF map and mean (SciPy)", *textures, 10, 15, whole[0])

    # A prediction whose errors are a shift of a voxel or two, and a stray island.
    prediction, present = np.roll(labels, (2, -1, 1), (0, 1, 2)), np.unique(labels)[1:].tolist()
    prediction[tuple(slice(length // 4, length // 4 + 4) for length in labels.shape)] = present[-1]
    scorers = (
        lambda _: pl.score(prediction, labels, spacing),
        lambda _: monai_scores(prediction, labels, spacing, present),
    )
    race(f"Dice, HD95 and ASSD of {len(present)} labels (MONAI)", *scorers, 3, 5, whole[0])

    ours, (mean, _) = textures[0](0), textures[1](0)
    exact = plain_ngf(image.astype(float), variant.astype(float))[1]
    print(f"\nNGF differs by {abs(ours.mean - mean):.1e} in the mean", end="")
    print(
        f", and from the map in double precision by at most {np.abs(np.asarray(ours.map) - exact).max():.1e}."
    )
    values = [[row["dice"], row["hd95"], row["assd"]] for row in scorers[0](0)]
    print(f"Scores differ from MONAI's by at most {np.abs(values - scorers[1](0)).max():.1e}.")
    starts = []
    for _ in range(10):
        start = time.perf_counter()
        subprocess.run(
            [Path(sys.executable).with_name("palettelab"), "--help"], check=True, capture_output=True
        )
        starts.append(time.perf_counter() - start)
    print(f"`palettelab --help` takes {np.median(starts):.2f} s (target 0.3 s).")
