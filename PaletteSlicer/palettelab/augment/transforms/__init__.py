"""Every transform, by the name that recipes use."""

from palettelab.augment.transform import Transform
from palettelab.augment.transforms.bias import Bias
from palettelab.augment.transforms.call import Call
from palettelab.augment.transforms.deform import Deform
from palettelab.augment.transforms.degrade import Blur, LowResolution, Noise, NoiseInHounsfield, Smooth
from palettelab.augment.transforms.filters import Equalise, RandomConvolution, Scharr, Unsharp
from palettelab.augment.transforms.geometric import Flip, Mirror, Rotate, Scale, Shear, Shift
from palettelab.augment.transforms.palette import FlatFill, NoiseFill, Palette
from palettelab.augment.transforms.random_nets import Gin, Srcsm
from palettelab.augment.transforms.redistribute import Redistribute
from palettelab.augment.transforms.sfumato import Sfumato
from palettelab.augment.transforms.synthseg import SynthSeg
from palettelab.augment.transforms.tone import Brightness, Contrast, Function, Gamma, Invert

GROUPS: dict[str, tuple[type[Transform], ...]] = {
    "Synthesis": (Sfumato, Palette, NoiseFill, FlatFill, SynthSeg, Gin, Srcsm),
    "Spatial": (Rotate, Scale, Shift, Shear, Flip, Mirror, Deform),
    "Tone": (Brightness, Contrast, Gamma, Function, Invert, Equalise, Redistribute, Bias),
    "Filters and noise": (
        Scharr,
        Unsharp,
        RandomConvolution,
        Blur,
        Smooth,
        LowResolution,
        Noise,
        NoiseInHounsfield,
    ),
    "Other code": (Call,),
}
TRANSFORMS = {transform.name: transform for group in GROUPS.values() for transform in group}
