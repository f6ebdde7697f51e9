"""AugLab's steps, each against its formula written plainly in NumPy and SciPy."""

from functools import reduce

import numpy as np
import pytest
import torch
from scipy import ndimage, special, stats

import palettelab as pl
from palettelab.augment.label_map import LabelMap
from palettelab.augment.pipeline import Pipeline
from palettelab.augment.transform import Context
from palettelab.augment.transforms import TRANSFORMS
from palettelab.augment.transforms.redistribute import RedistributeDraw, label_and_ring_moments
from phantoms import phantom

pytestmark = pytest.mark.usefixtures("thin_slabs")
SHAPES = [(19, 26, 15), (33, 70), (24, 1, 30), (2, 3, 40)]


@pytest.fixture(params=SHAPES, ids=str)
def x(request):
    return ndimage.gaussian_filter(np.random.default_rng(0).normal(0.3, 5, request.param), 0.7).astype(
        np.float32
    )


def run(name, x, drawn=None, labels=None, **settings):
    step = TRANSFORMS[name](**settings)
    drawn = step.draw(np.random.default_rng(1), x.ndim) if drawn is None else drawn
    labels = None if labels is None else torch.from_numpy(labels)
    return step.apply(torch.from_numpy(x), labels, drawn, Context((1,) * x.ndim)).numpy(), drawn


def unit(x):
    return (x - x.min()) / np.ptp(x)


def restored(y, x):
    return (y - y.mean()) / y.std() * x.std() + x.mean()


def close(result, expected, atol=1e-4):
    np.testing.assert_allclose(result, expected, atol=atol)


def test_tone_curves(x):
    close(run("contrast", x, 1.2)[0], x.mean() + 1.2 * (x - x.mean()))
    close(run("gamma", x, 0.7)[0], restored(unit(x) ** 0.7, x))
    close(run("gamma", x, 1.4, inverted=True)[0], restored(-(unit(-x) ** 1.4), x))
    close(run("invert", x)[0], restored(x.max() - x, x))
    for curve, f in {
        "log": np.log1p,
        "sqrt": np.sqrt,
        "sin": np.sin,
        "exp": np.exp,
        "logistic": special.expit,
    }.items():
        close(run("function", x, curve=curve)[0], restored(f(unit(x)), x))


def test_equalising_with_a_blend(x):
    counts, edges = np.histogram(x, 256)
    levels = x.min() + np.ptp(x) * unit(counts.cumsum())
    expected = restored(0.3 * x + 0.7 * levels[np.digitize(x, edges[1:-1])], x)
    assert np.mean(np.abs(run("equalise", x, (0.3, None))[0] - expected) > 1e-3) < 0.002


def test_scharr(x):
    def gradient(along):
        return reduce(
            lambda y, a: ndimage.correlate1d(y, [-1, 0, 1] if a == along else [3, 10, 3], a), range(x.ndim), x
        )

    close(run("scharr", x, (0, None))[0], restored(sum(abs(gradient(axis)) for axis in range(x.ndim)), x))


def test_the_three_voxel_blur_and_unsharp_masking(x):
    sigmas = [0.9, 0.5, 1][: x.ndim]
    blurred = ndimage.gaussian_filter(x, sigmas, radius=1)
    close(run("smooth", x, sigmas)[0], blurred)
    close(run("unsharp", x, (0.25, (1.2, sigmas)))[0], x + 0.75 * 1.2 * (x - blurred))


@pytest.mark.parametrize("width", [1, 3, 5, 7])
def test_random_convolution(x, width):
    result, (_, kernel) = run("random-convolution", x, widths=(width,), mix_p=0)
    padded = ndimage.correlate(np.pad(x, 3, "symmetric"), kernel)
    close(result, restored(padded[(slice(3, -3),) * x.ndim], x))


def test_low_resolution(x):
    factors = [0.55, 0.9, 0.7][: x.ndim]
    zoom = {"order": 1, "grid_mode": True, "mode": "nearest"}
    coarse = ndimage.zoom(x, factors, **zoom)
    close(
        run("low-resolution", x, factors)[0], ndimage.zoom(coarse, np.divide(x.shape, coarse.shape), **zoom)
    )


