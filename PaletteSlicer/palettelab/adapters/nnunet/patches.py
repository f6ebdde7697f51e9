"""A recipe as a transform of nnU-Net's patches, and what nnU-Net must know of its movements."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from palettelab.adapters.axes import Axes
from palettelab.augment.pipeline import Pipeline
from palettelab.augment.transform import Context, Spatial, Transform
from palettelab.augment.transforms.geometric import Flip, Mirror

OUTSIDE, INSIDE, IGNORED = range(3)
TRIALS = 100
TRIAL_LENGTH = 16
COVERED = 0.9  # of the draws that reach beyond a patch; the rest have corners that count as padding


@dataclass(frozen=True)
class PatchTransform:
    """Cuts the augmented patch from the middle of a larger one. `shape` and `context` are in RAS order."""

    pipeline: Pipeline
    axes: Axes
    shape: tuple[int, ...]
    context: Context
    masked_channels: tuple[int, ...] = ()
    ignore_label: int | None = None

    def __call__(self, image: Tensor, segmentation: Tensor) -> dict[str, Tensor]:
        # nnU-Net seeds NumPy's global generator afresh in each worker, and not torch's.
        key = tuple(np.random.randint(2**31, size=2).tolist())
        image, given = self.axes.to_ras(image), self.axes.to_ras(segmentation)
        labels = given.clamp(min=0)
        if self.ignore_label is not None:
            labels.masked_fill_(labels == self.ignore_label, 0)
        patch, moved = self._cut(image, labels, key)
        assert moved is not None
        if self.masked_channels or self.ignore_label is not None:
            marks, patch = self._moved_marks(image, given, key), patch.clone()
            for channel in self.masked_channels:
                patch[channel].masked_fill_(marks[0] == OUTSIDE, 0)
            if self.ignore_label is not None:
                moved = moved.masked_fill(marks == IGNORED, self.ignore_label)
        return {"image": self.axes.from_ras(patch), "segmentation": self.axes.from_ras(moved)}

    def without_mirrors(self) -> "PatchTransform":
        return self._keeping(lambda step: not isinstance(step, Mirror | Flip))

    def mirrored_axes(self) -> tuple[int, ...]:
        """Those of nnU-Net's axes along which training mirrors a patch and keeps its labels' values."""
        mirrors = replace(
            self._keeping(lambda step: isinstance(step, Mirror | Flip)), shape=(2,) * len(self.shape)
        )
        mirrored = mirrors._trials(np.indices(mirrors.shape))[:, :, 0].max(0) > 0
        mirrored[0] &= not self.context.pairs  # nnU-Net's predictor would not swap the pairs back
        return tuple(sorted(axis for axis, used in zip(self.axes.order, mirrored, strict=True) if used))

    def source_shape(self) -> tuple[int, ...]:
        """The size, in nnU-Net's order, of the larger patch. It comes from trials on a coarser grid."""
        shape, coarser = np.array(self.shape), max(self.shape) / TRIAL_LENGTH
        small = np.maximum(2, np.rint(shape / coarser)).astype(int)
        moves = replace(
            self._keeping(lambda step: isinstance(step, Spatial)),
            shape=tuple(small.tolist()),
            context=replace(self.context, spacing=tuple(step * coarser for step in self.context.spacing)),
        )
        offsets = [np.abs(np.arange(length) - (length - 1) / 2) for length in small + 2 * TRIAL_LENGTH]
        growth = 2 * moves._trials(np.stack(np.meshgrid(*offsets, indexing="ij"))).max(2) / (small - 1)
        if len(beyond := growth[(growth > 1.001).any(1)]):
            spare = np.maximum(0, np.quantile(beyond, COVERED, axis=0).round(3) - 1)
            shape += 2 * np.ceil(shape * spare / 2).astype(int)
        return tuple(shape[np.argsort(self.axes.order)].tolist())

    def _moved_marks(self, image: Tensor, segmentation: Tensor, key: tuple[int, ...]) -> Tensor:
        """nnU-Net's -1 and ignore labels move on their own, or synthesis would paint them as structures."""
        marks = torch.full_like(segmentation, INSIDE, dtype=torch.uint8).masked_fill_(
            segmentation < 0, OUTSIDE
        )
        if self.ignore_label is not None:
            marks.masked_fill_(segmentation == self.ignore_label, IGNORED)
        unswapped = replace(self.context, pairs=None if self.context.pairs is None else ())
        _, moved = replace(self, pipeline=self.pipeline.movements(), context=unswapped)._cut(
            image[:1], marks, key
        )
        assert moved is not None
        return moved

    def _keeping(self, wanted: Callable[[Transform], bool]) -> "PatchTransform":
        return replace(
            self, pipeline=replace(self.pipeline, steps=tuple(filter(wanted, self.pipeline.steps)))
        )

    def _trials(self, ramps: np.ndarray) -> np.ndarray:
        """Draws of an image whose channels are coordinates, as [trial, axis, voxel]."""
        image = torch.from_numpy(ramps).float()
        return (
            torch.stack([self._cut(image, None, (trial,))[0] for trial in range(TRIALS)]).flatten(2).numpy()
        )

    def _cut(
        self, image: Tensor, labels: Tensor | None, key: tuple[int, ...]
    ) -> tuple[Tensor, Tensor | None]:
        corner = [(have - want) // 2 for have, want in zip(image.shape[1:], self.shape, strict=True)]
        return self.pipeline.patch(image, labels, corner, self.shape, key, self.context, image.device)
