"""The template that the built-in preprocessing aligns scans to."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from palettelab.data.volume import Volume
from palettelab.files import UserError
from palettelab.probe.preprocess.brain import MNI_ORIGIN, MNI_SHAPE, read_brain, read_mask

LARGEST_BRAIN = 2.5e6  # cubic millimetres; MNI152's has 1.9e6, and a head twice that
MARGIN = 8


@dataclass(frozen=True)
class Template:
    image: Volume
    mask: np.ndarray

    @property
    def centre(self) -> np.ndarray:
        """Of the brain, in RAS millimetres."""
        return (self.image.affine @ [*(2 * np.argwhere(self.mask[::2, ::2, ::2]).mean(0)), 1])[:3]


def read_template(path: Path | None, mask: Path | None) -> Template:
    """Without a path, nilearn's MNI152 brain on the grid of ICBM 2009c."""
    image = read_brain(path).image if path else _mni152()
    if mask:
        return Template(image, read_mask(mask, image))
    inside = image.array > 0
    if inside.sum() * np.prod(image.spacing) > LARGEST_BRAIN:
        raise UserError(f"{path}: this template shows more than a brain. Give its brain as template_mask.")
    return Template(image, inside)


def _mni152() -> Volume:
    from nilearn.datasets import load_mni152_template

    source, affine = load_mni152_template(resolution=1), np.eye(4)
    affine[:3, 3] = MNI_ORIGIN
    # The two grids differ by a few whole voxels.
    corner = np.rint(MNI_ORIGIN - source.affine[:3, 3]).astype(int) + MARGIN
    box = tuple(slice(start, start + length) for start, length in zip(corner, MNI_SHAPE, strict=True))
    return Volume(np.pad(source.get_fdata(dtype=np.float32), MARGIN)[box], affine, "MNI152")
