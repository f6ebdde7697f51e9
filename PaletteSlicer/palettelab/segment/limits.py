"""How large a scan may be for a model. It imports no torch, so that a header is refused at once."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from nibabel import orientations
from nibabel.affines import voxel_sizes

from palettelab.data.preflight import require_within_limits
from palettelab.files import UserError
from palettelab.files.documents import read_document
from palettelab.segment.plan import Plan

MOST_PLANNED_VOXELS = 2**29
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def planned_shape(
    plan: Plan, shape: Sequence[int], spacing: Sequence[float], name: object
) -> tuple[int, ...]:
    """The scan's shape at the plan's spacing, both in RAS order."""
    planned = plan.grid(shape, spacing)
    if math.prod(planned) > MOST_PLANNED_VOXELS:
        raise UserError(
            f"{name}: at the model's spacing this scan has {math.prod(planned):.3g} voxels, past the "
            f"limit of {MOST_PLANNED_VOXELS:,}. Check the voxel size in its header."
        )
    return planned


def require_plannable(models: Sequence[Path], inputs: Sequence[Path]) -> None:
    """By headers alone. A model with a CT window crops to the body first, so judges only after reading."""
    plans = []
    for folder in models:
        with suppress(ValueError, KeyError, OSError):  # loading the model names its faults
            plans.append(Plan.model_validate(read_document(folder / "model.json", "model")["plan"]))
    for stored in require_within_limits(inputs):
        axes = np.argsort(orientations.io_orientation(stored.affine)[:, 0])
        shape, spacing = np.array(stored.shape)[axes], voxel_sizes(stored.affine)[axes]
        for plan in (plan for plan in plans if not plan.window):
            planned_shape(plan, shape.tolist(), spacing.tolist(), stored.file)


def require_memory(needed: int, name: str, maps: int) -> None:
    """Where memory is promised before it is there, running out ends the process without a word."""
    if (memory := _memory()) and needed > memory:
        advice = "Leave out the probabilities, crop it" if maps else "Crop it"
        raise UserError(
            f"{name}: segmenting it needs at least {needed / 1e9:.1f} GB of memory, and there is "
            f"{memory / 1e9:.1f}. {advice} or use a larger machine."
        )


def _memory() -> int | None:
    sizes = []
    with suppress(AttributeError, ValueError, OSError):  # Windows refuses an allocation by itself
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        sizes.append(int(_CONTAINER_LIMIT.read_text(encoding="ascii")))
    return min(sizes, default=None)
