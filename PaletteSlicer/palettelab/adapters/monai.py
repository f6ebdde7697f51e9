"""A recipe as a MONAI dictionary transform."""

from collections.abc import Hashable, Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform, Randomizable
from monai.utils import ensure_tuple
from torch import Tensor
from torch.utils.data import get_worker_info

from palettelab.adapters.axes import Axes
from palettelab.augment.pipeline import label_pairs
from palettelab.augment.recipes import find_recipe
from palettelab.files import UserError

SAME_GRID_MM = 1e-3


class RandReciped(Randomizable, MapTransform):
    """Runs a recipe on channel-first 2-D or 3-D images and their label map, on their own grid.

    Args:
        keys: the images, which move together as the channels of one sample.
        recipe: a recipe's name or YAML file.
        label_key: the label map, or None if there is none. It may also be among `keys`.
        pairs: the left and right labels that swap when mirrored, or `()` if no label has a side.
            With None, labels keep left and right from being mirrored.
        training: the trainer's draws; False gives the variant form.
        blur: False gives the no-blur form.
        fill: the intensity beyond the image, which a rotation brings in.
        hu_per_unit: for `noise-hu`, the Hounsfield units in one unit of the image.
        allow_missing_keys: leave out the images and labels that a sample lacks.
    """

    def __init__(
        self,
        keys: KeysCollection,
        recipe: str | PathLike[str],
        label_key: Hashable | None = "label",
        *,
        pairs: Iterable[tuple[int, int]] | None = None,
        training: bool = True,
        blur: bool = True,
        fill: float = 0.0,
        hu_per_unit: float = 1.0,
        allow_missing_keys: bool = False,
    ) -> None:
        images = [key for key in ensure_tuple(keys) if key != label_key]
        if not images:
            raise UserError(f"`keys` must name an image besides the label map '{label_key}'.")
        MapTransform.__init__(self, images, allow_missing_keys)
        self.label_key, self.fill, self.hu_per_unit = label_key, fill, hu_per_unit
        self.pairs = label_pairs(pairs)
        self.pipeline = find_recipe(recipe).pipeline(training=training, blur=blur)
        self._seed = 0

    def randomize(self, data: Any = None) -> None:
        self._seed = int(self.R.randint(2**63, dtype=np.int64))
        # Unlike MONAI's DataLoader, torch's gives every worker of every epoch the same copy of `R`.
        if worker := get_worker_info():
            self._seed ^= worker.seed

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        self.randomize()
        sample = dict(data)
        if not (keys := list(self.key_iterator(sample))):
            return sample
        labelled = self.label_key is not None and self.label_key in sample
        if not (labelled or self.label_key is None or self.allow_missing_keys):
            raise UserError(f"The sample has no '{self.label_key}'. Set `label_key` to its labels, or None.")
        directions = _shared_directions({key: sample[key] for key in keys + [self.label_key] * labelled})
        axes = Axes.of(directions)
        images = [_plain(sample[key]) for key in keys]
        labels = _label_map(self.label_key, sample[self.label_key]) if labelled else None

        result, moved = self.pipeline(
            axes.to_ras(torch.cat([image.float() for image in images]))[None],
            None if labels is None else axes.to_ras(labels.to(images[0].device))[None],
            seed=self._seed,
            spacing=axes.in_order(np.linalg.norm(directions, axis=0).tolist()),
            pairs=axes.pairs(self.pairs) if labelled else (),
            fill=self.fill,
            hu_per_unit=self.hu_per_unit,
        )
        parts = axes.from_ras(result[0]).split([len(image) for image in images])
        for key, image, part in zip(keys, images, parts, strict=True):
            sample[key] = _like(sample[key], part.to(image.dtype) if image.is_floating_point() else part)
        if moved is not None:
            given = sample[self.label_key]
            sample[self.label_key] = _like(given, axes.from_ras(moved[0]).to(_plain(given)))
        return sample


def _plain(item: Any) -> Tensor:
    if isinstance(item, MetaTensor):
        return item.as_tensor()
    return item if isinstance(item, Tensor) else torch.from_numpy(np.ascontiguousarray(item))


def _like(given: Any, result: Tensor) -> Any:
    if isinstance(given, MetaTensor):
        return MetaTensor(result).copy_meta_from(given)
    return result if isinstance(given, Tensor) else result.numpy()


def _label_map(key: Hashable, item: Any) -> Tensor:
    given = _plain(item)
    if len(given) != 1:
        raise UserError(f"'{key}' has {len(given)} channels. Make labels one-hot after the recipe.")
    labels = given.int()
    if labels.amin() < 0 or (given.is_floating_point() and (labels != given).any()):
        raise UserError(f"'{key}' must hold whole numbers from 0. Resample labels with mode='nearest'.")
    return labels


def _shared_directions(items: dict[Hashable, Any]) -> np.ndarray:
    """A step along each axis of the grid that the items share. Without an affine, that is 1 mm in RAS."""
    for key, item in items.items():
        if not isinstance(item, Tensor | np.ndarray) or item.ndim not in (3, 4):
            raise UserError(f"'{key}' must be a loaded image with the shape [C, *space], in 2-D or 3-D.")
    first, *others = items
    shape = tuple(items[first].shape[1:])
    affines = [item.affine.cpu().numpy() for item in items.values() if isinstance(item, MetaTensor)]
    for key in others:
        if (other := tuple(items[key].shape[1:])) != shape:
            raise UserError(f"'{key}' has the size {list(other)}, and '{first}' has {list(shape)}.")
    if not affines:
        return np.eye(len(shape))
    if any(a.shape != affines[0].shape or np.abs(a - affines[0]).max() > SAME_GRID_MM for a in affines):
        raise UserError(f"The affines of {list(items)} differ. Put them on one grid with ResampleToMatchd.")
    return affines[0][:-1, : len(shape)]
