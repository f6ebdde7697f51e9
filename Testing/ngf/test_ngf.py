import numpy as np
import pytest
import torch
from scipy import ndimage

import palettelab as pl
from palettelab.ngf.measure import Texture
from palettelab.ngf.roi import standard_roi
from palettelab.tensors import primitives
from phantoms import phantom
from references import plain_ngf


@pytest.mark.parametrize("shape", [(33, 30, 27), (60, 51)])
@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, np.float64, lambda a: torch.tensor(a)[None, None]]
)
def test_map_and_mean_equal_the_plain_scipy_version(shape, form, monkeypatch):
    monkeypatch.setattr(primitives, "SLAB_VOXELS", 500)
    source, _ = phantom(shape=shape)
    variant = pl.recipe("palette")(torch.tensor(source)[None, None], seed=1)[0][0, 0].numpy()
    mean, values = plain_ngf(source.astype(float), variant.astype(float))
    result = Texture(form(source)).compare(variant)
    np.testing.assert_allclose(result.map, values, atol=1e-3)
    assert result.mean == pytest.approx(mean, abs=1e-5) == pl.ngf(form(source), form(variant))


@pytest.mark.parametrize(
    ("shape", "chance"), [((70, 70, 70), 1 / 3), ((500, 500), 1 / 2), ((500, 1, 500), 1 / 2)]
)
def test_independent_noise_scores_chance_and_an_inversion_scores_one(shape, chance):
    source, noise = np.random.default_rng(0).uniform(50, 100, (2, *shape))
    assert pl.ngf(source, noise) == pytest.approx(chance, abs=0.01)
    assert pl.ngf(source, -3 * source) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_the_roi_equals_scipys(seed):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(50, 45, 40)), 5)
    source = np.rint(400 * field + 3 * seed) if seed % 2 else field
    expected = ndimage.binary_erosion(source > 0.1 * np.percentile(source, 99), np.ones((3, 3, 3)), 3)
    assert expected.any() and np.array_equal(standard_roi(source), expected)


def test_a_z_scored_source_has_the_roi_of_the_raw_one():
    source = phantom(shape=(40, 40, 40))[0]
    assert np.array_equal(standard_roi((source - source.mean()) / source.std()), standard_roi(source))


def test_ct_uses_the_body_and_a_short_axis_is_not_eroded():
    ct = np.full((30, 30, 5), -1000.0)
    ct[5:25, 5:25], ct[12:18, 12:18] = -90, 900
    assert standard_roi(ct).sum() == 14 * 14 * 5


def test_too_small_an_roi_has_a_map_but_no_mean():
    source = np.random.default_rng(0).uniform(50, 100, (9, 9, 9))
    result = Texture(source).compare(source)
    assert result.mean is None and result.map.shape == source.shape
    assert pl.ngf(np.zeros((20, 20, 20)), np.zeros((20, 20, 20))) is None


def test_nan_voxels_count_as_background():
    source, variant = phantom()[0], phantom(1)[0]
    assert pl.ngf(*(np.where(image == 0, np.nan, image) for image in (source, variant))) == pytest.approx(
        pl.ngf(*(image.clip(image[image > 0].min()) for image in (source, variant)))
    )


def test_other_shapes_are_refused():
    with pytest.raises(pl.UserError, match="shape"):
        pl.ngf(np.ones((9, 9, 9)), np.ones((9, 9, 8)))
