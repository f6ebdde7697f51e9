"""The plan: spacing, patch, network and schedule, from the training scans and a budget."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from palettelab.data.check import Inspection
from palettelab.data.config import Settings
from palettelab.data.label_names import left_right_pairs
from palettelab.files import UserError, suggest

Triple = tuple[int, int, int]
SMALLEST_FEATURE_MAP = 4


class Network(Settings):
    """A U-Net with one width, kernel and stride per level, from the finest down.

    A `light` one adds its skips and has fewer convolutions at the finest level, where a CPU spends most.
    """

    widths: tuple[int, ...]
    kernels: tuple[Triple, ...]
    strides: tuple[Triple, ...]
    light: bool


class Plan(Settings):
    """Axes are in RAS order. The network's class `i + 1` is `labels[i]`."""

    budget: str
    spacing: tuple[float, float, float]
    patch: Triple
    batch: int
    steps: int
    optimiser: Literal["muon", "adamw", "sgd"]
    learning_rate: float
    network: Network
    labels: tuple[int, ...]
    pairs: tuple[tuple[int, int], ...] | None

    def describe(self) -> str:
        patch = " × ".join(map(str, self.patch))
        spacing = " × ".join(f"{step:.3g}" for step in self.spacing)
        widths = self.network.widths
        return f"{self.budget}: patches of {patch} voxels at {spacing} mm, widths {widths[0]} to {widths[-1]}"


@dataclass(frozen=True)
class Budget:
    """Scans that would hold more than `patches_per_scan` patches are trained at a coarser spacing."""

    patch_voxels: int
    patches_per_scan: float
    widths: tuple[int, ...]
    light: bool
    steps: int
    optimiser: Literal["muon", "adamw", "sgd"]
    learning_rate: float


_WIDE = (32, 64, 128, 256, 320, 320)
BUDGETS = {
    "brief": Budget(42_000, 28, (8, 16, 32, 64, 64), True, 600, "muon", 2e-2),
    "quick": Budget(80_000, 14, (8, 16, 32, 64, 64), True, 2_000, "muon", 2e-2),
    "full": Budget(128**3, 32, _WIDE, False, 25_000, "adamw", 1e-3),
    "published": Budget(128**3, math.inf, _WIDE, False, 250_000, "sgd", 1e-2),
}


def budget_name(name: str | None, on_gpu: bool) -> str:
    if name is None:
        return "full" if on_gpu else "quick"
    if name.lower() not in BUDGETS:
        raise UserError(f"There is no budget '{name}'. {suggest(name, BUDGETS)}")
    return name.lower()


def make_plan(
    training: Sequence[Inspection], label_names: Mapping[int, str], budget: str, steps: int | None = None
) -> Plan:
    """Only the training scans are looked at."""
    limits = BUDGETS[budget]
    labels = sorted({label for scan in training for label in scan.labels})
    if not labels:
        raise UserError(f"{training[0].scan.labels}: is empty, as are the other training scans' labels.")
    spacing = np.median([scan.spacing for scan in training], axis=0)
    extent = np.median([np.multiply(scan.shape, scan.spacing) for scan in training], axis=0)
    while (extent / spacing).prod() > limits.patches_per_scan * limits.patch_voxels:
        divisible = extent / spacing > 1.5
        spacing = np.where(divisible, np.maximum(spacing, 1.03 * spacing[divisible].min()), spacing)
    patch, kernels, strides = _fit_patch(np.maximum(1, np.rint(extent / spacing)), spacing, limits)
    network = Network(
        widths=limits.widths[: len(strides)], kernels=kernels, strides=strides, light=limits.light
    )
    pairs = left_right_pairs(labels, label_names)
    return Plan(
        budget=budget,
        spacing=spacing.round(5).tolist(),
        patch=patch,
        batch=2,
        steps=steps or limits.steps,
        optimiser=limits.optimiser,
        learning_rate=limits.learning_rate,
        network=network,
        labels=tuple(labels),
        pairs=None if pairs is None else tuple(pairs),
    )


def _fit_patch(
    shape: np.ndarray, spacing: np.ndarray, limits: Budget
) -> tuple[Triple, tuple[Triple, ...], tuple[Triple, ...]]:
    """Shrink the median scan along its longest side in millimetres until it fits the budget."""
    wanted = shape.copy()
    while True:
        kernels, strides = _levels(wanted, spacing, len(limits.widths))
        multiple = np.prod(strides, axis=0)
        patch = (np.rint(wanted / multiple) * multiple).astype(int)
        if patch.prod() <= limits.patch_voxels:
            return _triple(patch), kernels, strides
        wanted[np.argmax(np.where(wanted > 1, wanted * spacing, 0))] -= 1


def _levels(
    size: np.ndarray, spacing: np.ndarray, most: int
) -> tuple[tuple[Triple, ...], tuple[Triple, ...]]:
    """A coarse axis is neither convolved nor halved until the finer ones have caught up with it."""
    kernels, strides = [], [_triple(np.ones(3))]
    real = size > 1
    while True:
        fine = real & (spacing < 1.99 * spacing[real].min())
        kernels.append(_triple(np.where(fine | (np.prod(strides, axis=0) > 1), 3, 1)))
        halved = fine & (size >= 2 * SMALLEST_FEATURE_MAP)
        if len(strides) == most or not halved.any():
            return tuple(kernels), tuple(strides)
        strides.append(_triple(1 + halved))
        size, spacing = size / (1 + halved), spacing * (1 + halved)


def _triple(values: np.ndarray) -> Triple:
    return int(values[0]), int(values[1]), int(values[2])
