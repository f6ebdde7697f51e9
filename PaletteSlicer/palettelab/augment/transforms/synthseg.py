"""SynthSeg: an image painted from the labels alone."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from palettelab.augment.foreground import Foreground, normalise
from palettelab.augment.label_map import LabelMap
from palettelab.augment.mixture import binned, histograms, likeliest_components
from palettelab.augment.transform import Context, Intensity, Ordered, Probability, new_seed
from palettelab.tensors.curves import power_, standardise_, unit_range
from palettelab.tensors.primitives import gaussian_noise, map_by, send, slabs
from palettelab.tensors.separable import along_axes, blurring, resizing, stretching

MOST_COMPONENTS = 16
TISSUE, DARK = (250, 30), (15, 5)  # the largest mean and SD
BRIGHTEST = 300
NATIVE_SIGMA = 0.5
Components = Annotated[int, Field(ge=1, le=MOST_COMPONENTS)]
Millimetres = Annotated[float, Field(gt=0, le=100)]


@dataclass(frozen=True)
class SynthSegDraw:
    """`coarsest` has each axis's worst resolution in mm, and `loss` and `thickness` the way there, 0 to 1."""

    background_limits: tuple[int, int]
    background_components: int
    bias_sd: float
    exponent: float
    coarsest: np.ndarray
    loss: float
    thickness: np.ndarray
    label_seed: int
    noise_seed: int


class SynthSeg(Intensity):
    """Paints each label with Gaussian noise, then adds a bias field, a gamma and a coarser acquisition."""

    name = "synthseg"
    synthesis = any_scale = True
    em: bool = Field(
        False, description="First split each label by a Gaussian mixture of its real intensities."
    )
    components: Components = Field(2, description="With EM, of a label.")
    background_components: Annotated[tuple[Components, Components], Ordered] = Field(
        (3, 10), description="With EM, of the background."
    )
    bias_sd: float = Field(
        0.7, ge=0, le=5, description="The log bias field's SD is drawn between 0 and this."
    )
    bias_nodes: float = Field(0.025, gt=0, le=1, description="Of that field, per voxel along an axis.")
    gamma_sd: float = Field(0.5, ge=0, le=1, description="Of the logarithm of the exponent.")
    resolution: bool = Field(True, description="Blur, and simulate a coarser acquisition.")
    native_p: Probability = Field(0.05, description="Chance that the scan's own resolution is kept.")
    isotropic_p: Probability = Field(0.1, description="Chance that all axes get coarser, and not just one.")
    coarsest_isotropic: Millimetres = Field(4, description="In mm, for all axes.")
    coarsest_axis: Millimetres = Field(8, description="In mm, for one axis.")

    def without_blur(self) -> "SynthSeg":
        return self.model_copy(update={"resolution": False})

    def draw(self, rng: np.random.Generator, ndim: int) -> SynthSegDraw:
        darkness, isotropic, native = rng.random(3)
        one_axis = self.coarsest_axis * np.eye(ndim)[rng.integers(ndim)]
        coarsest = np.full(ndim, self.coarsest_isotropic) if isotropic < self.isotropic_p else one_axis
        return SynthSegDraw(
            background_limits=TISSUE if self.em or darkness >= 0.3 else DARK if darkness >= 0.05 else (0, 0),
            background_components=int(rng.integers(*self.background_components, endpoint=True)),
            bias_sd=rng.uniform(0, self.bias_sd),
            exponent=math.exp(rng.normal(0, self.gamma_sd)),
            coarsest=coarsest * (native >= self.native_p),
            loss=rng.random(),
            thickness=rng.random(ndim),
            label_seed=new_seed(rng),
            noise_seed=new_seed(rng),
        )

    def apply(self, image: Tensor, labels: Tensor | None, drawn: SynthSegDraw, context: Context) -> Tensor:
        rng = np.random.default_rng(drawn.label_seed)
        nodes = rng.normal(0, drawn.bias_sd, [max(2, math.ceil(self.bias_nodes * n)) for n in image.shape])
        painted = self._paint(image, LabelMap(labels, image, context), drawn, rng)
        painted *= along_axes(send(nodes, image), list(map(stretching, image.shape, nodes.shape))).exp_()
        painted = power_(unit_range(painted.clamp_(0, BRIGHTEST)), drawn.exponent)
        if self.resolution:
            # Denormal numbers would slow every sum that they enter.
            painted = _acquire(painted.clamp_(min=1e-20), drawn, context.spacing)
        return standardise_(painted) if any(drawn.background_limits) else normalise(painted)

    def _paint(
        self, image: Tensor, regions: LabelMap, drawn: SynthSegDraw, rng: np.random.Generator
    ) -> Tensor:
        limits = np.array([drawn.background_limits, *[TISSUE] * (regions.count - 1)])
        gaussians = rng.random((regions.count, MOST_COMPONENTS, 2)) * limits[:, None]
        table = torch.view_as_complex(send(gaussians, image))
        if self.em:
            indices = list(binned(Foreground.of(image).above_background(image), regions))
            counts = histograms(indices, regions.count)
            fits = ((counts[:1], drawn.background_components), (counts[1:], self.components))
            table = table.gather(1, torch.cat([likeliest_components(*fit) for fit in fits])).view(-1)
        else:
            classes, table = regions.class_map(), table[:, 0]
            indices = [classes[part] for part in slabs(image)]
        painted = gaussian_noise(image, drawn.noise_seed)
        for part, index in zip(slabs(image), indices, strict=True):
            map_by(table, index, painted[part], out=painted[part])
        return painted


def _acquire(image: Tensor, drawn: SynthSegDraw, spacing: tuple[float, ...]) -> Tensor:
    """Blur by the slices' thickness, keep the nearest voxel to each slice, and enlarge again."""
    steps = np.array(spacing)
    finest = min((step for step, length in zip(steps, image.shape, strict=True) if length > 1), default=1)
    resolutions = finest + drawn.loss * np.maximum(drawn.coarsest - finest, 0)
    factors = np.maximum(resolutions / steps, 1)
    sigmas = np.where(factors > 1, 0.75 * (1 + drawn.thickness * (factors - 1)), NATIVE_SIGMA)
    trips = []
    for length, factor, sigma in zip(image.shape, factors, sigmas, strict=True):
        count = max(1, round(length / factor))
        kept = ((np.arange(count) + 0.5) * length / count).astype(int)
        trips.append((blurring(kept, length, sigma), resizing(length, count)))
    down, up = zip(*trips, strict=True)
    return along_axes(along_axes(image, down), up)
