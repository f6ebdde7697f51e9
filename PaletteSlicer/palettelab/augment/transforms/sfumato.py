"""Sfumato: structures fade into their surroundings, or glow, in a scan that still looks like a scan."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from palettelab.augment.foreground import Foreground
from palettelab.augment.label_map import LabelMap
from palettelab.augment.resample import resize
from palettelab.augment.transform import (
    Context,
    FactorRange,
    Intensity,
    Ordered,
    Probability,
    Size,
    SizeRange,
    new_seed,
)
from palettelab.tensors.blur import blur_
from palettelab.tensors.curves import TINY, follow_
from palettelab.tensors.primitives import copy_of, look_up, send, sum_by, worth_visiting

EDGE_SIGMAS, DETAIL_SIGMA = (0.6, 1.2), 0.7  # in voxels of the finest axis
EDGE_REACH = 1.5  # the fade is whole from two thirds of the soft mask, since partial volumes lie beyond it
GLOW_SPREAD, GLOW_GRAIN, DARK_GLOW_P = 0.6, 5, 0.3
CURVE_POINTS = 256
Gain = Annotated[float, Field(ge=-10, le=10)]
Knots = Annotated[int, Field(ge=2, le=16)]


@dataclass(frozen=True)
class Curve:
    """Straight lines between `levels` at `places`, along a blend of intensity and, by `ranked`, its rank."""

    places: np.ndarray
    levels: np.ndarray
    ranked: float


@dataclass(frozen=True)
class SfumatoDraw:
    """`glow` is 0 where there is none."""

    gain: float
    shift: float
    edge: float
    curve: Curve
    curved: bool
    glow: float
    glow_sigma: float
    seed: int


class Sfumato(Intensity):
    """Fades or reverses labels' contrast with their surroundings. At times adds a tone curve, or a glow."""

    name = "sfumato"
    synthesis = True
    label_p: Probability = Field(0.5, description="Chance that a label is chosen. One always is.")
    gain: Annotated[tuple[Gain, Gain], Ordered] = Field(
        (-1.0, -0.1), description="Their new contrast, where 1 is the scan's own and 0 is none."
    )
    shift_sd: Size = Field(0.2, description="Of a shift of their level, in the units of a z-scored image.")
    curve_p: Probability = Field(0.5, description="Chance of a tone curve. Without labels, it is certain.")
    knots: Annotated[tuple[Knots, Knots], Ordered] = Field((2, 5), description="Random levels on that curve.")
    glow_p: Probability = Field(0.15, description="Chance that they glow unevenly, in a blurred image.")
    glow: FactorRange = Field((1.0, 10.0), description="Its strength in those units, drawn log-uniformly.")
    glow_blur: SizeRange = Field((0.5, 2.0), description="That blur, in voxels of the finest axis.")

    def without_blur(self) -> "Sfumato":
        return self.model_copy(update={"glow_blur": (0.0, 0.0)})

    def draw(self, rng: np.random.Generator, ndim: int) -> SfumatoDraw:
        knots = int(rng.integers(*self.knots, endpoint=True))
        places = (np.arange(knots) + np.pad(rng.uniform(-0.45, 0.45, knots - 2), 1)) / (knots - 1)
        glow = np.exp(rng.uniform(*np.log(self.glow))) * (-1 if rng.random() < DARK_GLOW_P else 1)
        return SfumatoDraw(
            gain=rng.uniform(*self.gain),
            shift=rng.normal(0, self.shift_sd),
            edge=rng.uniform(*EDGE_SIGMAS),
            curve=Curve(places, rng.random(knots), rng.random()),
            curved=rng.random() < self.curve_p,
            glow=glow * (rng.random() < self.glow_p),
            glow_sigma=rng.uniform(*self.glow_blur),
            seed=new_seed(rng),
        )

    def apply(self, image: Tensor, labels: Tensor | None, drawn: SfumatoDraw, context: Context) -> Tensor:
        foreground = Foreground.of(image)
        if labels is None:
            return _curved_(copy_of(image), image, foreground, drawn.curve)
        rng, tissue = np.random.default_rng(drawn.seed), foreground.mask(image)
        chosen = self._choose(LabelMap(labels, image, context), rng).mul_(tissue)
        spacing = np.array(context.spacing)
        unit = spacing.min(where=np.greater(image.shape, 1), initial=spacing.max()) / spacing
        painted = _faded(image, chosen, tissue, drawn, unit)
        if drawn.curved:
            painted = _curved_(painted, image, foreground, drawn.curve)
        if drawn.glow:
            nodes = np.ceil(image.shape / np.maximum(1, GLOW_GRAIN * unit)).astype(int)
            uneven = resize(send(rng.normal(0, GLOW_SPREAD, nodes), image), image.shape).exp_()
            blur_(painted.addcmul_(chosen, uneven, value=drawn.glow), drawn.glow_sigma * unit)
            foreground.standardise_(painted, image)
        return painted

    def _choose(self, labels: LabelMap, rng: np.random.Generator) -> Tensor:
        """1 in the chosen labels, and 0 elsewhere."""
        chances = send(rng.random(labels.count), labels.sizes, torch.float32)
        chances[0] = torch.inf
        chances.masked_fill_(labels.sizes == 0, torch.inf)
        chosen = chances <= chances.amin().clamp(self.label_p, 1)
        return look_up(chosen.float(), labels.classes(labels.labels))


def _faded(image: Tensor, chosen: Tensor, tissue: Tensor, drawn: SfumatoDraw, unit: np.ndarray) -> Tensor:
    """Only the smooth part of the contrast changes, so that a faded structure keeps the scan's noise."""
    soft = blur_(copy_of(chosen), drawn.edge * unit).mul_(tissue)
    around = ((soft > 0) & (chosen == 0)).view(-1)
    places = worth_visiting(around)
    values = look_up(image.view(-1), places).where(look_up(around, places), torch.nan)
    surroundings = values.nanmedian().nan_to_num()
    contrast = blur_(copy_of(image), DETAIL_SIGMA * unit).sub_(surroundings)
    change = contrast.mul_((soft * EDGE_REACH).clamp_(max=1)).mul_(drawn.gain - 1)
    return change.add_(soft, alpha=drawn.shift).add_(image)


def _curved_(painted: Tensor, image: Tensor, foreground: Foreground, curve: Curve) -> Tensor:
    """The curve spans the range of the image's tissue, and the result is z-scored."""
    low, high = foreground.tissue_range()
    positions = painted.sub_(low).mul_(CURVE_POINTS / (high - low).clamp(min=TINY)).clamp_(0, CURVE_POINTS)
    sample = look_up(positions.view(-1), foreground.positions).ceil_()
    below = sum_by(sample, foreground.mask(foreground.values), CURVE_POINTS + 1).cumsum(0)
    along = send(np.linspace(0, 1, CURVE_POINTS + 1), image).lerp_(
        below / below[-1].clamp(min=1), curve.ranked
    )
    starts, widths, rises = send(np.stack([curve.places[:-1], *np.diff([curve.places, curve.levels])]), image)
    knots = ((along[:, None] - starts) / widths).clamp_(0, 1) @ rises
    return foreground.standardise_(follow_(positions, knots), image)
