"""Lesion-wise scores, after BraTS 2023."""

from dataclasses import dataclass

import numpy as np

from palettelab.files import UserError
from palettelab.metrics.labelmaps import enclosing
from palettelab.metrics.surfaces import Ruler


@dataclass(frozen=True)
class Lesions:
    """What counts as a lesion. The defaults are BraTS 2023's for glioma.

    Reference components that touch after `dilation` voxel steps are one lesion, and a lesion counts only if
    it is larger than `smallest_ml`.
    """

    dilation: int = 3
    smallest_ml: float = 0.05

    def __post_init__(self) -> None:
        if not isinstance(self.dilation, int | np.integer) or self.dilation < 0:
            raise UserError(f"The lesion dilation must be 0 or more whole voxels, not {self.dilation}.")
        if not 0 <= self.smallest_ml < np.inf:
            raise UserError(f"The smallest lesion must be 0 mL or more, not {self.smallest_ml}.")


def lesion_scores(
    ours: np.ndarray,
    theirs: np.ndarray,
    ignored: np.ndarray | None,
    lesions: Lesions,
    ruler: Ruler,
    voxel_ml: float,
) -> tuple[float, float, float] | tuple[None, None, None]:
    """Lesion-wise Dice, HD95 and detection F1; None if no reference lesion is large enough to count."""
    from scipy import ndimage

    grown = theirs
    if lesions.dilation:
        step = ndimage.generate_binary_structure(theirs.ndim, 2)
        grown = ndimage.binary_dilation(theirs, step, iterations=lesions.dilation)
    touching = np.ones((3,) * theirs.ndim, bool)
    zones, (components, count) = ndimage.label(grown, touching)[0], ndimage.label(ours, touching)
    component_boxes = ndimage.find_objects(components)

    false = set(range(1, count + 1))
    missed, dices, distances = 0, [], []
    for zone, box in enumerate(ndimage.find_objects(zones), 1):
        within = zones[box] == zone
        matched = np.unique(components[box][within & ours[box]]).tolist()
        false.difference_update(matched)
        size = int(np.count_nonzero(within & theirs[box]))
        if size * voxel_ml <= lesions.smallest_ml * (1 + 1e-6):
            continue
        if not matched:
            missed += 1
            continue
        box = enclosing([box, *(component_boxes[index - 1] for index in matched)], margin=1)
        predicted, lesion = np.isin(components[box], matched), (zones[box] == zone) & theirs[box]
        dices.append(2 * int(np.count_nonzero(predicted & lesion)) / (int(predicted.sum()) + size))
        distances.append(ruler.measure(predicted, lesion, None if ignored is None else ignored[box])[0])

    found, wrong = len(dices), missed + len(false)
    if not found + missed:
        return None, None, None
    return (
        sum(dices) / (found + wrong),
        (sum(distances) + wrong * ruler.diagonal) / (found + wrong),
        2 * found / (2 * found + wrong),
    )
