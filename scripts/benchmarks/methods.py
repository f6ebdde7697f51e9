"""PALETTE, AugLab and SynthSeg with EM, beside smauglab's."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from inputs import Batch
from smauglab.transforms.gpu.fromSeg import RandomPaletteGPU
from smauglab_steps import affine, chain, transform_like
from timing import Work, print_race_header, race

import palettelab as pl
from palettelab.augment.pipeline import Pipeline

GPU_TARGET = 5


def race_methods(raw: Sequence[Batch], normalised: Sequence[Batch], draws: int) -> None:
    print_race_header()
    for batch, target in zip(raw, (20, 8), strict=True):
        _race("PALETTE", pl.recipe("palette"), _palette(batch), batch, target, draws)
    for batch in normalised:
        auglab = pl.recipe("auglab", training=True)
        _race("AugLab", auglab, _same_steps(auglab, batch), batch, 4, draws)
    for batch in normalised:
        synthseg = pl.recipe("synthseg-em")
        _race("SynthSeg with EM", synthseg, _same_steps(synthseg, batch), batch, 4, draws)


def _race(method: str, ours: Pipeline, peer: Work, batch: Batch, target: int, draws: int) -> None:
    title = f"{method}, {batch.title}, {float((batch.images != 0).float().mean()):.0%} tissue (smauglab)"
    target = target if batch.images.is_cpu else GPU_TARGET
    race(title, lambda seed: ours(batch.images, batch.labels, seed=seed), peer, target, draws, batch.images)


def _palette(batch: Batch) -> Work:
    theirs = RandomPaletteGPU(p=1.0)
    return lambda seed: theirs.apply_transform(batch.images, {"seg": batch.labels}, {})


def _same_steps(pipeline: Pipeline, batch: Batch) -> Work:
    """For each seed and sample, smauglab runs the very steps that we drew, with one resampling as we do."""
    images, labels = batch.images.clone(), batch.labels.float()  # its SynthSeg writes into its input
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
                sample = sample[0].copy_(batch.images[index]), sample[1]
            results.append(chain(*theirs)(*sample) if theirs else sample)
        return results

    return work
