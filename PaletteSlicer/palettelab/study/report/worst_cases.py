"""Pictures of the scans on which a study's models did worst."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from palettelab.data.grids import labels_onto
from palettelab.data.volume import read_labels
from palettelab.files import UserError
from palettelab.files.tables import spelling
from palettelab.metrics.labelmaps import LARGEST_LABEL, is_label
from palettelab.report.figures import tile_sheet
from palettelab.report.page import Picture
from palettelab.report.slices import Plane, Tile
from palettelab.stats.scores import ENSEMBLE
from palettelab.study.manifest import Manifest, prediction_file
from palettelab.study.report.findings import Findings
from palettelab.study.report.sources import Source

MOST_ARMS = 3


def worst_cases(findings: Findings, sources: Sequence[Source]) -> Iterator[Picture | str]:
    """For each contrast, each arm's worst scans under every arm; or why they cannot be shown."""
    studies = [index for index, source in enumerate(sources) if source.manifest]
    stored = findings.scored[findings.scored["source"].isin(studies)]
    arms = list(stored["arm"].unique())
    arms.sort(
        key=lambda arm: (arm != findings.against, -np.nan_to_num(findings.mean(arm, findings.headline)))
    )
    if len(arms) > MOST_ARMS:
        yield f"Of {len(arms)} arms, the pictures show the reference and the best of the others."
    arms = [arm for arm in findings.arms if arm in arms[:MOST_ARMS]]
    for contrast in findings.contrasts:
        scores = first_seeds(stored, contrast, arms)
        if scores.empty:
            continue
        dice = scores.pivot_table("dice", "scan", "arm")
        shown = [arm for arm in arms if arm in dice]
        each = 2 if len(shown) <= 2 else 1
        names = dict.fromkeys(name for arm in shown for name in dice[arm].dropna().nsmallest(each).index)
        try:
            sheet = case_sheet(findings, scores, names, shown, sources)
        except UserError as error:
            yield f"No pictures for {contrast}. {error}"
            continue
        seeds = ", ".join(scores["seed"].unique())
        caption = f"{contrast}: each arm's worst scans (seed {seeds}), on the slice with most errors."
        yield Picture(caption, sheet)


def first_seeds(scores: pd.DataFrame, contrast: str, arms: Sequence[str]) -> pd.DataFrame:
    scores = scores[(scores["contrast"] == contrast) & scores["arm"].isin(arms)]
    return scores[scores["seed"] == scores.groupby("arm")["seed"].transform("first")]


def case_sheet(
    findings: Findings,
    scores: pd.DataFrame,
    scans: Iterable[str],
    arms: Sequence[str],
    sources: Sequence[Source],
) -> bytes:
    columns = [_tiles(findings, scores[scores["scan"] == name], arms, sources) for name in scans]
    return tile_sheet(list(zip(*columns, strict=True)))


def _tiles(
    findings: Findings, scores: pd.DataFrame, arms: Sequence[str], sources: Sequence[Source]
) -> list[Tile | None]:
    """One scan, then its segmentation by each arm."""
    name, first = scores["scan"].iloc[0], sources[scores["source"].iloc[0]]
    assert first.manifest
    if name not in first.manifest.scans:
        raise UserError("These scores are not all from the runs in this folder.")
    entry = first.manifest.scans[name]
    image, reference = (volume.in_ras() for volume in entry.locate(first.results).load())
    counted = ~is_label(reference.array, first.manifest.ignore)
    masks, errors = {}, np.zeros(counted.shape, bool)
    for arm, rows in scores.groupby("arm"):
        source = sources[rows["source"].iloc[0]]
        assert source.manifest
        path = source.results / _run_folder(source.manifest, rows.iloc[0]) / prediction_file(name)
        own = findings.scores.loc[findings.scores["arm"] == arm, "label"].unique()
        codes = _codes(source.manifest, own)
        masks[arm] = (
            codes[labels_onto(read_labels(path), image).array] * counted,
            codes[reference.array] * counted,
        )
        errors |= masks[arm][0] != masks[arm][1]
    # Only slices through the reference are candidates, so that the picture shows what was to be found.
    plane = Plane.through(errors, image.spacing)
    wanted = ((reference.array > 0) & counted).any(tuple({0, 1, 2} - {plane.axis}), keepdims=True)
    plane = Plane.through(errors & wanted if (errors & wanted).any() else reference.array, image.spacing)
    pixels, dice = plane.cut(image.array), 100 * scores.groupby("arm")["dice"].mean()
    tiles: list[Tile | None] = [Tile(f"Subject {entry.subject}", pixels, plane.aspect)]
    for arm in arms:
        if arm in masks:
            predicted, true = map(plane.cut, masks[arm])
            tiles.append(Tile(f"{arm}: Dice {dice[arm]:.1f}", pixels, plane.aspect, masks=(predicted, true)))
        else:
            tiles.append(None)
    return tiles


def _run_folder(manifest: Manifest, row: pd.Series) -> str:
    wanted = [spelling(row[column]) for column in ("train_contrast", "arm", "seed", "fold")]
    for run in manifest.runs:
        fold = ENSEMBLE if run.fold is None else run.fold
        if [spelling(str(part)) for part in (run.train_contrast, run.arm, run.seed, fold)] == wanted:
            return run.folder
    raise UserError("These scores are not all from the runs in this folder.")


def _codes(manifest: Manifest, scored: Sequence[str]) -> np.ndarray:
    """For each label value, a number that two values share if the same scored regions hold them; else 0."""
    regions = {spelling(name): members for name, members in manifest.regions.items()}
    holders: dict[int, tuple[str, ...]] = {}
    for label in scored:
        for value in regions.get(spelling(label), [int(label)] if label.isdecimal() else []):
            holders[value] = (*holders.get(value, ()), label)
    numbers = {group: number for number, group in enumerate(dict.fromkeys(holders.values()), 1)}
    codes = np.zeros(max([LARGEST_LABEL, *holders]) + 1, np.min_scalar_type(len(numbers)))
    codes[list(holders)] = [numbers[group] for group in holders.values()]
    return codes
