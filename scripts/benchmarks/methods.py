"""PALETTE, AugLab and SynthSeg with EM, beside smauglab's."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from inputs import Batch
from smauglab.transforms.gpu.fromSeg import RandomPaletteGPU
from smauglab_steps import affine, chain, transform_like
from timing import Work, print_race_header, race
from torch import Tensor

import palettelab as pl
from palettelab.augment.pipeline import Pipeline

GPU_TARGET = 5


def race_methods(raw: Sequence[Batch], normalised: Sequence[Batch], draws: int, patience: float) -> None:
    print_race_header()
    for method, sides, batches, targets in (
        ("PALETTE", palette_sides, raw, (20, 8)),
        ("AugLab", auglab_sides, normalised, (4, 4)),
        ("SynthSeg with EM", synthseg_sides, normalised, (4, 4)),
    ):
        for batch, target in zip(batches, targets, strict=True):
            tissue = float((batch.images != 0).float().mean())
            title = f"{method}, {batch.title}, {tissue:.0%} tissue (smauglab)"
            wanted = target if batch.images.is_cpu else GPU_TARGET
            race(title, *sides(batch), wanted, draws, batch.images, patience)


def palette_sides(batch: Batch) -> tuple[Work, Work]:
    theirs, (images, labels) = RandomPaletteGPU(p=1.0), _as_volumes(batch)
    return batch.through(pl.recipe("palette")), lambda _: theirs.apply_transform(images, {"seg": labels}, {})


def auglab_sides(batch: Batch) -> tuple[Work, Work]:
    ours = pl.recipe("auglab", training=True)
    return batch.through(ours), _same_steps(ours, *_as_volumes(batch))


def synthseg_sides(batch: Batch) -> tuple[Work, Work]:
    ours = pl.recipe("synthseg-em")
    return batch.through(ours), _same_steps(ours, *_as_volumes(batch))


def _as_volumes(batch: Batch) -> tuple[Tensor, Tensor]:
    """smauglab takes only volumes, so a slice becomes one that is one voxel thick."""
    if batch.images.ndim == 5:
        return batch.images, batch.labels
    return batch.images[:, :, None], batch.labels[:, :, None]


def _same_steps(pipeline: Pipeline, given: Tensor, labels: Tensor) -> Work:
    """For each seed and sample, smauglab runs the very steps that we drew, with one resampling as we do."""
    images, labels = given.clone(), labels.float()  # its SynthSeg writes into its input
    make = cache(transform_like)

    def work(seed: int) -> list[Any]:
        results = []
        for index in range(len(images)):
            steps: list[Any] = [step for step, _ in pipeline.chosen((seed, index))]
            theirs = list(map(make, steps))
            if [step.name for step in steps[:2]] == ["rotate", "scale"]:
                theirs[:2] = [affine(degrees=steps[0].degrees, scale=steps[1].factor)]
            sample = images[index : index + 1], labels[index : index + 1]
            if steps and steps[0].name == "synthseg":
                sample = sample[0].copy_(given[index]), sample[1]
            results.append(chain(*theirs)(*sample) if theirs else sample)
        return results

    return work
