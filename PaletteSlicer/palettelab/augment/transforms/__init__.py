"""Every transform, by the name that recipes use."""

from palettelab.augment.transform import Transform
from palettelab.augment.transforms.degrade import Blur, LowResolution, Noise
from palettelab.augment.transforms.geometric import Mirror, Rotate, Scale
from palettelab.augment.transforms.palette import Palette
from palettelab.augment.transforms.tone import Brightness, Contrast, Gamma

TRANSFORMS: dict[str, type[Transform]] = {
    transform.name: transform
    for transform in (Rotate, Scale, Mirror, Palette, Noise, Blur, Brightness, Gamma, Contrast, LowResolution)
}