def test_bias(x):
    result, coefficients = run("bias", x)
    assert np.count_nonzero(coefficients) == {2: 10, 3: 20}[x.ndim]
    polynomial = {2: np.polynomial.polynomial.polygrid2d, 3: np.polynomial.polynomial.polygrid3d}[x.ndim]
    field = polynomial(*(np.linspace(-1, 1, n) if n > 1 else [0] for n in x.shape), coefficients)
    close(result, restored(x * np.exp(field), x))


def plain_moments(u, labels, depth):
    masks = [labels == label for label in np.unique(labels)]
    rings = [ndimage.maximum_filter(mask, 2 * depth + 1) & ~mask for mask in masks]
    return np.array(
        [[u[m].mean(), u[m].std(), u[r].mean(), u[r].std()] for m, r in zip(masks, rings, strict=True)]
    ).T


def labelled(shape):
    image, labels = phantom(shape=shape, label=2035)
    labels[tuple(slice(n // 4, n // 4 + 3) for n in shape)] = 7
    return ndimage.gaussian_filter(image, 1), labels.astype(np.int32)


@pytest.mark.parametrize("shape", [(50, 54, 48), (120, 100)])
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_sampled_moments_of_labels_and_rings_are_near_the_exact_ones(shape, depth):
    image, labels = labelled(shape)
    u = torch.from_numpy(unit(image))
    found = label_and_ring_moments(u, LabelMap(torch.from_numpy(labels), u, Context(())), depth)
    close(found, plain_moments(u.numpy(), labels, depth), atol=0.025)


@pytest.mark.parametrize("confined", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_redistribution(seed, confined):
    x, labels = labelled((50, 54, 48))
    result, _ = run("redistribute", x, RedistributeDraw(2, 0.2, confined, seed), labels)
    u, total = unit(x), 0
    m, s, ring_m, ring_s = label_and_ring_moments(
        torch.from_numpy(u), LabelMap(torch.from_numpy(labels), torch.from_numpy(u), Context(())), 2
    ).numpy()
    chances, heights = np.random.default_rng(seed).random((3, 2)).T
    widths = np.maximum(0.01, 0.2 * chances + 0.4 * abs(m - ring_m) * s / ring_s)
    for label, mean, width, height in zip((0, 7, 2035), m, widths, 2 * heights - 1, strict=True):
        total += height * stats.norm.pdf(u, mean, width) * (labels == label if confined else 1)
    close(result / x.std(), restored(u + 2 * unit(total), x) / x.std(), atol=0.02)


@pytest.mark.parametrize("label_count", [None, 3])
def test_redistribution_is_skipped_without_labels(x, label_count):
    step, image = TRANSFORMS["redistribute"](), torch.from_numpy(x)
    drawn, context = step.draw(np.random.default_rng(0), x.ndim), Context((), label_count=label_count)
    close(step.apply(image, torch.zeros_like(image), drawn, context), x)


def test_noise_in_hounsfield_units_is_that_size_on_the_scanners_scale(tmp_path):
    image = np.where(phantom(shape=(50, 50, 50))[0] > 0, phantom(shape=(50, 50, 50))[0] * 7 - 700, -1000)
    (tmp_path / "r.yaml").write_text("steps: [{noise-hu: {sd: [20, 20]}}]")
    noisy = pl.variant(pl.Volume(image, np.eye(4)), recipe=tmp_path / "r.yaml").image.array
    tissue = image > -1000
    assert (noisy[tissue] * image[tissue].std() - image[tissue]).std() == pytest.approx(20, rel=0.04)
    direct = Pipeline("", (TRANSFORMS["noise-hu"](),))(torch.zeros(1, 1, 200, 200), seed=0, hu_per_unit=180)[
        0
    ]
    assert direct.std() == pytest.approx(0.05, rel=0.02)
