"""Pictures of the scans on which a study's models did worst."""

from pathlib import Path

import numpy as np
import pandas as pd

from palettelab.data.grids import labels_onto
from palettelab.data.volume import read_labels
from palettelab.files import UserError
from palettelab.report.figures import tile_sheet
from palettelab.report.page import Picture
from palettelab.report.slices import Plane, Tile
from palettelab.study.manifest import Manifest, prediction_file
from palettelab.study.report.findings import Findings


def worst_cases(findings: Findings, contrast: str, manifest: Manifest, results: Path) -> Picture | str:
    """Each arm's worst scans of one contrast, under every arm; or why they cannot be shown."""
    scores = findings.scores[findings.scores["contrast"] == contrast].dropna(subset="dice")
    seed = scores["seed"].iloc[0]
    dice = scores[scores["seed"] == seed].pivot_table("dice", "scan", "arm")
    arms = [arm for arm in findings.arms if arm in dice]
    each = 2 if len(arms) <= 2 else 1
    names = dict.fromkeys(name for arm in arms for name in dice[arm].nsmallest(each).index)
    try:
        columns = [_tiles(name, dice.loc[name, arms], seed, manifest, results) for name in names]
    except UserError as error:
        return f"No pictures for {contrast}. {error}"
    caption = f"{contrast}: each arm's worst scans (seed {seed}), on the slice with most errors."
    return Picture(caption, tile_sheet(list(zip(*columns, strict=True))))


def _tiles(name: str, dice: pd.Series, seed: str, manifest: Manifest, results: Path) -> list[Tile]:
    entry = manifest.scans.get(name)
    folders = {
        run.arm: run.folder
        for run in manifest.runs
        if str(run.seed) == seed and (results / run.folder / prediction_file(name)).is_file()
    }
    if entry is None or not set(dice.index) <= set(folders):
        raise UserError("These scores are not all from the runs in this folder.")
    image, reference = (volume.in_ras() for volume in entry.locate(results).load())
    predictions = {
        arm: labels_onto(read_labels(results / folders[arm] / prediction_file(name)), image).array
        for arm in dice.index
    }
    errors = np.any([predicted != reference.array for predicted in predictions.values()], axis=0)
    # Only slices through the reference are candidates, so that the picture shows what was to be found.
    plane = Plane.through(errors, image.spacing)
    plane = Plane.through(
        errors & reference.array.any(tuple({0, 1, 2} - {plane.axis}), keepdims=True), image.spacing
    )
    pixels, true = plane.cut(image.array), plane.cut(reference.array)
    return [
        Tile(f"Subject {entry.subject}", pixels, plane.aspect),
        *(
            Tile(
                f"{arm}: Dice {100 * dice[arm]:.1f}", pixels, plane.aspect, masks=(plane.cut(predicted), true)
            )
            for arm, predicted in predictions.items()
        ),
    ]
