"""Small simulated scans and cohorts for the tests."""

import nibabel as nib
import numpy as np
from scipy import ndimage

LEVELS = {"T1w": (100, 190), "T2w": (150, 60)}


def phantom(seed=0, shape=(26, 30, 24), contrast="T1w", label=1):
    """A textured ellipsoid on zero, with one ball inside it, and the ball's labels."""
    rng = np.random.default_rng(seed)
    grid = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij")
    head = sum(axis**2 for axis in grid) < 0.85
    ball = sum((axis - at) ** 2 for axis, at in zip(grid, rng.uniform(-0.25, 0.25, 3), strict=False)) < 0.16
    tissue, inside = LEVELS[contrast]
    texture = ndimage.gaussian_filter(rng.normal(size=shape), 1)
    image = (np.where(ball, inside, tissue) + 8 * texture / texture.std()) * head
    return image.astype(np.float32), (ball * label).astype(np.uint16 if label > 255 else np.uint8)


def save(path, array, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(array, np.diag([2.0, 2, 2, 1]) if affine is None else affine), path)
    return path


def stored_as(path, target, codes):
    """The same image in the world, stored in another axis order and direction."""
    image = nib.load(path)
    turn = nib.orientations.ornt_transform(
        nib.io_orientation(image.affine), nib.orientations.axcodes2ornt(codes)
    )
    nib.save(image.as_reoriented(turn), target)
    return target


def bids_cohort(root, subjects=4, label=1):
    for number in range(subjects):
        name = f"sub-{number:03}"
        for contrast in LEVELS:
            image, labels = phantom(number, contrast=contrast, label=label)
            save(root / name / "anat" / f"{name}_{contrast}.nii.gz", image)
        save(root / "derivatives/labels" / name / "anat" / f"{name}_dseg.nii.gz", labels)
    (root / "derivatives/labels/dseg.tsv").write_text(f"index\tname\n{label}\tball\n")
    return root
