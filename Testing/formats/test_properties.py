"""Seeded properties of scores and transforms on grids that are stored in any way."""

import json

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

import palettelab as pl
from image_files import random_affine, save_as
from palettelab.augment.recipes import RECIPES
from palettelab.data.grids import labels_onto
from palettelab.data.volume import Volume
from phantoms import phantom

MEASURES = ("dice", "hd95", "assd", "nsd", "volume_error")


def blobs(rng, shape=(14, 12, 10)):
    smooth = ndimage.gaussian_filter(rng.normal(size=shape), 1.5)
    return np.array([0, 3, 2035], np.int16)[np.digitize(smooth, np.quantile(smooth, [0.6, 0.85]))]


def restored(volume, rng):
    """The same voxels in the world, in a random axis order and direction."""
    turn = np.column_stack([rng.permutation(3), rng.choice([-1, 1], 3)])
    image = nib.Nifti2Image(volume.array, volume.affine).as_reoriented(turn)
    return Volume(np.asarray(image.dataobj), image.affine)


@pytest.mark.parametrize("seed", range(6))
def test_scores_do_not_depend_on_storage_order_or_format(tmp_path, cli, seed):
    rng = np.random.default_rng(seed)
    ours, theirs = Volume(blobs(rng), affine := random_affine(rng)), Volume(blobs(rng), affine)
    files = [
        save_as(tmp_path / name, rng.choice([".nii", ".mgz", ".nrrd", ".mha"]), one.array, one.affine)
        for name, one in (("a", restored(ours, rng)), ("b", restored(theirs, rng)))
    ]
    found = json.loads(cli("evaluate", *files, "--json").out)
    for row, expected in zip(found, pl.score(ours.array, theirs.array, theirs.spacing), strict=True):
        assert [row[key] for key in MEASURES] == pytest.approx([expected[key] for key in MEASURES], rel=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_scores_are_symmetric_scale_with_the_voxels_and_ignore_margins(seed):
    rng = np.random.default_rng(seed)
    ours, theirs, spacing = blobs(rng), blobs(rng), rng.uniform(0.5, 4, 3)
    first = pl.score(ours, theirs, spacing)[0]
    second = pl.score(np.pad(theirs, 3), np.pad(ours, 3), 2 * spacing, tolerance=4)[0]
    assert [second["dice"], second["nsd"], second["hd95"] / 2, second["assd"] / 2] == pytest.approx(
        [first[key] for key in ("dice", "nsd", "hd95", "assd")]
    )


@pytest.mark.parametrize("seed", range(6))
def test_labels_come_back_whole_from_a_finer_shifted_grid(seed):
    rng = np.random.default_rng(seed)
    labels, factors = Volume(blobs(rng), random_affine(rng)), rng.integers(1, 4, 3)
    finer = nib.affines.from_matvec(np.diag(1 / factors), (0.5 - 2) / factors - 0.5)
    array = np.pad(np.kron(labels.array, np.ones(factors, np.int16)), 2)
    assert np.array_equal(
        labels_onto(restored(Volume(array, labels.affine @ finer), rng), labels).array, labels.array
    )


@pytest.mark.parametrize("seed", range(8))
def test_a_variant_as_trained_does_not_depend_on_storage_order(seed):
    rng = np.random.default_rng(seed)
    affine, recipe = random_affine(rng), str(rng.choice(list(RECIPES)))
    volumes = [Volume(array, affine) for array in phantom(seed)]
    first, second = (
        pl.variant(*pair, recipe=recipe, seed=seed, training=True, device="cpu").volumes()
        for pair in (volumes, [restored(volume, rng) for volume in volumes])
    )
    for kind in first.keys() - {"ngf_map"}:
        np.testing.assert_allclose(first[kind].in_ras().array, second[kind].in_ras().array, atol=1e-4)
