"""NGF maps and means, from Sobel gradients."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from palettelab.files import UserError
from palettelab.metrics.labelmaps import Box, bounding_box
from palettelab.ngf.roi import standard_roi
from palettelab.tensors.curves import moments
from palettelab.tensors.primitives import finite, from_array, new_volume, slabs

EPSILON = 1e-5
FEWEST_ROI_VOXELS = 200
Image = np.ndarray | Tensor


@dataclass(frozen=True)
class Similarity:
    """`map` covers the whole image; `mean` covers the ROI, and is None where that is too small."""

    mean: float | None
    map: Tensor | None


class Texture:
    """A source image with its ROI, ready to be compared with any number of variants."""

    def __init__(self, source: Image, ct: bool | None = None) -> None:
        self._shape = _spatial_shape(source)
        # NGF does not depend on the order of the axes, so work in the order that the voxels lie in memory.
        self._reversed = isinstance(source, np.ndarray) and source.flags.f_contiguous
        self._source = self._tensor(source)
        if not math.isfinite(sd := float(moments(self._source)[1])):
            self._source = finite(self._source)
            sd = float(moments(self._source)[1])
        self._variance = sd**2 or 1.0
        roi = standard_roi(self._source.cpu().numpy(), ct)
        self._roi = torch.from_numpy(roi.view(np.uint8)).to(self._source.device)
        self.roi_voxels = int(np.count_nonzero(roi))
        self.chance = 1 / len(self._shape)

    @property
    def roi(self) -> np.ndarray:
        """The ROI in the source's axis order, without its axes of length 1."""
        roi = self._roi.cpu().numpy().view(bool)
        return roi.T if self._reversed else roi

    def compare(self, variant: Image, with_map: bool = True) -> Similarity:
        if _spatial_shape(variant) != self._shape:
            raise UserError(
                f"The variant has shape {tuple(variant.shape)}, but the source has {self._shape}."
            )
        other = self._tensor(variant).to(self._source.device)
        total, whole = self._measure(other, with_map)
        if math.isnan(total):
            total, whole = self._measure(finite(other), with_map)
        if whole is not None:
            whole = (whole.permute(*reversed(range(whole.ndim))) if self._reversed else whole).reshape(
                variant.shape
            )
        return Similarity(total / self.roi_voxels if self.roi_voxels >= FEWEST_ROI_VOXELS else None, whole)

    def _measure(self, other: Tensor, with_map: bool) -> tuple[float, Tensor | None]:
        whole = new_volume(other.shape, other, zeros=True) if with_map else None
        sums = [other.new_zeros(())]
        for part in slabs(other, thinnest=4):
            if box := self._worth_measuring(part, with_map):
                ours, theirs = _sobel(self._source, box), _sobel(other, box)
                # Scaling epsilon with the source is the same as z-scoring it.
                norms = _dot(ours, ours, EPSILON**2 * self._variance).mul_(_dot(theirs, theirs, EPSILON**2))
                agreement = _dot(ours, theirs, 0).square_()
                values = torch.div(agreement, norms, out=agreement if whole is None else whole[box])
                sums.append(norms.copy_(self._roi[box]).mul_(values).sum())
        return float(torch.stack(sums).double().sum()), whole

    def _worth_measuring(self, part: slice, with_map: bool) -> Box | None:
        """The box in a slab outside which there is no ROI or, for a map, the source is flat and NGF 0."""
        if not self._source.is_cpu:
            return (part, *(slice(0, length) for length in self._source.shape[1:]))
        if with_map:
            near = self._source.numpy()[max(0, part.start - 1) : part.stop + 1]
            needed = (near != near.flat[0]).view(np.uint8).max(0)
        else:
            needed = self._roi[part].numpy().max(0)
        if not (box := bounding_box(needed)):
            return None
        sides = zip(box, needed.shape, strict=True)
        return (part, *(slice(max(0, side.start - 1), min(length, side.stop + 1)) for side, length in sides))

    def _tensor(self, image: Image) -> Tensor:
        if isinstance(image, np.ndarray):
            return from_array(image.squeeze().T if self._reversed else image.squeeze())
        tensor = image.detach().squeeze().float()
        return (tensor.permute(*reversed(range(tensor.ndim))) if self._reversed else tensor).contiguous()


def _spatial_shape(image: Image) -> tuple[int, ...]:
    if not isinstance(image, Image):
        raise UserError("NGF takes arrays or tensors. For a volume, pass its `.array`.")
    shape = tuple(length for length in image.shape if length != 1)
    if len(shape) not in (2, 3) or 0 in shape:
        raise UserError(f"NGF needs one 2-D or 3-D image, not the shape {tuple(image.shape)}.")
    return shape


def _sobel(image: Tensor, box: Box) -> list[Tensor]:
    """The gradient inside a box, with the image's edge repeated beyond it."""
    wider = [slice(max(0, side.start - 1), side.stop + 1) for side in box]
    ends = [
        (int(side.start == 0), int(side.stop == length))
        for side, length in zip(box, image.shape, strict=True)
    ]
    padded = image[tuple(wider)]
    if any(padding := [end for pair in reversed(ends) for end in pair]):
        padded = functional.pad(padded[None], padding, mode="replicate")[0]
    gradients = []
    for direction in range(image.ndim):
        # Differences come first: they are exact where the image is nearly flat, and NGF is touchy there.
        gradient = _shifted(padded, direction, 2) - _shifted(padded, direction, 0)
        for axis in range(image.ndim):
            if axis != direction:
                before, centre, after = (_shifted(gradient, axis, start) for start in range(3))
                gradient = (before + after).add_(centre, alpha=2)
        gradients.append(gradient)
    return gradients


def _shifted(tensor: Tensor, axis: int, start: int) -> Tensor:
    return tensor.narrow(axis, start, tensor.shape[axis] - 2)


def _dot(first: list[Tensor], second: list[Tensor], plus: float) -> Tensor:
    total = torch.addcmul(first[0].new_full((), plus), first[0], second[0])
    for one, other in zip(first[1:], second[1:], strict=True):
        total.addcmul_(one, other)
    return total
