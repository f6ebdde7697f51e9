"""smauglab's form of each of our steps, with the same settings, as a function of images and labels."""

from collections.abc import Callable
from typing import Any

from smauglab.transforms.gpu import contrast, fromSeg, spatial
from smauglab.transforms.gpu.base import AugmentationSequentialCustom
from smauglab.transforms.synthseg.transforms import RandomSynthSegGPU
from torch import Tensor

from palettelab.augment.transform import Transform

Peer = Callable[[Tensor, Tensor], Any]
_FUNCTIONS = {"log": "Log1p", "sqrt": "Sqrt", "sin": "Sin", "exp": "Exp", "logistic": "Sigmoid"}
_MAKERS: dict[str, Callable[[Any], Any]] = {
    "rotate": lambda step: affine(degrees=step.degrees),
    "scale": lambda step: affine(scale=step.factor),
    "shift": lambda step: affine(translate=(step.share,) * 3),
    "shear": lambda step: affine(shears=(-step.degrees, step.degrees) * 3),
    "flip": lambda step: spatial.RandomFlipTransformGPU(),
    "mirror": lambda step: spatial.RandomFlipTransformGPU(flip_axis=(0, 1, 2)),
    "invert": lambda step: contrast.RandomInverseGPU(retain_stats=True),
    "equalise": lambda step: contrast.RandomHistogramEqualizationGPU(retain_stats=True, mix_prob=step.mix_p),
    "redistribute": lambda step: fromSeg.RandomRedistributeSegGPU(in_seg=step.confine_p),
    "scharr": lambda step: contrast.RandomScharrGPU(mix_prob=step.mix_p),
    "unsharp": lambda step: contrast.RandomUnsharpMaskGPU(mix_prob=step.mix_p),
    "random-convolution": lambda step: contrast.RandomRandConvGPU(
        kernel_sizes=step.widths, mix_prob=step.mix_p, retain_stats=True
    ),
    "noise": lambda step: contrast.RandomGaussianNoiseGPU(std=step.sd[1]),
    "smooth": lambda step: contrast.RandomGaussianBlurGPU(),
    "brightness": lambda step: contrast.RandomBrightnessGPU(step.factor),
    "contrast": lambda step: contrast.RandomContrastGPU(step.factor),
    "gamma": lambda step: (contrast.RandomInvGammaGPU if step.inverted else contrast.RandomGammaGPU)(
        step.exponent, retain_stats=True
    ),
    "function": lambda step: getattr(contrast, f"Random{_FUNCTIONS[step.curve]}GPU")(retain_stats=True),
    "low-resolution": lambda step: spatial.RandomAcqTransformGPU(scale=step.factor),
    "bias": lambda step: contrast.RandomBiasFieldGPU(step.coefficient, step.degree, retain_stats=True),
    "synthseg": lambda step: RandomSynthSegGPU(
        p=1.0, em_label_completion=step.em, apply_affine=False, apply_nonlinear=False, flipping=False
    ),
}


def affine(**ranges: Any) -> Any:
    still = {"degrees": 0, "translate": (0, 0, 0), "scale": (1, 1), "shears": (0,) * 6}
    return spatial.RandomAffineGPU(**{**still, **ranges}, p=1.0)


def chain(*transforms: Any) -> Peer:
    return AugmentationSequentialCustom(*transforms, data_keys=["input", "mask"])


def transform_like(step: Transform) -> Any:
    """None where smauglab has no such step. It always applies."""
    return _MAKERS[step.name](step) if step.name in _MAKERS else None
