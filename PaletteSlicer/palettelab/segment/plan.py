"""The plan: spacing, patch, network and schedule, from the training scans and a design."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from palettelab.data.check import Inspection
from palettelab.data.config import Settings
from palettelab.data.label_names import left_right_pairs
from palettelab.data.targets import Regions, Targets
from palettelab.files import UserError
from palettelab.segment.design import (
    AXES,
    BUDGETS,
    LEARNING_RATES,
    Design,
    Kind,
    Loss,
    Normalisation,
    Optimiser,
    Plane,
    Sampling,
)
from palettelab.segment.geometry import Triple, coarsened, fit_patch, slices

# For each kind of network: its name, and its widths at the light budgets and at the others.
NETWORKS: Mapping[Kind, tuple[str, tuple[int, ...], tuple[int, ...]]] = {
    "unet": ("U-Net", (8, 16, 32, 64, 64), (32, 64, 128, 256, 320, 320)),
    "resenc": ("residual-encoder U-Net", (8, 16, 32, 64, 64), (32, 64, 128, 256, 512, 512)),
    "classic": ("batch-normalised U-Net", (8, 16, 32, 64, 128), (32, 64, 128, 256, 512)),
    "enet": ("ENet", (8, 8, 32, 64), (8, 8, 32, 64)),
}
PATCHES, SLICES = 2, 8  # in a batch, by default


class Network(Settings):
    """One width, kernel and stride per level, from the finest down. A 2-D network ignores their third axis.

    A `light` U-Net adds its skips and has fewer convolutions at the finest level, where a CPU spends most.
    """

    widths: tuple[int, ...]
    kernels: tuple[Triple, ...]
    strides: tuple[Triple, ...]
    light: bool
    kind: Kind = "unet"
    deep_supervision: bool = False


class Window(Settings):
    """CT is clipped from `low` to `high`, and then z-scored with this mean and SD."""

    low: float
    high: float
    mean: float
    sd: float


class Plan(Settings):
    """Axes are in RAS order. With `planes`, the network is 2-D and the patch is a slice's two sides and 1.

    Class `i + 1` is `labels[i]`, and the class after those is the ignore label. The network has one output
    for each class but that one or, with `regions`, one for each region.
    """

    budget: str
    spacing: tuple[float, float, float]
    patch: Triple
    batch: int
    steps: int
    optimiser: Optimiser
    learning_rate: float
    network: Network
    labels: tuple[int, ...]
    pairs: tuple[tuple[int, int], ...] | None
    channels: int = 1
    planes: dict[Plane, float] = {}
    normalisation: Normalisation = "foreground"
    window: Window | None = None
    loss: Loss = "dice+ce"
    sampling: Sampling = "foreground"
    regions: Regions = {}
    ignore: int | None = None

    @property
    def outputs(self) -> int:
        return len(self.regions) or len(self.labels) + 1

    @property
    def foreground(self) -> slice:
        """The outputs that are not the background."""
        return slice(0 if self.regions else 1, None)

    @property
    def ignored_class(self) -> int | None:
        return None if self.ignore is None else len(self.labels) + 1

    @property
    def fill(self) -> float:
        """The normalised intensity beyond a scan."""
        return (self.window.low - self.window.mean) / self.window.sd if self.window else 0.0

    @property
    def views(self) -> list[tuple[int | None, tuple[int, ...], float]]:
        """For each plane, the axis across it, its patch in RAS order and its share in the fusion."""
        total = sum(self.planes.values())
        return [
            (axis, (*self.patch[:axis], 1, *self.patch[axis:2]), self.planes[plane] / total)
            for plane, axis in AXES.items()
            if plane in self.planes
        ] or [(None, self.patch, 1.0)]

    def grid(self, shape: Sequence[int], spacing: Sequence[float]) -> tuple[int, ...]:
        """A scan's shape at this spacing. A lone slice, and the slices of a single plane, are kept."""
        size = np.array(shape)
        kept = size == 1
        if len(self.planes) == 1:
            kept[self.views[0][0]] = True
        resampled = np.maximum(1, np.rint(size * spacing / np.array(self.spacing)))
        return tuple(map(int, np.where(kept, size, resampled)))

    def stored(self) -> dict[str, Any]:
        """Without the settings that are at their defaults, so that a new setting changes no run's key."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def describe(self) -> str:
        patch = " × ".join(map(str, self.patch[: 2 if self.planes else 3]))
        pieces = f"{', '.join(self.planes)} slices of {patch}" if self.planes else f"patches of {patch}"
        spacing = " × ".join(f"{step:.3g}" for step in self.spacing)
        widths = self.network.widths
        return (
            f"{self.budget}: {2 if self.planes else 3}-D {NETWORKS[self.network.kind][0]}, "
            f"{pieces} voxels at {spacing} mm, widths {widths[0]} to {widths[-1]}"
        )


def make_plan(training: Sequence[Inspection], targets: Targets, design: Design) -> Plan:
    """Only the training scans are looked at."""
    budget = design.budget or "quick"
    limits = BUDGETS[budget]
    labels = sorted({label for scan in training for label in scan.labels} - {targets.ignore})
    if not labels:
        raise UserError(f"{training[0].scan.labels}: is empty, as are the other training scans' labels.")
    widths = NETWORKS[design.network][1 if limits.light else 2]
    spacing = np.median([scan.spacing for scan in training], axis=0)
    extent = np.median([np.multiply(scan.shape, scan.spacing) for scan in training], axis=0)
    if design.planes:
        voxels = limits.patch_voxels * PATCHES // SLICES
        axes = [AXES[plane] for plane in design.planes]
        if any(size == 1 and axes != [axis] for axis, size in enumerate(np.rint(extent / spacing))):
            raise UserError(f"{training[0].scan.image}: is one slice of another plane. Leave out the planes.")
        spacing, shape, steps = slices(extent, spacing, axes, limits.patches_per_scan / 7 * voxels)
    else:
        voxels = limits.patch_voxels
        spacing = steps = coarsened(extent, spacing, limits.patches_per_scan * voxels)
        shape = np.maximum(1, np.rint(extent / spacing))
    patch, (kernels, strides) = fit_patch(shape, steps, voxels, len(widths))
    if design.network == "enet" and len(strides) < len(widths):
        raise UserError(f"{training[0].scan.image}: ENet halves a scan three times, and these are too small.")
    deep = design.network == "resenc" if design.deep_supervision is None else design.deep_supervision
    optimiser, pairs = design.optimiser or limits.optimiser, left_right_pairs(labels, targets.names)
    plan = Plan(
        budget=budget,
        spacing=spacing.round(5).tolist(),
        patch=patch,
        batch=design.batch or (SLICES if design.planes else PATCHES),
        steps=design.steps or limits.steps,
        optimiser=optimiser,
        learning_rate=design.learning_rate or LEARNING_RATES[optimiser],
        network=Network(
            widths=widths[: len(strides)],
            kernels=kernels,
            strides=strides,
            light=limits.light and design.network == "unet",
            kind=design.network,
            deep_supervision=deep and design.network != "enet",
        ),
        labels=tuple(labels),
        pairs=None if pairs is None else tuple(pairs),
        channels=1 + len(training[0].scan.channels),
        planes=design.planes,
        normalisation=design.normalisation,
        window=_window(training) if design.normalisation == "ct" else None,
        loss=design.loss,
        sampling=design.sampling,
        regions=targets.outside_in(),
        ignore=targets.ignore,
    )
    return _for_epochs(plan, training, design.epochs) if design.epochs else plan


def _for_epochs(plan: Plan, training: Sequence[Inspection], epochs: int) -> Plan:
    """An epoch shows as many slices as the training scans have, or as many patches as they would fill."""
    grids = [plan.grid(scan.shape, scan.spacing) for scan in training]
    samples = sum(
        max(1, math.prod(grid) / math.prod(patch)) if axis is None else grid[axis]
        for axis, patch, _ in plan.views
        for grid in grids
    )
    return plan.model_copy(update={"steps": math.ceil(epochs * samples / plan.batch)})


def _window(training: Sequence[Inspection]) -> Window:
    if training[0].scan.channels:
        raise UserError(f"The normalisation 'ct' is for one channel, not for {training[0].scan.contrast}.")
    values = np.concatenate([scan.labelled_intensities for scan in training])
    low, high = np.percentile(values, [0.5, 99.5])
    if not low < high:
        raise UserError(f"{training[0].scan.image}: the labelled voxels have one value, so give no window.")
    return Window(low=low, high=high, mean=round(values.mean(), 4), sd=float(f"{values.std():.6g}"))
