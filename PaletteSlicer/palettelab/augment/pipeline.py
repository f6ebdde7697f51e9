"""Runs a list of transforms on a batch, or on a patch of a volume."""

import math
import operator
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from palettelab.augment.resample import Movement, cut_patch
from palettelab.augment.transform import Context, Intensity, Spatial, Transform, new_seed
from palettelab.augment.transforms.call import Call
from palettelab.augment.transforms.palette import RegionFill
from palettelab.files import UserError
from palettelab.metrics.labelmaps import ROUNDING
from palettelab.tensors.primitives import finite, stack


@dataclass(frozen=True)
class Pipeline:
    """A recipe, ready to run. Tensors are in RAS axis order, on any device."""

    name: str
    steps: tuple[Transform, ...]

    def __call__(
        self,
        images: Tensor,
        labels: Tensor | None = None,
        *,
        seed: int | None = None,
        spacing: Sequence[float] | None = None,
        pairs: Iterable[tuple[int, int]] | None = (),
        fill: float = 0.0,
        hu_per_unit: float = 1.0,
        on_stage: Callable[[str, Tensor], None] | None = None,
        ignore: int | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        """Augment images [B, C, *space] and their labels [B, 1, *space], leaving both inputs untouched.

        The same `seed` gives the same result; without one, the draws come from torch's global generator.
        `spacing` is in millimetres. `pairs` are the left and right labels that swap when mirrored, and None
        keeps left and right from being mirrored. `fill` is the intensity beyond the image, and `hu_per_unit`
        the Hounsfield units in one of its own. `on_stage` gets the name and picture of each PALETTE stage.
        The label `ignore` moves with the rest, and synthesis takes it for background.
        """
        if not isinstance(images, Tensor) or not isinstance(labels, Tensor | None):
            raise UserError("A recipe takes torch tensors. Convert arrays with torch.from_numpy.")
        shape = tuple(images.shape[2:])
        if len(shape) not in (2, 3) or not images.numel():
            raise UserError(
                f"Images must have the shape [B, C, *space] in 2-D or 3-D, not {list(images.shape)}."
            )
        if labels is not None and labels.shape != (len(images), 1, *shape):
            raise UserError(
                f"Labels must have the shape {[len(images), 1, *shape]}, not {list(labels.shape)}."
            )
        steps = (1.0,) * len(shape) if spacing is None else tuple(map(float, np.ravel(spacing)))
        if len(steps) != len(shape) or not min(steps) > 0:
            raise UserError(f"The spacing must be {len(shape)} positive numbers, not {spacing}.")
        if not hu_per_unit > 0:
            raise UserError(f"hu_per_unit must be positive, not {hu_per_unit}.")
        if seed is None:
            seed = int(torch.randint(2**62, ()))
        context = Context(steps, label_pairs(pairs), None, fill, hu_per_unit, on_stage, ignore)
        given = labels
        if labels is not None and labels.is_floating_point():
            labels = _whole(labels)
        if labels is not None and labels.dtype in (torch.uint16, torch.uint32, torch.uint64):
            labels = labels.int()  # torch can do little else with these types
        # A caller's mixed precision would otherwise reach the convolutions.
        with (
            torch.autocast(images.device.type, enabled=False)
            if torch.is_autocast_enabled(images.device.type)
            else nullcontext()
        ):
            samples = [
                self.patch(
                    _finite_channels(image.detach().float()),
                    None if labels is None else labels[index],
                    (0,) * len(shape),
                    shape,
                    (int(seed) % 2**64, index),
                    context,
                    images.device,
                )
                for index, image in enumerate(images)
            ]
        result = stack([image for image, _ in samples])
        if result.untyped_storage() is images.untyped_storage():
            result = result.clone()
        if given is not None and self.moves_voxels:
            maps = [moved for _, moved in samples if moved is not None]
            given = (torch.stack(maps) if len(maps) > 1 else maps[0][None]).to(given.dtype)
        return result.to(images.dtype) if images.is_floating_point() else result, given

    @property
    def moves_voxels(self) -> bool:
        return any(step.moves_voxels for step in self.steps)

    @property
    def normalises(self) -> bool:
        """Whether it always opens with a synthesis, whose output is normalised whatever the input."""
        return any(
            isinstance(step, Intensity) and step.any_scale and step.p == step.channel_p == 1
            for step in self.steps[:1]
        )

    @property
    def has_stages(self) -> bool:
        return any(isinstance(step, RegionFill) for step in self.steps)

    def movements(self) -> "Pipeline":
        """The spatial steps alone. For a given seed they move voxels exactly as the whole pipeline does."""
        return Pipeline(self.name, tuple(step for step in self.steps if step.moves_voxels))

    def patch(
        self,
        image: Tensor,
        labels: Tensor | None,
        corner: Sequence[int],
        shape: tuple[int, ...],
        key: tuple[int, ...],
        context: Context,
        device: torch.device,
    ) -> tuple[Tensor, Tensor | None]:
        """One augmented patch of image [C, *space] and labels [1, *space]. `key` decides every draw."""
        chosen = list(self.chosen(key))
        moves = [step.draw(rng, shape, context) for step, rng in chosen if isinstance(step, Spatial)]
        movement = reduce(Movement.then, moves).in_voxels(context.spacing) if moves else None
        image = cut_patch(image, corner, shape, movement, device, fill=context.fill)
        if labels is not None:
            labels = cut_patch(labels, corner, shape, movement, device, nearest=True).contiguous()
            if context.pairs and movement and movement.matrix[0, 0] < 0:
                labels = _swap(labels, context.pairs)

        image = image.contiguous()
        given = list(image)
        channels, known = list(given), _known(labels, context)
        for step, rng in chosen:
            if isinstance(step, Call):
                called, labels = step.apply(stack(channels), labels, new_seed(rng), context)
                channels, known = list(called), _known(labels, context)
            elif isinstance(step, Intensity):
                for index, channel in enumerate(channels):
                    if rng.random() < step.channel_p:
                        drawn = step.draw(rng, len(shape))
                        channels[index] = step.apply(channel, known, drawn, context)
        return image if all(map(operator.is_, channels, given)) else stack(channels), labels

    def chosen(self, key: tuple[int, ...]) -> Iterator[tuple[Transform, np.random.Generator]]:
        """The steps that this sample gets. Each has a stream of its own, keyed by its name, so two recipes
        draw alike in the steps that they share."""
        seen: Counter[str] = Counter()
        for step in self.steps:
            seen[step.stream] += 1
            rng = np.random.default_rng([zlib.crc32(step.stream.encode()), seen[step.stream], *key])
            if rng.random() < step.p:
                yield step, rng


def label_pairs(pairs: Iterable[tuple[int, int]] | None) -> tuple[tuple[int, int], ...] | None:
    if pairs is None:
        return None
    listed = tuple(pairs)
    if any(np.shape(pair) != (2,) for pair in listed) or len(
        {int(v) for pair in listed for v in pair}
    ) < 2 * len(listed):
        raise UserError(f"Pairs must be like [(1, 2), (3, 4)], with no label twice, not {pairs}.")
    return listed


def _whole(labels: Tensor) -> Tensor:
    """Rounding error is forgiven, as in files. Labels that were interpolated are not."""
    rounded = labels.round()
    if not (labels - rounded).abs_().amax() <= ROUNDING:
        raise UserError("The labels are not whole numbers. Resample them by nearest neighbour.")
    return rounded


def _known(labels: Tensor | None, context: Context) -> Tensor | None:
    if labels is None:
        return None
    return labels[0] if context.ignore is None else labels[0].masked_fill(labels[0] == context.ignore, 0)


def _finite_channels(image: Tensor) -> Tensor:
    return (
        image
        if image.is_cpu and math.isfinite(image.sum())
        else stack([finite(channel) for channel in image])
    )


def _swap(labels: Tensor, pairs: Iterable[tuple[int, int]]) -> Tensor:
    swapped = labels.clone()
    for left, right in pairs:
        swapped.masked_fill_(labels == left, right).masked_fill_(labels == right, left)
    return swapped
