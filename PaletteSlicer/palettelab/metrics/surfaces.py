"""Surfaces of masks and the distances between them."""

from dataclasses import dataclass

import numpy as np

from palettelab.metrics.distances import directed_distances

HD95_DEFINITIONS = {
    "max-directed": "the larger of the two directed 95th percentiles",
    "pooled": "the 95th percentile of both directions pooled",
}
_ROUNDING = 1e-5  # of a header's voxel size: two steps of "1 mm" are within 2 mm


@dataclass(frozen=True)
class Ruler:
    """How distances are measured in one image. `diagonal` is the distance of a miss."""

    spacing: np.ndarray
    diagonal: float
    hd95: str
    tolerance: float

    def measure(
        self, ours: np.ndarray, theirs: np.ndarray, ignored: np.ndarray | None
    ) -> tuple[float, float, float]:
        """HD95, ASSD and NSD of two masks that are not empty."""
        routes = _routes(ours, theirs, ignored)
        directions = [directed_distances(source, target, self.spacing) for source, target in routes]
        pooled = np.concatenate(directions)
        groups = [pooled] if self.hd95 == "pooled" else directions
        return (
            max(float(np.percentile(group, 95)) for group in groups),
            float(pooled.mean()),
            float(np.mean(pooled <= self.tolerance * (1 + _ROUNDING))),
        )


def surface(mask: np.ndarray) -> np.ndarray:
    """The mask minus its face-connected erosion. Beyond the array is background."""
    inner = (slice(1, -1),) * mask.ndim
    interior = mask[inner].copy()
    for axis in range(mask.ndim):
        for side in (slice(None, -2), slice(2, None)):
            interior &= mask[(*inner[:axis], side, *inner[axis + 1 :])]
    edge = mask.copy()
    edge[inner] ^= interior
    return edge


def _routes(
    ours: np.ndarray, theirs: np.ndarray, ignored: np.ndarray | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each direction, the voxels that distances start from and those that they end at.

    A face that the ignored area cuts into a mask is no surface, so nothing starts there. But where only one
    mask reaches that area, its surface may hide just behind the cut, so the other's distances may end there.
    """
    edges = surface(ours), surface(theirs)
    plain = [edges, edges[::-1]]
    if ignored is None or not ignored.any():
        return plain
    seen = [surface(mask | ignored) & mask for mask in (ours, theirs)]
    differing = ours ^ theirs
    ends = [known | (edge & differing) for known, edge in zip(seen, edges, strict=True)]
    return [
        (seen[one], ends[other] if ends[other].any() else edges[other])
        for one, other in ((0, 1), (1, 0))
        if seen[one].any()
    ] or plain
