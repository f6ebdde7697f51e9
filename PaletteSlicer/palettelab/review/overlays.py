"""What is drawn over a scan, and where to look. The arrays are on one grid, in any axis order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from palettelab.metrics.labelmaps import LARGEST_LABEL, bounding_box, is_label, label_values

Colour = tuple[int, int, int]
AGREED, MISSED, EXTRA = 1, 2, 3
# Okabe and Ito's colours, as in the reports. The first three differ in lightness as well as in hue.
COLOURS: tuple[Colour, ...] = (
    (86, 180, 233),
    (240, 228, 66),
    (213, 94, 0),
    (0, 158, 115),
    (204, 121, 167),
    (0, 114, 178),
    (230, 159, 0),
)
OUTCOMES = {AGREED: "agreed", MISSED: "missed", EXTRA: "extra or wrong label"}
MOST_LESIONS = 100


@dataclass(frozen=True)
class Overlay:
    """`codes` counts from 1 along `legend`, which has each code's name and colour."""

    codes: np.ndarray
    legend: Sequence[tuple[str, Colour]]


def label_name(value: int, names: Mapping[int, str]) -> str:
    return names.get(value) or f"label {value}"


def label_colour(value: int) -> Colour:
    """The outcomes' colours come last, so that a label is seldom taken for one."""
    return COLOURS[(value - 1 + len(OUTCOMES)) % len(COLOURS)]


def mapped(labels: np.ndarray, mapping: Sequence[tuple[int, int]]) -> np.ndarray:
    """Values that a mapping lacks become 0."""
    if not mapping:
        return labels
    table = np.zeros(LARGEST_LABEL + 1, np.min_scalar_type(max(new for _, new in mapping)))
    table[[old for old, _ in mapping]] = [new for _, new in mapping]
    if labels.dtype == table.dtype == np.uint8 and labels.flags.c_contiguous:  # several times as fast
        return np.frombuffer(bytearray(labels.data).translate(table[:256].data), np.uint8).reshape(
            labels.shape
        )
    return table[labels]


def by_label(masks: Sequence[np.ndarray], names: Mapping[int, str]) -> list[Overlay]:
    """The masks share one legend, so a label looks the same in each."""
    values = sorted({value for mask in masks for value in label_values(mask)})
    legend = [(label_name(value, names), label_colour(value)) for value in values]
    numbers = [(0, 0), *((value, code) for code, value in enumerate(values, 1))]
    return [Overlay(mapped(mask, numbers), legend) for mask in masks]


def comparable(labels: np.ndarray, scored: Sequence[Sequence[int]]) -> np.ndarray:
    """One number for all values that the same scored regions hold, and 0 for those that none does."""
    holders: dict[int, tuple[int, ...]] = {}
    for region, values in enumerate(scored):
        for value in values:
            holders[value] = (*holders.get(value, ()), region)
    numbers = {group: number for number, group in enumerate(dict.fromkeys(holders.values()), 1)}
    return mapped(labels, [(value, numbers[group]) for value, group in holders.items()])


def by_outcome(
    mask: np.ndarray, reference: np.ndarray, scored: Sequence[Sequence[int]] = (), ignore: int | None = None
) -> Overlay:
    ours, theirs = comparable(mask, scored), comparable(reference, scored)
    codes = np.zeros(mask.shape, np.uint8)
    codes[theirs != 0] = MISSED
    found = ours != 0
    codes[found] = np.where(ours[found] == theirs[found], AGREED, EXTRA)
    if ignore is not None:
        codes[is_label(reference, ignore)] = 0
    return Overlay(codes, [(name, COLOURS[code - 1]) for code, name in OUTCOMES.items()])


def mean_dice(mask: np.ndarray, reference: np.ndarray) -> float:
    """Over the reference's labels. Where it has none, 1 for an empty mask and 0 for any other."""
    size = int(max(mask.max(), reference.max())) + 1
    ours, theirs, both = (
        np.bincount(values[values != 0], minlength=size)
        for values in (mask, reference, reference[mask == reference])
    )
    present = theirs > 0
    return float(np.mean(2 * both[present] / (ours + theirs)[present]) if present.any() else not ours.any())


def slice_axis(shape: Sequence[int], affine: np.ndarray) -> int:
    """The axis across the plane in which thick slices were acquired, or else across the axial plane."""
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    thickness = np.where(np.equal(shape, 1), np.inf, spacing)
    is_thick = thickness.max() > 1.5 * thickness.min()
    return int(thickness.argmax() if is_thick else np.abs(affine[2, :3] / spacing).argmax())


def lesion_centres(masks: Sequence[np.ndarray], reference: np.ndarray | None, axis: int) -> list[np.ndarray]:
    """A voxel in each lesion, on its widest slice across `axis`. The order of the masks does not matter.

    The reference's lesions come first and then those that only a mask has, each from the largest down.
    """
    found = np.logical_or.reduce([mask != 0 for mask in masks])
    if reference is None:
        return _centres(found, None, axis)
    return _centres(reference != 0, None, axis) + _centres(found, reference != 0, axis)


def _centres(mask: np.ndarray, known: np.ndarray | None, axis: int) -> list[np.ndarray]:
    from scipy import ndimage

    if (box := bounding_box(mask)) is None:
        return []
    parts, count = ndimage.label(mask[box], np.ones((3, 3, 3), bool))
    sizes = np.bincount(parts[parts != 0], minlength=count + 1)
    if known is not None:
        sizes[parts[known[box]]] = 0
    boxes, centres = ndimage.find_objects(parts), []
    for part in np.argsort(-sizes, kind="stable")[: min(MOST_LESIONS, np.count_nonzero(sizes))]:
        voxels = np.argwhere(parts[boxes[part - 1]] == part)
        voxels = voxels[voxels[:, axis] == np.bincount(voxels[:, axis]).argmax()]
        middle = voxels[np.square(voxels - voxels.mean(axis=0)).sum(axis=1).argmin()]
        centres.append(middle + [a.start + b.start for a, b in zip(box, boxes[part - 1], strict=True)])
    return centres


def window(image: np.ndarray) -> tuple[float, float]:
    """From black to white: nearly all of the values, the background's aside."""
    sample = image.reshape(-1)[:: image.size // 200_000 * 2 + 1]
    sample = sample[np.isfinite(sample)]
    if not sample.size or sample.min() == sample.max():
        return 0.0, 1.0
    low, high = np.percentile(sample[sample > sample.min()], [0.5, 99.7])
    low = min(low, max(float(sample.min()), 0.0))
    return float(low), float(high if high > low else low + 1)
