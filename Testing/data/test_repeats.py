"""One scan under two subjects leaks between folds, however it was saved."""

import nibabel as nib
import numpy as np
import pytest

from palettelab.data.check import check_cohort, repeats
from palettelab.data.repeats import Sketch, same_scans
from phantoms import phantom, save, stored_as

SAVED = {
    "float64": lambda image: image.astype(float),
    "rounded": lambda image: image.round().astype(np.int16),
    "truncated": lambda image: image.astype(np.uint16),
    "bytes": lambda image: (255 * image / image.max()).astype(np.uint8),
    "z-scored": lambda image: (image - image.mean()) / image.std(),
}


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("kind", SAVED)
def test_a_copy_is_found_in_any_axis_order_among_scans_of_one_anatomy(kind, seed):
    rng = np.random.default_rng(seed)
    image, _ = phantom(seed, tuple(rng.choice([12, 25, 26, 40], 3)))
    rescans = [(image + rng.normal(0, 2, image.shape) * (image > 0)).astype(np.int16) for _ in range(3)]
    copy = np.flip(SAVED[kind](image), np.flatnonzero(rng.random(3) < 0.5)).transpose(rng.permutation(3))
    assert same_scans([*map(Sketch.of, (image, *rescans)), None, Sketch.of(copy)]) == {(0, 5)}


def test_images_of_few_levels_must_be_equal():
    ball = phantom()[1]
    images = [100 * ball, 101 * ball, np.roll(100 * ball, 1), 100.0 * ball]
    assert same_scans(list(map(Sketch.of, images))) == {(0, 3)}


def test_check_names_both_files_also_across_cohorts(tmp_path):
    for root, subject in (("a", 1), ("a", 2), ("b", 1)):
        save(tmp_path / root / f"labels/{subject}.nii", phantom(1)[1])
    first = save(tmp_path / "a/images/1.nii", phantom(1)[0])
    turned = nib.load(stored_as(first, tmp_path / "turned.nii", "PIL"))
    nib.save(nib.MGHImage(turned.get_fdata().astype(np.int16), turned.affine), tmp_path / "a/images/2.mgz")
    [error] = check_cohort(tmp_path / "a").errors
    assert "2.mgz (subject 2, scan): the same scan as" in error and "1.nii (subject 1" in error
    (tmp_path / "a/images/2.mgz").unlink()
    save(tmp_path / "b/images/1.nii", phantom(1)[0].astype(float))
    assert repeats([found for root in "ab" for found in check_cohort(tmp_path / root).inspections])
