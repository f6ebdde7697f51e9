"""Arrays of label values: validation, and where each label lies."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from palettelab.files import UserError

LARGEST_LABEL = 65_535
ROUNDING = 1e-2  # how far from a whole number a label may be stored
Box = tuple[slice, ...]


def as_labels(values: ArrayLike, name: str) -> np.ndarray:
    """The values in the smallest unsigned type, refused unless they are label numbers."""
    array = np.asarray(values)
    if array.dtype in (np.uint8, np.uint16):
        return array
    if array.dtype == bool:
        return array.view(np.uint8)
    low, high = array.min(), array.max()
    if not -0.5 < low <= high <= LARGEST_LABEL:
        raise UserError(f"{name}: labels must run from 0 to {LARGEST_LABEL}, not from {low:g} to {high:g}.")
    small = np.uint8 if high <= 255 else np.uint16
    labels = array.astype(small)
    if array.dtype.kind == "f" and not np.array_equal(labels, array):
        labels = np.rint(array).astype(small)
        if np.abs(labels - array).max() > ROUNDING:
            raise UserError(f"{name}: the values are not whole numbers, so this is not a label map.")
    return labels


def is_label(labels: np.ndarray, value: int | None) -> np.ndarray:
    """`labels == value`, which in NumPy 2.0 corrupts memory if the value is beyond the array's type."""
    if value is None or (labels.dtype.kind in "iu" and value > np.iinfo(labels.dtype).max):
        return np.zeros_like(labels, bool)
    return labels == int(value)


def bounding_box(array: np.ndarray) -> Box | None:
    """The slices around all non-zero values, or None if there are none."""
    box: list[slice] = []
    while array.ndim:
        used = np.flatnonzero(array.max(axis=tuple(range(1, array.ndim))))
        if not len(used):
            return None
        box.append(slice(used[0], used[-1] + 1))
        array = array[box[-1]].max(axis=0)
    return tuple(box)


def enclosing(boxes: Iterable[Box], margin: int = 0) -> Box:
    """The box around one or more boxes, grown by a margin."""
    return tuple(
        slice(max(min(side.start for side in sides) - margin, 0), max(side.stop for side in sides) + margin)
        for sides in zip(*boxes, strict=True)
    )


def label_values(labels: np.ndarray) -> list[int]:
    """The non-zero values present, in order."""
    flat = labels.ravel(order="K")
    starts = np.append(flat[:1], flat[1:][flat[1:] != flat[:-1]])  # of runs, which are few
    return np.flatnonzero(np.bincount(starts[starts != 0])).tolist()
