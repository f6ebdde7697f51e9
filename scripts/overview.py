"""Draws the README's picture, on the demo's simulated cohort.

Run it after `palettelab demo`: `python scripts/overview.py demo-output`. It trains one model into that
folder, for longer than the demo does, and without the last subject, whose other scans it then segments.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch

import palettelab as pl
from palettelab.data.cohort import Scan
from palettelab.data.layouts import read_cohort
from palettelab.demo.simulate import LABEL_NAMES
from palettelab.report.figures import SKY, VERMILION, YELLOW, new_figure
from palettelab.report.slices import Plane

PICTURE = Path(__file__).parents[1] / "Resources/Screenshots/overview.png"
SEEN, STEPS = "FLAIR", 2500
COLOURS = dict(zip(LABEL_NAMES, (SKY, YELLOW, VERMILION), strict=True))
# In inches: the picture, a large tile, and the tiles' lower edge.
WIDTH, HEIGHT, ACROSS, UP, FOOT = 17.3, 4.4, 2.2, 2.7, 0.9


def segment(training: list[Scan], tests: list[Scan], folder: Path) -> dict[Scan, Path]:
    folder.mkdir(exist_ok=True)
    cohort, model = folder / "cohort.csv", folder / "model"
    rows = "".join(f"{scan.subject},{scan.contrast},{scan.image},{scan.labels}\n" for scan in training)
    cohort.write_text(f"subject,contrast,image,labels\n{rows}", encoding="utf-8")
    _run("train", cohort, "--recipe", "palette", "--budget", "brief", "--steps", STEPS, "-o", model)
    _run("predict", model, *(scan.image for scan in tests), "-o", folder)
    return {scan: folder / scan.image.name.replace(".nii", "_pred.nii") for scan in tests}


def draw(figure: Figure, source: Scan, variants: list[Path], predictions: dict[Scan, Path]) -> None:
    image, labels = (volume.in_ras().array for volume in source.load())
    plane = _plane(labels)
    _heading(figure, 0.3, 1, "1. Label", f"one contrast: {SEEN}")
    _tile(figure, plane, 0.3, image, labels)
    _heading(figure, 3.2, 1, "2. Train", "on synthetic ones")
    for number, variant in enumerate(variants):
        row, column = divmod(number, 2)
        made = pl.read(variant).in_ras().array
        _tile(figure, plane, 3.2 + column * ACROSS / 2, made, lift=row * UP / 2, size=0.5)

    _heading(figure, 6.1, 5, "3. Segment", "a new subject, in contrasts that the model never saw")
    for number, (test, prediction) in enumerate(predictions.items()):
        image, labels = (volume.in_ras().array for volume in test.load())
        plane, predicted, left = _plane(labels), pl.read(prediction).in_ras(), 6.1 + 2 * number * ACROSS
        dice = 100 * np.mean([row["dice"] for row in pl.score(predicted.array, labels, predicted.spacing)])
        _tile(figure, plane, left, image, caption=test.contrast)
        _tile(figure, plane, left + ACROSS, image, predicted.array, caption=f"Dice {dice:.0f}")
    _tile(figure, plane, left + 2 * ACROSS, image, labels, caption="the truth")

    for left in (2.8, 5.8):
        _text(figure, left, FOOT + UP / 2, "→", fontsize=26, va="center")
    keys = [Patch(color=COLOURS[label], label=name) for label, name in LABEL_NAMES.items()]
    figure.legend(handles=keys, loc="lower left", ncols=3, frameon=False, labelcolor="white", fontsize=16)
    note = f"Simulated brains, and a small model after {STEPS:,} steps"
    _text(figure, WIDTH - 0.2, 0.2, note, fontsize=16, ha="right", color="silver")


def _run(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "palettelab", *map(str, arguments)], check=True)


def _plane(labels: np.ndarray) -> Plane:
    """The axial slice with most lesion, of those with a good part of the ventricles."""
    ventricles = (labels == 2).sum((0, 1))
    return Plane.through((labels == 3) & (ventricles > ventricles.max() / 2), (1, 1, 1))


def _text(figure: Figure, x: float, y: float, text: str, **style: Any) -> None:
    figure.text(x / WIDTH, y / HEIGHT, text, **{"ha": "center", "color": "white", **style})


def _heading(figure: Figure, left: float, tiles: int, title: str, subtitle: str) -> None:
    centre = left + tiles * ACROSS / 2
    _text(figure, centre, HEIGHT - 0.36, title, fontsize=18, weight="bold")
    _text(figure, centre, HEIGHT - 0.68, subtitle, fontsize=16, color="silver")


def _tile(
    figure: Figure,
    plane: Plane,
    left: float,
    image: np.ndarray,
    labels: np.ndarray | None = None,
    *,
    lift: float = 0,
    size: float = 1,
    caption: str = "",
) -> None:
    axes = figure.add_axes((left / WIDTH, (FOOT + lift) / HEIGHT, size * ACROSS / WIDTH, size * UP / HEIGHT))
    pixels = plane.cut(image).astype(float)
    low, high = np.percentile(pixels, [0.5, 99.5])
    axes.imshow(np.where(pixels == 0, low, pixels), "gray", vmin=low, vmax=high, interpolation="hanning")
    if labels is not None:
        tints = np.array([(0, 0, 0, 0), *(to_rgba(colour, 0.6) for colour in COLOURS.values())])
        axes.imshow(tints[plane.cut(labels)], interpolation="nearest")
    axes.set_axis_off()
    _text(figure, left + ACROSS / 2, FOOT - 0.25, caption, fontsize=17)


def main(demo: Path) -> None:
    scans = read_cohort(demo / "simulated-cohort").scans
    held_out = max(scan.subject for scan in scans)
    tests = [scan for scan in scans if scan.contrast != SEEN and scan.subject == held_out]
    training = [scan for scan in scans if scan.contrast == SEEN and scan.subject != held_out]
    predictions = segment(training, tests, demo / "overview")
    variants = sorted((demo / "variants").glob("*.nii.gz"))[:4]  # the demo makes them of the first subject
    with new_figure(WIDTH, HEIGHT, layout="none") as figure:
        draw(figure, training[0], variants, predictions)
        figure.savefig(PICTURE, facecolor="black", metadata={"Software": None})


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
