"""Training cases, prepared once and kept on disk for every run that needs them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from palettelab.augment.foreground import tissue_sd
from palettelab.data.check import Inspection
from palettelab.files.atomic import staged_files
from palettelab.metrics.labelmaps import LARGEST_LABEL
from palettelab.runs import run_key
from palettelab.segment.plan import Plan
from palettelab.segment.prepare import prepare_image
from palettelab.tensors.device import fits_on
from palettelab.tensors.primitives import finite, from_array

LOCATIONS_PER_CLASS = 2_000
RESIDENT_BYTES = 2**27
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Case:
    """Image [C, *space], classes [1, *space], each class's size, and some places of each foreground one."""

    image: Tensor
    classes: Tensor
    voxels: np.ndarray
    locations: list[np.ndarray]
    hu_per_unit: float = 1.0


class StoredCases:
    """Cases stay on the device if they fit. Otherwise each is mapped from its file for as long as it is used,
    so that memory does not grow with the cohort."""

    def __init__(self, files: Sequence[Path], device: torch.device) -> None:
        self._files = files
        size = sum(file.stat().st_size for file in self._files)
        resident = size < RESIDENT_BYTES or fits_on(device, size)
        self._kept = [_read(file, device) for file in self._files] if resident else None

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> Case:
        return self._kept[index] if self._kept else _read(self._files[index])

    def __iter__(self) -> Iterator[Case]:
        return map(self.__getitem__, range(len(self)))


class Cases(StoredCases):
    """Labelled scans."""

    def __init__(self, scans: Sequence[Inspection], plan: Plan, cache: Path, device: torch.device) -> None:
        files = [cache / cache_name(found, plan) for found in scans]
        for found, file in zip(scans, files, strict=True):
            if not _is_whole(file):
                with staged_files(cache) as stage:
                    save_file(_prepared(found, plan), stage / file.name)
        super().__init__(files, device)


def cache_name(found: Inspection, plan: Plan) -> str:
    settings = plan.model_dump(
        mode="json", include={"spacing", "normalisation", "window", "labels", "ignore"}
    )
    key = run_key(scan=found.content_digest, planes=sorted(plan.planes), ct_air=True, **settings)
    return f"{key}.safetensors"


def _is_whole(file: Path) -> bool:
    try:
        with safe_open(file, "pt"):
            return True
    except (FileNotFoundError, SafetensorError):
        return False


def _read(file: Path, device: torch.device | None = None) -> Case:
    stored = {name: tensor.to(copy=bool(device)) for name, tensor in load_file(file).items()}
    image, classes = (stored[name].to(device or _CPU) for name in ("image", "classes"))
    locations = np.split(stored["locations"].numpy(), stored["ends"].numpy())[:-1]
    return Case(image, classes, stored["voxels"].numpy(), locations, float(stored["hu_per_unit"]))


def _prepared(found: Inspection, plan: Plan) -> dict[str, Tensor]:
    channels, labels = found.load()
    prepared = prepare_image(channels, plan, _CPU, ct_air=True)
    values = labels.in_ras().array[prepared.box]
    nearest = [
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for old, new in zip(values.shape, prepared.image.shape[1:], strict=True)
    ]
    known = [*plan.labels, *([] if plan.ignore is None else [plan.ignore])]
    class_of = np.zeros(LARGEST_LABEL + 1, np.uint8 if len(known) < 256 else np.int32)
    class_of[known] = range(1, len(known) + 1)
    classes = np.ascontiguousarray(class_of[values[np.ix_(*nearest)]])
    return case_tensors(prepared.image, classes, plan, _unit(channels[0].in_ras().array, plan))


def case_tensors(image: Tensor, classes: np.ndarray, plan: Plan, unit: float = 1.0) -> dict[str, Tensor]:
    """What a case's file holds."""
    places = np.flatnonzero(classes)
    found_there = classes.reshape(-1)[places]
    voxels = np.bincount(found_there, minlength=len(plan.labels) + 2)
    groups = np.split(places[np.argsort(found_there, kind="stable")], np.cumsum(voxels))[
        : len(plan.labels) + 1
    ]
    spread = [group[:: len(group) // LOCATIONS_PER_CLASS + 1] for group in groups if len(group)]
    voxels[0] = classes.size - len(places)
    locations = np.column_stack(np.unravel_index(np.concatenate([places[:0], *spread]), classes.shape))
    return {
        "image": image.cpu().contiguous(),
        "classes": torch.from_numpy(classes)[None],
        "voxels": torch.from_numpy(voxels),
        "locations": torch.from_numpy(locations.astype(np.int32)).contiguous(),
        "ends": torch.tensor([len(group) for group in spread], dtype=torch.int64).cumsum(0),
        "hu_per_unit": torch.tensor(unit, dtype=torch.float64),
    }


def _unit(array: np.ndarray, plan: Plan) -> float:
    """How many of the scanner's units make one of the normalised scan's."""
    if plan.window:
        return plan.window.sd
    image = finite(from_array(array))
    return float(image.max() - image.min()) if plan.normalisation == "min-max" else tissue_sd(image)
