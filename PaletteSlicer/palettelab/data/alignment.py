"""Whether two scans that share a mask look registered, by their mutual information around it."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from palettelab.data.volume import Volume
from palettelab.metrics.labelmaps import bounding_box

POINTS, BINS = 12_000, 16
MARGIN_MM = 30.0
STEPS_MM = (16.0, 8.0, 4.0, 2.0)
# A warning needs a shift of this many millimetres and voxels, and that share more mutual information.
LEAST_MM, LEAST_VOXELS, LEAST_GAIN = 4.0, 1.5, 0.25
WEAK = 0.35  # nats: below this, as between PET and CT, a gain is as often chance
_AXES = ("left and right", "front and back", "top and bottom")


@dataclass(frozen=True)
class _Binned:
    """A scan's intensities at points in the world, as bins of about equal shares. Outside it is -1."""

    volume: Volume
    edges: np.ndarray

    @classmethod
    def of(cls, volume: Volume, points: np.ndarray) -> "_Binned":
        values = _at(volume, points)
        values = values[np.isfinite(values)]
        return cls(
            volume, np.unique(np.quantile(values, np.arange(1, BINS) / BINS)) if len(values) else values
        )

    def at(self, points: np.ndarray) -> np.ndarray:
        values = _at(self.volume, points)
        bins = (values > self.edges[:, None]).view(np.int8).sum(0, np.int8)  # far quicker than a search
        return np.where(np.isfinite(values), bins, np.int16(-1))


def misregistration(image: Volume, other: Volume, labels: Volume) -> str | None:
    """A warning if `other` fits `image` clearly better once it is shifted or mirrored."""
    image, other, labels = image.in_ras(), other.in_ras(), labels.in_ras()
    if (box := bounding_box(labels.array)) is None:
        return None
    grow = MARGIN_MM / np.array(labels.spacing)
    low = np.maximum([side.start for side in box] - grow, 0)
    high = np.minimum([side.stop for side in box] + grow, labels.array.shape)
    points = _moved(labels.affine, np.random.default_rng(0).uniform(low, high, (POINTS, 3)).T - 0.5)
    fixed, moving = _Binned.of(image, points).at(points), _Binned.of(other, points)
    unmoved = moving.at(points)

    def gain(places: np.ndarray) -> float:
        """On the points that both placements have, so that neither wins by leaving some out."""
        moved = moving.at(places)
        both = (fixed >= 0) & (unmoved >= 0) & (moved >= 0)
        if np.count_nonzero(both) < POINTS / 5:
            return 0.0
        before, after = (_information((fixed * BINS + bins)[both]) for bins in (unmoved, moved))
        return (after - before) / max(before, WEAK)

    shift, best = np.zeros((3, 1)), 0.0
    for step in STEPS_MM:
        for _ in range(2):
            trials = [shift + sign * step * axis[:, None] for axis, sign in product(np.eye(3), (1, -1))]
            gains = [gain(points + trial) for trial in trials]
            if max(gains) <= best:
                break
            shift, best = trials[int(np.argmax(gains))], max(gains)
    least = np.maximum(LEAST_MM, LEAST_VOXELS * np.maximum(image.spacing, other.spacing))
    shifted = best if (np.abs(shift[:, 0]) >= least).any() else 0.0
    findings = {f"moved by about {np.linalg.norm(shift):.0f} mm": shifted}
    for axis, sides in enumerate(_AXES):
        mirror = np.eye(4)
        mirror[axis, [axis, 3]] = -1, other.array.shape[axis] - 1
        places = _moved(other.affine @ mirror @ np.linalg.inv(other.affine), points)
        findings[f"with its {sides} swapped"] = gain(places)
    how = max(findings, key=findings.__getitem__)
    if findings[how] < LEAST_GAIN:
        return None
    return (
        f"{labels.name}: is shared by scans that look misregistered: {other.name} fits {image.name} better "
        f"{how}. Register them, or give each its own labels."
    )


def _moved(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.einsum("ij,jn->in", affine[:3, :3], points) + affine[:3, 3:]


def _at(volume: Volume, points: np.ndarray) -> np.ndarray:
    """The nearest voxels, and NaN outside."""
    indices = np.rint(_moved(np.linalg.inv(volume.affine), points)).astype(np.int64)
    inside = (indices.view(np.uint64) < np.array(volume.array.shape, np.uint64)[:, None]).all(axis=0)
    return np.where(inside, volume.array[tuple(indices * inside)], np.nan)


def _information(pairs: np.ndarray) -> float:
    joint = np.bincount(pairs, minlength=BINS**2).reshape(BINS, BINS) / len(pairs)
    apart, seen = np.outer(joint.sum(axis=1), joint.sum(axis=0)), joint > 0
    return float((joint[seen] * np.log(joint[seen] / apart[seen])).sum())
