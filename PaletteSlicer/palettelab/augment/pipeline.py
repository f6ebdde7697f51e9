"""Runs a list of transforms on a batch, or on a patch of a volume."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from palettelab.augment.resample import cut_patch
from palettelab.augment.transform import Context, Intensity, Spatial, Transform
from palettelab.files import UserError
from palettelab.tensors.primitives import new_volume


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
    ) -> tuple[Tensor, Tensor | None]:
        """Augment images [B, C, *space] and their labels [B, 1, *space], leaving both inputs untouched.

        The same `seed` gives the same result; without one, the draws come from torch's global generator.
        `spacing` is in millimetres. `pairs` are the left and right labels that swap when mirrored, and None
        keeps left and right from being mirrored.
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
        steps = (1.0,) * len(shape) if spacing is None else tuple(map(float, spacing))
        if len(steps) != len(shape) or min(steps) <= 0:
            raise UserError(f"The spacing must be {len(shape)} positive numbers, not {spacing}.")
        if seed is None:
            seed = int(torch.randint(2**62, ()))
        context = Context(steps, None if pairs is None else tuple(pairs))
        given = labels
        if labels is not None and labels.dtype in (torch.uint16, torch.uint32, torch.uint64):
            labels = labels.int()  # torch can do little else with these types
        samples = [
            self.patch(
                image.detach().float(),
                None if labels is None else labels[index],
                (0,) * len(shape),
                shape,
                (int(seed) % 2**64, index),
                context,
                images.device,
            )
            for index, image in enumerate(images)
        ]
        result = _stack([image for image, _ in samples])
        if result.untyped_storage() is images.untyped_storage():
            result = result.clone()
        if given is not None and self.moves_voxels:
            given = torch.stack([moved for _, moved in samples if moved is not None]).to(given.dtype)
        return result.to(images.dtype) if images.is_floating_point() else result, given

    @property
    def moves_voxels(self) -> bool:
        return any(isinstance(step, Spatial) for step in self.steps)

    @property
    def normalises(self) -> bool:
        """Whether it always opens with a synthesis, whose output is normalised whatever the input."""
        return any(
            isinstance(step, Intensity) and step.synthesis and step.p == step.channel_p == 1
            for step in self.steps[:1]
        )

    def movements(self) -> "Pipeline":
        """The spatial steps alone. For a given seed they move voxels exactly as the whole pipeline does."""
        return Pipeline(self.name, tuple(step for step in self.steps if isinstance(step, Spatial)))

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
        chosen = list(self._chosen(key))
        matrix = np.eye(len(shape))
        for step, rng in chosen:
            if isinstance(step, Spatial):
                matrix = matrix @ step.draw(rng, shape, context)
        spacing = np.array(context.spacing)
        in_voxels = matrix * spacing / spacing[:, None]
        image = cut_patch(image, corner, shape, in_voxels, device)
        if labels is not None:
            labels = cut_patch(labels, corner, shape, in_voxels, device, nearest=True)
            if context.pairs and matrix[0, 0] < 0:
                labels = _swap(labels, context.pairs)

        channels = list(image.contiguous())
        for step, rng in chosen:
            if isinstance(step, Intensity):
                for index, channel in enumerate(channels):
                    if rng.random() < step.channel_p:
                        drawn = step.draw(rng, len(shape))
                        channels[index] = step.apply(
                            channel, None if labels is None else labels[0], drawn, context
                        )
        return _stack(channels), labels

    def _chosen(self, key: tuple[int, ...]) -> Iterator[tuple[Transform, np.random.Generator]]:
        """The steps that this sample gets. Each has a stream of its own, keyed by its name, so two recipes
        draw alike in the steps that they share."""
        seen: Counter[str] = Counter()
        for step in self.steps:
            seen[step.name] += 1
            rng = np.random.default_rng([zlib.crc32(step.name.encode()), seen[step.name], *key])
            if rng.random() < step.p:
                yield step, rng


def _stack(tensors: list[Tensor]) -> Tensor:
    """`torch.stack` for images, without the copy if there is just one."""
    if len(tensors) == 1:
        return tensors[0][None]
    return torch.stack(tensors, out=new_volume((len(tensors), *tensors[0].shape), tensors[0]))


def _swap(labels: Tensor, pairs: Iterable[tuple[int, int]]) -> Tensor:
    swapped = labels.clone()
    for left, right in pairs:
        swapped.masked_fill_(labels == left, right).masked_fill_(labels == right, left)
    return swapped
