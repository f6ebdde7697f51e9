"""Compares arms per contrast and label. Everything is averaged within a subject first."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from palettelab.stats.cube import Cube
from palettelab.stats.paired import holm, macro_effects, paired_effects
from palettelab.stats.scores import ALL_LABELS, MACRO, POOLED, SETTING

_FIGURES = ("n", "delta", "ci_low", "ci_high", "p", "p_holm")
COLUMNS = ("arm", "against", "train_contrast", "contrast", "label", "metric", *_FIGURES, "dataset")
FLIPS_PER_LABEL = 9_999
Pair = tuple[str, str]  # an arm, and the arm that is subtracted from it


def compare_arms(
    scores: pd.DataFrame, against: str, pairs: Iterable[Pair] = (), metrics: Sequence[str] = ()
) -> pd.DataFrame:
    """Every other arm minus `against`, then the further pairs, in each dataset and training contrast."""
    pairs, frames = list(pairs), []
    for (dataset, train_contrast), rows in scores.groupby(SETTING, sort=False):
        cube = Cube(rows, metrics)
        further = [pair for pair in pairs if set(pair) <= set(cube.cases)]
        for arm, other in dict.fromkeys([*((arm, against) for arm in cube.cases), *further]):
            if arm != other and cube.metrics:
                names = {"arm": arm, "against": other, "train_contrast": train_contrast, "dataset": dataset}
                frames.append(_compare(cube, cube.differences(arm, other)).assign(**names))
    return pd.concat(frames or [pd.DataFrame()], ignore_index=True).reindex(columns=list(COLUMNS))


def _compare(cube: Cube, differences: np.ndarray) -> pd.DataFrame:
    """Holm's family is the unseen contrasts. Each of the other rows is a test of its own."""
    subjects, contrasts, labels, metrics = differences.shape
    paired = paired_effects(differences.reshape(subjects, -1)).reshape(5, contrasts, -1)
    unseen = np.flatnonzero(cube.unseen)
    columns = differences[:, unseen].reshape(subjects, len(unseen), labels * metrics)
    macro = [macro_effects(columns[..., :-metrics], FLIPS_PER_LABEL), macro_effects(columns[..., -metrics:])]
    effects = np.concatenate([paired, np.hstack(macro)[:, None]], axis=1)
    adjusted = effects[-1].copy()
    adjusted[unseen] = holm(adjusted[unseen])
    figures = np.vstack([effects, adjusted[None]]).reshape(6, contrasts + 1, labels, metrics).T

    kept = figures[..., 0] > 0
    kept[..., -2:] = kept.any(-1, keepdims=True)
    kept[:, -1, -2:] = True
    if cube.labels == [ALL_LABELS]:
        kept[:, 0] = False
    metric, label, contrast = np.nonzero(kept)
    frame = pd.DataFrame(figures[kept], columns=list(_FIGURES)).astype({"n": int})
    return frame.assign(
        metric=np.array(cube.metrics, object)[metric],
        label=np.array(cube.label_axis, object)[label],
        contrast=np.array([*cube.contrasts, POOLED, MACRO], object)[contrast],
    )
