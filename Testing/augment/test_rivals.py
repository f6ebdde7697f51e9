"""SynthSeg, GIN and SRCSM."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage, stats
from sklearn.mixture import GaussianMixture

import palettelab as pl
from palettelab.augment.label_map import LabelMap
from palettelab.augment.matching import match_histogram, mean_quantiles
from palettelab.augment.mixture import BINS, likeliest_components
from palettelab.augment.transform import Context
from palettelab.augment.transforms.random_nets import Gin, Srcsm
from palettelab.augment.transforms.synthseg import SynthSeg
from palettelab.tensors.blur import REACH
from palettelab.tensors.primitives import gaussian_noise
from palettelab.texture.variants import Source
from phantoms import phantom

pytestmark = pytest.mark.usefixtures("thin_slabs")


def applied(step, image, labels, drawn, spacing=None):
    context = Context(spacing or (1,) * image.ndim)
    return step.apply(torch.from_numpy(image), torch.from_numpy(labels), drawn, context).numpy()


@pytest.mark.parametrize("seed", range(6))
def test_a_label_map_finds_each_labels_size_and_voxels(seed):
    rng = np.random.default_rng(seed)
    labels = ndimage.zoom(rng.choice([0, 3, 300, 2035, 9], rng.integers(1, 4, seed % 2 + 2)), 4, order=0)
    regions = LabelMap(torch.from_numpy(labels), torch.zeros(labels.shape), Context(()))
    members = regions.members(np.linspace(0, 1, labels.size, endpoint=False))
    assert regions.values.tolist() == sorted({0, *labels.flat})
    for value, size, positions in zip(regions.values.tolist(), regions.sizes, members, strict=True):
        assert size == (labels == value).sum()
        assert not size or np.array_equal(np.unique(positions), np.flatnonzero(labels == value))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("components", [2, 3, 6, 10])
def test_the_mixture_equals_scikit_learns(components):
    rng = np.random.default_rng(components)
    values = np.concatenate([rng.normal(0.2, 0.05, 3000), rng.beta(5, 3, 5000)]).clip(0, 0.999)
    bins = (values * BINS).astype(int)
    centres = (bins[:, None] + 0.5) / BINS
    start = {
        "means_init": np.linspace(0, 1, components)[:, None],
        "weights_init": np.full(components, 1 / components),
        "precisions_init": np.full(components, 1 / centres.var()),
    }
    theirs = GaussianMixture(components, covariance_type="spherical", max_iter=20, tol=0, **start).fit(
        centres
    )
    ours = likeliest_components(torch.from_numpy(np.bincount(bins, minlength=BINS))[None], components)[0]
    assert np.mean(ours.numpy()[bins] == theirs.predict(centres)) > 0.99


@pytest.mark.parametrize("spacing", [(1, 1, 1), (0.5, 0.5, 6), (1, 2)])
@pytest.mark.parametrize("seed", range(5))
def test_synthseg_equals_its_formulas_written_plainly(seed, spacing):
    image, labels = phantom(shape=(30, 44, 18)[: len(spacing)])
    step = SynthSeg(isotropic_p=0.5)
    drawn = replace(step.draw(np.random.default_rng(seed), image.ndim), background_limits=(250, 30))
    rng = np.random.default_rng(drawn.label_seed)
    nodes = rng.normal(0, drawn.bias_sd, [max(2, int(np.ceil(n / 40))) for n in image.shape])
    mean, sd = (rng.random((2, 16, 2))[:, 0] * (250, 30)).T
    y = mean[labels] + sd[labels] * gaussian_noise(torch.tensor(image), drawn.noise_seed).numpy()
    y = np.clip(y * np.exp(ndimage.zoom(nodes, np.divide(y.shape, nodes.shape), order=1)), 0, 300)
    y = ((y - y.min()) / np.ptp(y)) ** drawn.exponent
    for axis, (length, step_mm) in enumerate(zip(image.shape, spacing, strict=True)):
        resolution = max(step_mm, min(spacing) + drawn.loss * (drawn.coarsest[axis] - min(spacing)))
        thickness = step_mm + drawn.thickness[axis] * (resolution - step_mm)
        sigma = 0.75 * thickness / step_mm if resolution > step_mm else 0.5
        y = ndimage.gaussian_filter1d(y, sigma, axis, radius=int(REACH * sigma))
        count = round(length * step_mm / resolution)
        y = y.take(((np.arange(count) + 0.5) * length / count).astype(int), axis)
    y = ndimage.zoom(y, np.divide(image.shape, y.shape), order=1, grid_mode=True, mode="nearest")
    np.testing.assert_allclose(applied(step, image, labels, drawn, spacing), stats.zscore(y, None), atol=2e-3)


def test_synthsegs_draws_follow_the_published_chances():
    rng = np.random.default_rng(0)
    draws = [SynthSeg().draw(rng, 3) for _ in range(4000)]
    backgrounds = [draw.background_limits[0] for draw in draws]
    np.testing.assert_allclose(
        [backgrounds.count(mean) / 4000 for mean in (0, 15, 250)], [0.05, 0.25, 0.7], atol=0.02
    )
    coarse_axes = np.bincount([np.count_nonzero(draw.coarsest) for draw in draws]) / 4000
    np.testing.assert_allclose(coarse_axes, [0.05, 0.855, 0, 0.095], atol=0.015)


def test_only_em_lets_synthseg_see_unlabelled_anatomy():
    image, ball = phantom(shape=(40, 44, 36))
    head = (image > 0).astype(np.uint8)
    gaps = {False: [], True: []}
    for em, found in gaps.items():
        for seed in range(8):
            step = SynthSeg(em=em, bias_sd=0, resolution=False)
            y = applied(step, image, head, step.draw(np.random.default_rng(seed), 3))
            found.append(abs(y[ball > 0].mean() - y[head > ball].mean()) / y[head > 0].std())
    assert max(gaps[False]) < 0.15 and np.median(gaps[True]) > 1.5


def test_without_labels_or_em_synthseg_keeps_texture_by_chance_alone():
    image = torch.from_numpy(phantom(shape=(50, 54, 48))[0])[None, None]
    paint = pl.recipe("synthseg", blur=False)
    kept = [pl.ngf(image, paint(image, seed=seed)[0]) for seed in range(9)]
    assert np.median(kept) == pytest.approx(1 / 3, abs=0.01)


def plain_net(net, x):
    channels = [np.pad(x.astype(float), 4, "symmetric")]
    for depth, (weights, biases) in enumerate(net.layers, 1):
        channels = [
            sum(map(ndimage.correlate, channels, kernels)) + bias
            for kernels, bias in zip(weights[0], biases[0], strict=True)
        ]
        if depth < 4 or not net.linear_end:
            channels = [np.maximum(channel, net.slope * channel) for channel in channels]
    return net.shares[0] * channels[0][(slice(4, -4),) * x.ndim] + (1 - net.shares[0]) * x


def z_scored(y, tissue):
    return tissue * (y - y[tissue].mean()) / y[tissue].std()


@pytest.mark.parametrize("shape", [(26, 30, 24), (40, 44), (40, 44, 1)])
@pytest.mark.parametrize("seed", range(5))
def test_gin_equals_a_plain_network_and_keeps_the_norm(seed, shape):
    image, labels = (array.reshape(shape) for array in phantom(shape=[n for n in shape if n > 1]))
    x = z_scored(image, image > 0)
    net = Gin().draw(np.random.default_rng(seed), x.ndim)
    result = applied(Gin(), x, labels, net)
    np.testing.assert_allclose(result, z_scored(plain_net(net, x), image > 0), atol=2e-3)
    assert np.linalg.norm(result) == pytest.approx(np.linalg.norm(x), rel=1e-4)


@pytest.mark.parametrize("shape", [(26, 30, 24), (90, 80)])
@pytest.mark.parametrize("seed", range(5))
def test_srcsm_is_near_a_plain_network_per_label_on_the_whole_image(seed, shape):
    image, labels = phantom(shape=shape, label=9)
    labels[tuple(slice(n // 4, n // 4 + 3) for n in shape)] = 4
    step, tissue = Srcsm(), image > 0
    shift, scale, net_seed = drawn = step.draw(np.random.default_rng(seed), image.ndim)
    x = np.maximum(image, np.sort(image[tissue])[2])
    low, high = np.percentile(x, [5, 95])
    x = np.maximum(-1, (2 * (x - low) / (high - low) - 1 + shift) * scale)
    total = 0
    for numbers, nets in step.draw_nets(np.random.default_rng(net_seed), x.ndim, 3):
        for member, number in enumerate(numbers):
            y, mask = plain_net(nets.take([member]), x), labels == (0, 4, 9)[number]
            total += y / np.linalg.norm(y) * ndimage.gaussian_filter(1.0 * mask, 1, radius=2)
    # The norms are estimates.
    assert np.abs(applied(step, image, labels, drawn) - z_scored(total, tissue)).mean() < 0.04


def test_matching_gives_the_mean_cdf_in_the_scans_own_order():
    rng = np.random.default_rng(0)
    small, large = rng.normal(-1, 0.3, 5000), rng.gamma(2, 1, 90_000)
    quantiles = mean_quantiles(torch.tensor(np.append(values, [0] * 999)) for values in (small, large))
    image = pl.normalise(torch.from_numpy(phantom(shape=(50, 54, 48))[0]))
    matched = match_histogram(image, quantiles)
    values = matched[image != 0].numpy()
    for level in (-1.3, -0.8, 0.5, 2, 4):
        assert np.mean(values < level) == pytest.approx(
            (np.mean(small < level) + np.mean(large < level)) / 2, abs=0.01
        )
    assert stats.spearmanr(values, image[image != 0]).statistic > 0.9999 and not matched[image == 0].any()


@pytest.mark.parametrize(
    ("recipe", "low", "high"),
    [("auglab", 0.65, 0.95), ("noise-fill", 0.35, 0.6), ("synthseg-em", 0.35, 0.6)],
)
def test_mean_ngf_on_a_real_flair_is_near_the_published_figure(public_data, monkeypatch, recipe, low, high):
    monkeypatch.undo()
    scan, labels = (pl.read(public_data / "open_ms_1mm" / f"{name}.nii.gz") for name in ("FLAIR", "lesions"))
    variants = Source(scan, labels, torch.device("cpu")).variants(
        pl.recipe(recipe, blur=False), range(8), False
    )
    assert low < np.mean([variant.ngf for variant in variants]) < high
