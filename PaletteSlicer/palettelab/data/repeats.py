"""Finds one scan under two subjects, though it was saved with other axes, another data type or scale."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import permutations, product

import numpy as np

POINTS_PER_AXIS = 16
FEWEST_LEVELS = 32  # with fewer, unlike images could agree but for rounding
_CANDIDATE, _BLOCK = 0.99, 512


@dataclass(frozen=True)
class Sketch:
    """Standardised values on a grid that flipping maps onto itself. `step` bounds their rounding.

    Where the grid shows too little, `exact` is a digest of all values instead.
    """

    shape: tuple[int, ...]
    values: np.ndarray
    step: float
    exact: str = ""

    @classmethod
    def of(cls, array: np.ndarray) -> "Sketch":
        """The array is in RAS order."""
        values = np.nan_to_num(array[np.ix_(*map(_points, array.shape))].astype(float), posinf=0, neginf=0)
        if len(levels := np.unique(values)) < FEWEST_LEVELS:
            digest = sha256(np.ascontiguousarray(array.T, np.float32).data).hexdigest()
            return cls(array.shape, np.zeros(0), 0, digest)
        order, scale = np.argsort(array.shape, kind="stable"), values.std()
        standard = ((values - values.mean()) / scale).astype(np.float32).transpose(order)
        return cls(tuple(sorted(array.shape)), standard, float(np.diff(levels).min() / scale))


def _points(length: int) -> np.ndarray:
    half = ((np.arange(POINTS_PER_AXIS // 2) + 0.5) * length / POINTS_PER_AXIS).astype(int)
    return np.union1d(half, length - 1 - half)


def same_scans(sketches: Sequence[Sketch | None]) -> set[tuple[int, int]]:
    """The places, earlier and later, of each two that differ by no more than rounding."""
    groups: dict[object, dict[int, Sketch]] = defaultdict(dict)
    for place, sketch in enumerate(sketches):
        if sketch:
            groups[sketch.shape, sketch.exact][place] = sketch
    pairs = set()
    for group in (group for group in groups.values() if len(group) > 1):
        places, alike = list(group), list(group.values())
        found = ((0, at) for at in range(1, len(alike))) if alike[0].exact else _matches(alike)
        pairs |= {(places[first], places[second]) for first, second in found}
    return pairs


def _matches(sketches: Sequence[Sketch]) -> Iterator[tuple[int, int]]:
    shape, stack = sketches[0].shape, np.stack([sketch.values for sketch in sketches])
    rows = stack.reshape(len(stack), -1)
    orders = [order for order in permutations(range(3)) if tuple(shape[axis] for axis in order) == shape]
    for order, ways in product(orders, product((1, -1), repeat=3)):
        turned = stack.transpose(0, *(axis + 1 for axis in order))[:, :: ways[0], :: ways[1], :: ways[2]]
        turned = turned.reshape(rows.shape)
        for start in range(0, len(rows), _BLOCK):
            correlations = rows[start : start + _BLOCK] @ turned[start:].T / rows.shape[1]
            for first, second in np.argwhere(np.triu(correlations > _CANDIDATE, 1)) + start:
                rounding = sketches[first].step + sketches[second].step + 1e-4
                if np.abs(rows[first] - turned[second]).max() <= rounding:
                    yield first, second
