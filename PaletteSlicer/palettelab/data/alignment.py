"""Whether two scans that share a mask look registered, by their mutual information around it."""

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


class _Binned:
    """A scan's intensities as bins of about equal shares at some points in the world. Outside it is BINS."""

    def __init__(self, volume: Volume, points: np.ndarray) -> None:
        self.from_world = np.linalg.inv(volume.affine)
        self.places = _moved(self.from_world, points)
        self._shape, self._voxels = volume.array.shape, volume.array.ravel("F")
        values, known = self._nearest(self.places)
        shares = np.arange(1, BINS) / BINS
        self._edges = np.unique(np.quantile(values[known].astype(float), shares) if known.any() else [])

    def at(self, places: np.ndarray) -> np.ndarray:
        """The places are in the scan's voxels."""
        values, known = self._nearest(places)
        # Comparing with every edge is far quicker than a search.
        bins = (values.astype(float) > self._edges[:, None]).view(np.uint8).sum(0, np.uint8)
        return np.maximum(bins, ~known * np.uint8(BINS))

    def _nearest(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The voxels' values, and which of them are inside the scan and numbers."""
        i, j, k = indices = np.rint(places).astype(np.int64)
        inside = (indices.view(np.uint64) < np.array(self._shape, np.uint64)[:, None]).all(axis=0)
        values = self._voxels.take(i + self._shape[0] * (j + self._shape[1] * k), mode="clip")
        return values, inside & np.isfinite(values)


def misregistration(image: Volume, other: Volume, labels: Volume) -> str | None:
    """A warning if `other` fits `image` clearly better once it is shifted or mirrored."""
    labels = labels.in_ras()
    if (box := bounding_box(labels.array)) is None:
        return None
    grow = MARGIN_MM / np.array(labels.spacing)
    low = np.maximum([side.start for side in box] - grow, 0)
    high = np.minimum([side.stop for side in box] + grow, labels.array.shape)
    points = _moved(labels.affine, np.random.default_rng(0).uniform(low, high, (POINTS, 3)).T - 0.5)
    fixed, moving = _Binned(image, points), _Binned(other, points)
    sides = BINS + 1
    unmoved = (fixed.at(fixed.places).astype(int) * sides + moving.at(moving.places)) * sides

    def gain(places: np.ndarray) -> float:
        """On the points that both placements have, so that neither wins by leaving some out."""
        counts = np.bincount(unmoved + moving.at(places), minlength=sides**3)
        counts = counts.reshape(sides, sides, sides)[:BINS, :BINS, :BINS]
        if counts.sum() < POINTS / 5:
            return 0.0
        before, after = _information(counts.sum(2)), _information(counts.sum(1))
        return (after - before) / max(before, WEAK)

    shift, best = np.zeros((3, 1)), 0.0
    for step in STEPS_MM:
        for _ in range(2):
            trials = [shift + sign * step * axis[:, None] for axis, sign in product(np.eye(3), (1, -1))]
            gains = [gain(moving.places + moving.from_world[:3, :3] @ trial) for trial in trials]
            if max(gains) <= best:
                break
            shift, best = trials[int(np.argmax(gains))], max(gains)
    image, other = image.in_ras(), other.in_ras()
    least = np.maximum(LEAST_MM, LEAST_VOXELS * np.maximum(image.spacing, other.spacing))
    shifted = best if (np.abs(shift[:, 0]) >= least).any() else 0.0
    findings = {f"moved by about {np.linalg.norm(shift):.0f} mm": shifted}
    for axis, ends in enumerate(_AXES):
        mirror = np.eye(4)
        mirror[axis, [axis, 3]] = -1, other.array.shape[axis] - 1
        places = _moved(moving.from_world @ other.affine @ mirror @ np.linalg.inv(other.affine), points)
        findings[f"with its {ends} swapped"] = gain(places)
    how = max(findings, key=findings.__getitem__)
    if findings[how] < LEAST_GAIN:
        return None
    return (
        f"{labels.name}: is shared by scans that look misregistered: {other.name} fits {image.name} better "
        f"{how}. Register them, or give each its own labels."
    )


def _moved(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.einsum("ij,jn->in", affine[:3, :3], points) + affine[:3, 3:]


def _information(counts: np.ndarray) -> float:
    joint = counts / counts.sum()
    apart, seen = np.outer(joint.sum(axis=1), joint.sum(axis=0)), joint > 0
    return float((joint[seen] * np.log(joint[seen] / apart[seen])).sum())
