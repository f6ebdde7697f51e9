from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage, stats

import palettelab as pl
from palettelab.augment.recipes import find_recipe
from palettelab.augment.transform import Context
from palettelab.augment.transforms.sfumato import Sfumato

SHAPE, LESION, CORE = (40, 36, 32), np.s_[12:28, 10:26, 8:24], np.s_[17:23, 15:21, 13:19]
FADE = Sfumato(curve_p=0, glow_p=0)


def scan(contrast=2.0, noise=0.05):
    """Tissue at 1 with a brighter block, in an empty frame."""
    image, labels = np.zeros(SHAPE, np.float32), np.zeros(SHAPE, np.uint8)
    image[2:-2, 2:-2, 2:-2] = np.random.default_rng(0).normal(1, noise, np.subtract(SHAPE, 4))
    image[LESION] += contrast
    labels[LESION] = 7
    return image, labels


def paint(step, image, labels, drawn, spacing=(1, 1, 1)):
    given = None if labels is None else torch.from_numpy(labels)
    return step.apply(torch.from_numpy(image), given, drawn, Context(spacing)).numpy()


def draw(step, seed):
    return step.draw(np.random.default_rng(seed), 3)


def z_scored(values):
    return (values - values.mean()) / values.std()


@pytest.mark.parametrize("spacing", [(1, 1, 1), (2, 2, 6)])
@pytest.mark.parametrize("seed", range(3))
def test_a_fade_is_the_documented_formula(seed, spacing):
    (image, labels), drawn, unit = scan(), draw(FADE, seed), min(spacing) / np.array(spacing)

    def blurred(values, sigma):
        return ndimage.gaussian_filter(values, sigma * unit, radius=(3.7 * sigma * unit).astype(int).tolist())

    soft = blurred((labels > 0).astype(float), drawn.edge) * (image != 0)
    contrast = blurred(image, 0.7) - np.median(image[(soft > 0) & (labels == 0)])
    expected = image + np.minimum(1.5 * soft, 1) * (drawn.gain - 1) * contrast + soft * drawn.shift
    np.testing.assert_allclose(paint(FADE, image, labels, drawn, spacing), expected, atol=1e-3)


@pytest.mark.parametrize("gain", [-1, -0.2, 0, 1])
def test_a_structure_gets_that_share_of_its_contrast_and_the_rest_of_the_scan_stays(gain):
    image, labels = scan()
    painted = paint(FADE, image, labels, replace(draw(FADE, 0), gain=gain, shift=0))
    assert painted[CORE].mean() == pytest.approx(1 + 2 * gain, abs=0.02)
    assert painted[CORE].std() > 0.6 * image[CORE].std()
    far = ~ndimage.binary_dilation(labels, np.ones((3, 3, 3)), 4)
    assert np.array_equal(painted[far], image[far])


def test_about_half_of_the_labels_fade_and_never_none():
    image, labels = scan(contrast=0)
    blocks = [np.s_[start : start + 6, 10:26, 8:24] for start in (6, 17, 28)]
    labels[:] = 0
    for value, block in zip((1, 40, 200), blocks, strict=True):
        labels[block] = value
        image[block] += 2
    draws = (paint(FADE, image, labels, draw(FADE, seed)) for seed in range(40))
    faded = np.array([[painted[block].mean() < 2.5 for block in blocks] for painted in draws])
    assert faded.any(1).all()
    assert faded.mean() == pytest.approx(0.5 + 0.5**3 / 3, abs=0.12)


def test_a_patch_without_a_label_stays_as_it_is():
    image, labels = scan()
    assert np.array_equal(paint(FADE, image, 0 * labels, draw(FADE, 0)), image)


@pytest.mark.parametrize("ranked", [0, 0.4, 1])
@pytest.mark.parametrize("seed", range(3))
def test_without_labels_the_scan_follows_a_curve_through_its_intensities_and_ranks(seed, ranked):
    image = (scan()[0] != 0) * (1 + np.random.default_rng(0).random(SHAPE, np.float32) ** 2)
    curve, values = replace(draw(FADE, seed).curve, ranked=ranked), image[image != 0]
    painted = paint(FADE, image, None, replace(draw(FADE, seed), curve=curve))
    along = (1 - ranked) * (values - 1) + ranked * stats.rankdata(values) / len(values)
    expected = z_scored(np.interp(along, curve.places, curve.levels))
    assert np.corrcoef(painted[image != 0], expected)[0, 1] > 0.995
    assert not painted[image == 0].any() and painted[image != 0].std() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("glow", [-5, 5])
def test_a_structure_without_contrast_glows_unevenly(glow):
    image, labels = scan(contrast=0)
    painted = paint(FADE, image, labels, replace(draw(FADE, 0), glow=glow))
    assert np.sign(glow) * painted[CORE].mean() > 1 and painted[CORE].std() > 0.1
    assert painted[image != 0].std() == pytest.approx(1, abs=1e-3)


def test_its_variants_are_the_synthesis_alone_and_its_training_shows_half_real_patches():
    assert [(step.name, step.p) for step in pl.recipe("sfumato").steps] == [("sfumato", 1)]
    assert Sfumato(p=0.5) in find_recipe("sfumato").as_trained()
