"""Each published encoder's own preparation of a scan, as [channels, *space], and a scan's variants."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from palettelab.augment.foreground import Foreground
from palettelab.augment.recipes import recipe
from palettelab.augment.resample import cut_patch, resize
from palettelab.files import UserError
from palettelab.metrics.labelmaps import bounding_box
from palettelab.probe.preprocess.brain import MNI_SHAPE, Brain
from palettelab.tensors.primitives import from_array

CROP_CORNER, CROP = (1, 19, 10), (192, 192, 150)  # 3D-Neuro-SimCLR's, on the MNI grid


def z_scored(brain: Brain, shape: tuple[int, ...], copies: int = 1) -> Tensor:
    """Over the whole volume, background included."""
    image = resize(from_array(brain.image.array), shape)
    return ((image - image.mean()) / (image.std() + 1e-6)).expand(copies, *shape)


def grey_matter(brain: Brain) -> Tensor:
    """In the order that CAT12 stores it, whose first axis runs to the left."""
    return resize(from_array(brain.image.array[::-1]), (121, 128, 121))[None]


def masked_crop(brain: Brain) -> Tensor:
    """A scan on any grid but the authors' is brought to 1 mm, and cropped around its brain."""
    image = from_array(brain.image.array)
    mask = Foreground.of(image).mask(image) if brain.mask is None else from_array(brain.mask)
    corner: tuple[int, ...] = CROP_CORNER
    if not np.allclose(brain.image.spacing, 1, atol=0.01):
        shape = np.rint(np.multiply(image.shape, brain.image.spacing)).astype(int).tolist()
        if np.prod(shape) > 2**28:
            raise UserError(f"{brain.image.name}: spans far more than a head. Check its voxel size.")
        image, mask = resize(image, shape), (resize(mask, shape) > 0.5).float()
    if image.shape != MNI_SHAPE and (box := bounding_box(mask.numpy())):
        corner = tuple((side.start + side.stop - n) // 2 for side, n in zip(box, CROP, strict=True))
    image, mask = (cut_patch(part[None], corner, CROP, None, image.device) for part in (image, mask))
    tissue = image[mask > 0].double()
    if not len(tissue) or tissue.min() == tissue.max():
        raise UserError(f"{brain.image.name}: there is no brain in the encoder's crop.")
    return ((image - tissue.mean()) / tissue.std(correction=0) * mask).permute(0, 3, 2, 1)


def palette_variant(brain: Brain, seed: int) -> Brain:
    """The scan in another contrast, with its own background, and its tissue's own mean and SD.

    PALETTE leaves the background at the tissue's mean, and an encoder should not be judged on that.
    """
    image = from_array(brain.image.array)
    tissue = Foreground.of(image).mask(image) > 0
    painted = recipe("palette")(image[None, None], seed=seed, spacing=brain.image.spacing)[0][0, 0]
    sd, mean = torch.std_mean(image[tissue], correction=0)
    variant = torch.where(tissue, painted * sd + mean, image)
    return replace(brain, image=replace(brain.image, array=variant.numpy()))
