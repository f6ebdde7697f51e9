"""The recipes that have a name: bases, and the steps that methods add to them."""

from typing import NamedTuple

from palettelab.augment.transform import Transform
from palettelab.augment.transforms.bias import Bias
from palettelab.augment.transforms.degrade import Blur, LowResolution, Noise, Smooth
from palettelab.augment.transforms.filters import Equalise, RandomConvolution, Scharr, Unsharp
from palettelab.augment.transforms.geometric import Flip, Mirror, Rotate, Scale, Shear, Shift
from palettelab.augment.transforms.palette import FlatFill, NoiseFill, Palette
from palettelab.augment.transforms.random_nets import Gin, Srcsm
from palettelab.augment.transforms.redistribute import Redistribute
from palettelab.augment.transforms.sfumato import Sfumato
from palettelab.augment.transforms.synthseg import SynthSeg
from palettelab.augment.transforms.tone import Brightness, Contrast, Function, Gamma, Invert

_TONES = (Brightness(p=0.15), Gamma(p=0.3), Gamma(p=0.1, inverted=True), Contrast(p=0.15))

BASES: dict[str, tuple[Transform, ...]] = {
    "none": (),
    "baseline": (
        Rotate(p=0.2),
        Scale(p=0.2),
        Mirror(),
        Noise(p=0.1),
        Blur(p=0.2, channel_p=0.5),
        *_TONES,
        LowResolution(p=0.25, channel_p=0.5),
    ),
    "sharp": (
        Rotate(p=0.4, degrees=20),
        Scale(p=0.5, factor=(0.75, 1.3)),
        Flip(p=0.5),
        Mirror(p=0.5),
        Noise(p=0.1),
        *_TONES,
    ),
    "auglab": (
        Rotate(p=0.2),
        Scale(p=0.2),
        Flip(p=0.5),
        Invert(p=0.25),
        Equalise(p=0.25),
        Redistribute(p=0.4),
        Scharr(p=0.25),
        Unsharp(p=0.25),
        RandomConvolution(p=0.2),
        Noise(p=0.1, sd=(0, 1)),
        Smooth(p=0.2),
        *_TONES,
        *(Function(p=0.1, curve=curve) for curve in ("log", "sqrt", "sin", "exp", "logistic")),
        LowResolution(p=0.25),
        Bias(p=0.15),
    ),
}


class BuiltIn(NamedTuple):
    about: str
    base: str
    step: Transform | None = None


BUILT_IN = {
    "none": BuiltIn("Base: no augmentation", "none"),
    "baseline": BuiltIn("Base: nnU-Net's default augmentation", "baseline"),
    "auglab": BuiltIn("Base: AugLab's strong filters and tone curves", "auglab"),
    "sharp": BuiltIn("Base: more rotation and scaling than baseline, and no blur", "sharp"),
    "sfumato": BuiltIn("Sfumato: labels fade into their surroundings, or glow", "sharp", Sfumato(p=0.5)),
    "palette": BuiltIn("PALETTE: new contrasts with the scan's own texture", "baseline", Palette(p=0.5)),
    "kmeans": BuiltIn(
        "Intensity clusters filled with noise", "baseline", NoiseFill(p=0.5, split_p=0, label_p=0)
    ),
    "kmeans-labels": BuiltIn("The same, with labels refilled", "baseline", NoiseFill(p=0.5, split_p=0)),
    "noise-fill": BuiltIn("PALETTE's regions filled with noise", "baseline", NoiseFill(p=0.5)),
    "noise-fill-v2": BuiltIn(
        "The same as published, with one fill for a whole label",
        "baseline",
        NoiseFill(p=0.5, split_labels=False),
    ),
    "flat-fill": BuiltIn("PALETTE's regions, each one flat level", "baseline", FlatFill(p=0.5)),
    "synthseg": BuiltIn("SynthSeg: painted from the labels, which should be dense", "baseline", SynthSeg()),
    "synthseg-em": BuiltIn("SynthSeg, with labels split by real intensity", "baseline", SynthSeg(em=True)),
    "gin": BuiltIn("GIN: a random shallow network", "baseline", Gin()),
    "srcsm": BuiltIn("SRCSM: a random network per label, and matching at test time", "baseline", Srcsm()),
    "ct-rotate": BuiltIn("CT screening: rotation by up to 10°", "none", Rotate(p=0.5, degrees=10)),
    "ct-scale": BuiltIn("CT screening: scale 0.9 to 1.1", "none", Scale(p=0.5, factor=(0.9, 1.1))),
    "ct-shift": BuiltIn("CT screening: shift by up to 10%", "none", Shift(p=0.5)),
    "ct-shear": BuiltIn("CT screening: shear by up to 5°", "none", Shear(p=0.5)),
    "ct-noise": BuiltIn("CT screening: noise of SD 0.05", "none", Noise(p=0.5, sd=(0.05, 0.05))),
    "ct-blur": BuiltIn("CT screening: blur of 0.5 to 1 voxel", "none", Blur(p=0.2)),
    "ct-brightness": BuiltIn("CT screening: brightness 0.75 to 1.25", "none", Brightness(p=0.15)),
    "ct-contrast": BuiltIn("CT screening: contrast 0.75 to 1.25", "none", Contrast(p=0.15)),
    "ct-gamma": BuiltIn("CT screening: gamma 0.7 to 1.5", "none", Gamma(p=0.2)),
}
