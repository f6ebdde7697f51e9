import numpy as np
import pytest
import torch

import palettelab as pl
from palettelab.augment.foreground import normalise
from palettelab.data.volume import Volume
from palettelab.segment.model import load_model
from palettelab.segment.prepare import prepare_image
from phantoms import phantom, save
from random_models import untrained

TISSUE, BALL = phantom(shape=(40, 44, 36))
BODY = TISSUE > 0
CLEAN = np.where(BALL, TISSUE - 990, np.where(BODY, TISSUE - 60, -1000)).astype(np.float32)  # a lung at -800


def scanned(noise, padding, seed=0):
    """The same body in noisy air, inside a round field of view."""
    air = np.random.default_rng(seed).normal(-1000, noise, BODY.shape).clip(-1024).round()
    x, y = np.ogrid[-1:1:40j, -1:1:44j]
    return np.where(BODY, CLEAN, np.where((x**2 + y**2 > 1)[..., None], padding, air)).astype(np.float32)


@pytest.mark.parametrize("noise", [0, 5, 15, 25])
@pytest.mark.parametrize("padding", [-1000, -1024, -2048, -3024, -32768])
def test_ct_air_and_padding_are_background_and_lung_is_not(noise, padding):
    expected = np.where(BODY, (CLEAN - CLEAN[BODY].mean()) / CLEAN[BODY].std(), 0)
    normalised = pl.normalise(scanned(noise, padding)).numpy()
    assert np.mean(normalised[~BODY] != 0) < 0.002
    np.testing.assert_allclose(normalised[BODY], expected[BODY], atol=0.03)
    variant = pl.variant(Volume(scanned(noise, padding), np.eye(4)), blur=False).image.array
    assert np.mean(variant[~BODY] != 0) < 0.002


@pytest.mark.parametrize("normalisation", ["foreground", "min-max"])
def test_padding_does_not_change_what_a_network_sees(normalisation):
    plan = untrained(normalisation=normalisation).card.plan
    clean, padded = (
        prepare_image([Volume(array, np.diag([2.0, 2, 2, 1]))], plan, torch.device("cpu"), True).image
        for array in (CLEAN, scanned(0, -3024))
    )
    torch.testing.assert_close(padded, clean)


def test_a_new_model_takes_air_for_background_and_an_older_one_sees_what_it_learnt_on(tmp_path, cli):
    scan = save(tmp_path / "ct.nii", padded := scanned(15, -3024))
    save(tmp_path / "lung.nii", BALL)
    (tmp_path / "cohort.csv").write_text("subject,contrast,image,labels\n1,CT,ct.nii,lung.nii\n")
    assert (
        cli("train", tmp_path / "cohort.csv", "--recipe", "none", "--steps", 1, "-o", tmp_path / "m").code
        == 0
    )
    new, older = load_model(tmp_path / "m", torch.device("cpu")), untrained()
    assert torch.equal(new.prepare([pl.read(scan)]).image[0], normalise(padded))
    assert torch.equal(older.prepare([pl.read(scan)]).image[0], normalise(padded, ct_air=False))
    assert not torch.equal(normalise(padded), normalise(padded, ct_air=False))


def test_other_images_keep_their_rule():
    rng = np.random.default_rng(0)
    for image in (TISSUE, CLEAN, rng.uniform(-4096, 4096, BODY.shape), rng.normal(0, 500, BODY.shape)):
        assert torch.equal(normalise(image), normalise(image, ct_air=False))


def test_tensor_labels_are_rounded_or_refused_but_never_truncated():
    image, labels = torch.from_numpy(TISSUE)[None, None], torch.from_numpy(BALL)[None, None] * 3
    expected = pl.recipe("palette")(image, labels, seed=1)[0]
    assert torch.equal(pl.recipe("palette")(image, labels * 0.9999, seed=1)[0], expected)
    for wrong in (labels / 2, labels * torch.nan):
        with pytest.raises(pl.UserError, match="not whole numbers"):
            pl.recipe("palette")(image, wrong, seed=1)
