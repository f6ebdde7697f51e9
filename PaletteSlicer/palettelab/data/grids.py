"""Bringing volumes onto one grid, in world space."""

from dataclasses import replace

import numpy as np

from palettelab.data.volume import Volume
from palettelab.files import UserError
from palettelab.formats.nifti import same_places

LEAST_OVERLAP = 0.25


def same_grid(first: Volume, second: Volume) -> bool:
    """Whether both have the same voxels in the world, in whatever axis order and direction."""
    first, second = first.in_ras(), second.in_ras()
    shape = first.array.shape
    return shape == second.array.shape and same_places(first.affine, second.affine, shape)


def describe(volume: Volume) -> str:
    shape = " × ".join(map(str, volume.array.shape))
    spacing = " × ".join(f"{step:.3g}" for step in volume.spacing)
    origin = ", ".join(f"{position:.1f}" for position in volume.affine[:3, 3])
    return f"{shape} voxels of {spacing} mm, origin {origin}"


def require_same_grid(volume: Volume, reference: Volume) -> None:
    if not same_grid(volume, reference):
        raise _mismatch(volume, reference, "it is not on the grid of")


def require_within(labels: Volume, target: Volume, may_lose: float = 0.0) -> None:
    """Refuse labels of which more than the share `may_lose` lies outside the target's field of view."""
    to_target = np.linalg.solve(target.affine, labels.affine)
    voxels = np.argwhere(labels.array)
    if not len(voxels):
        voxels = np.array([labels.array.shape]) / 2
    voxels = voxels[:: len(voxels) // 200_000 + 1]
    positions = voxels @ to_target[:3, :3].T + to_target[:3, 3]
    outside = ((positions < -1) | (positions > target.array.shape)).any(axis=1).mean()
    if outside > may_lose:
        raise _mismatch(labels, target, f"{max(outside, 0.01):.0%} of its labelled voxels lie outside")


def labels_onto(labels: Volume, target: Volume, may_lose: float = 0.0) -> Volume:
    """The labels on the target's grid, by nearest neighbour in world space."""
    if same_grid(labels, target):
        return replace(
            target.with_ras_array(labels.in_ras().array), name=labels.name, segments=labels.segments
        )
    from scipy.ndimage import affine_transform

    require_within(labels, target, may_lose)
    # Both in RAS order, so that ties between neighbours fall the same way however the files are stored.
    source, grid = labels.in_ras(), target.in_ras()
    matrix = np.linalg.solve(source.affine, grid.affine)
    array = affine_transform(
        source.array, matrix, output_shape=grid.array.shape, order=0, mode="grid-constant"
    )
    return replace(target.with_ras_array(array), name=labels.name, segments=labels.segments)


def image_onto(image: Volume, target: Volume) -> tuple[np.ndarray, np.ndarray]:
    """The image on the target's grid, linearly in world space, and where that grid is inside the image."""
    from scipy.ndimage import affine_transform

    matrix, shape = np.linalg.solve(image.affine, target.affine), target.array.shape
    values = affine_transform(
        image.array, matrix, output_shape=shape, output=np.float32, order=1, mode="nearest"
    )
    whole = np.ones(image.array.shape, np.uint8)
    inside = affine_transform(whole, matrix, output_shape=shape, order=0, mode="grid-constant")
    return values, inside.view(bool)


def channel_onto(channel: Volume, image: Volume) -> Volume:
    """A further channel of a case on the grid of its first, with its lowest value where it does not reach."""
    if same_grid(channel, image):
        return replace(image.with_ras_array(channel.in_ras().array), name=channel.name)
    values, inside = image_onto(channel, image)
    if inside.mean() < LEAST_OVERLAP:
        raise _mismatch(channel, image, f"as a channel, it covers only {inside.mean():.0%} of")
    return replace(image, array=np.where(inside, values, np.nanmin(values)), name=channel.name)


def _mismatch(volume: Volume, other: Volume, cause: str) -> UserError:
    return UserError(f"{volume.name}: {cause} {other.name} ({describe(volume)}, against {describe(other)}).")
