"""Seeded variants of one scan with their NGF: the one route for the command line, the demo and Slicer."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import torch

from palettelab.augment.foreground import normalise, tissue_sd
from palettelab.augment.pipeline import Pipeline
from palettelab.augment.recipes import dump_step, find_recipe
from palettelab.augment.transforms.sfumato import Sfumato
from palettelab.augment.transforms.synthseg import SynthSeg
from palettelab.data.grids import labels_onto
from palettelab.data.label_names import left_right_pairs
from palettelab.data.volume import Volume
from palettelab.files import UserError
from palettelab.files.default_recipes import VARIANT_RECIPE
from palettelab.formats.streams import in_file_order
from palettelab.metrics.labelmaps import as_labels, label_values
from palettelab.ngf.measure import Texture
from palettelab.tensors.device import choose_device
from palettelab.tensors.primitives import finite, from_array

LABELS_MAY_LOSE = 0.01


@dataclass(frozen=True)
class Variant:
    """Volumes are on the source's own grid. `labels` is set only where voxels may have moved."""

    seed: int
    image: Volume
    labels: Volume | None
    ngf: float | None
    ngf_map: Volume | None
    stages: dict[str, Volume] = field(default_factory=dict)

    def volumes(self) -> dict[str, Volume]:
        made = {"image": self.image, "labels": self.labels, "ngf_map": self.ngf_map, **self.stages}
        return {kind: volume for kind, volume in made.items() if volume}


class Source:
    """A scan, prepared once for any number of variants."""

    def __init__(self, volume: Volume, labels: Volume | None, device: torch.device) -> None:
        self.volume, self.ras = volume, volume.in_ras()
        self._image = finite(from_array(self.ras.array)).to(device)[None, None]
        self.labels = self._labels = None
        if labels is not None:
            self.labels = labels_onto(labels, self.ras, LABELS_MAY_LOSE).array
            kind = np.uint8 if self.labels.dtype == np.uint8 else np.int32
            ordered = np.array(in_file_order(self.labels.T).T, kind, order="C")
            self._labels = torch.from_numpy(ordered).to(device)[None, None]
        self.texture, self._unit = Texture(self._image), tissue_sd(self._image[0, 0])

    @cached_property
    def _normalised(self) -> torch.Tensor:
        return normalise(self._image[0, 0])[None, None]

    def variants(
        self, pipeline: Pipeline, seeds: Iterable[int], with_maps: bool, with_stages: bool = False
    ) -> Iterator[Variant]:
        if with_stages and not pipeline.has_stages:
            raise UserError(f"The recipe '{pipeline.name}' has no stages. Only PALETTE and its fills do.")
        start = self._image if pipeline.normalises else self._normalised
        # Labels here have no names, so they are mirrored as the trainer mirrors unnamed labels.
        pairs: Any = ()
        if pipeline.moves_voxels and self.labels is not None:
            pairs = left_right_pairs(label_values(self.labels), {})
        scan = {"spacing": self.ras.spacing, "pairs": pairs, "hu_per_unit": self._unit}
        for seed in seeds:
            stages: dict[str, torch.Tensor] = {}
            on_stage = stages.__setitem__ if with_stages else None
            image, labels = pipeline(start, self._labels, seed=seed, on_stage=on_stage, **scan)
            texture = self.texture
            if pipeline.moves_voxels:
                texture = Texture(
                    pipeline.movements()(self._image, seed=seed, fill=float(self._image.amin()), **scan)[0]
                )
            similarity = texture.compare(image, with_maps)
            yield Variant(
                seed,
                self._on_own_grid(image),
                self._on_own_grid(labels) if labels is not None and pipeline.moves_voxels else None,
                similarity.mean,
                None if similarity.map is None else self._on_own_grid(similarity.map),
                {name: self._on_own_grid(stage[None, None]) for name, stage in stages.items()},
            )

    def cautions(self, pipeline: Pipeline) -> Iterator[str]:
        """Why the variants may be less than the user hopes for."""
        if self._image.amin() == self._image.amax():
            yield f"{self.volume.name}: every voxel has the same value."
        if not pipeline.steps:
            yield f"'{pipeline.name}' has no steps in this form. Voxels move only as trained."
        if self.labels is None and any(isinstance(step, SynthSeg) and not step.em for step in pipeline.steps):
            yield "SynthSeg without EM paints from the labels, and there are none, so it gives pure noise."
        if self.labels is None and any(isinstance(step, Sfumato) for step in pipeline.steps):
            yield "Sfumato fades the labels, and there are none, so it gives only a tone curve."

    def describe(self, pipeline: Pipeline) -> dict[str, Any]:
        """What must be kept beside a seed to make its variant again, and to read its NGF."""
        steps = [dump_step(step) for step in pipeline.steps]
        return {
            "recipe": pipeline.name,
            "steps": steps,
            "ngf_chance": self.texture.chance,
            "source_digest": self._digest,
        }

    @cached_property
    def _digest(self) -> str:
        """Of a sample of the voxels, which is enough to tell scans of one name apart."""
        values = self._image.reshape(-1)
        return hashlib.sha256(values[:: len(values) // 2**18 | 1].cpu().numpy().tobytes()).hexdigest()[:16]

    def _on_own_grid(self, tensor: torch.Tensor) -> Volume:
        return self.volume.with_ras_array(tensor[0, 0].cpu().numpy())


def variant(
    volume: Volume,
    labels: Volume | None = None,
    *,
    recipe: str | PathLike[str] | Pipeline = VARIANT_RECIPE,
    seed: int = 0,
    blur: bool = True,
    training: bool = False,
    stages: bool = False,
    device: str = "auto",
) -> Variant:
    """The very variant that `palettelab augment` and Slicer make of a scan, with its NGF."""
    if not isinstance(volume, Volume) or not isinstance(labels, Volume | None):
        raise UserError(
            "A variant is made of volumes, as `pl.read` gives them. For tensors, use `pl.recipe`."
        )
    pipeline = (
        recipe if isinstance(recipe, Pipeline) else find_recipe(recipe).pipeline(training=training, blur=blur)
    )
    mask = labels and replace(labels, array=as_labels(labels.array, labels.name))
    return next(Source(volume, mask, choose_device(device)).variants(pipeline, [seed], True, stages))
