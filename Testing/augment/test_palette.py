import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.cluster.vq import kmeans2
from scipy.spatial import ConvexHull, KDTree

import palettelab as pl
from palettelab.augment.foreground import normalise
from palettelab.augment.pipeline import Pipeline
from palettelab.augment.regions import MOST_CELLS, cluster_edges, region_map
from palettelab.augment.transform import Context
from palettelab.augment.transforms.palette import FlatFill, NoiseFill, Palette
from palettelab.ngf.measure import Texture
from palettelab.tensors.blur import REACH, blur_
from phantoms import phantom


def batch(array):
    return torch.from_numpy(array)[None, None]


@pytest.mark.parametrize("seed", range(12))
def test_blur_equals_scipys(seed, thin_slabs):
    rng = np.random.default_rng(seed)
    image = rng.random(rng.integers(7, 25, rng.integers(2, 4)), dtype=np.float32)
    sigmas = rng.choice([0, 0.3, 0.5, 0.8, 1.7], image.ndim)
    expected = ndimage.gaussian_filter(image, sigmas, radius=(REACH * sigmas).astype(int))
    np.testing.assert_allclose(blur_(torch.tensor(image), sigmas), expected, atol=1e-6)


@pytest.mark.parametrize("clusters", range(2, 7))
def test_clusters_equal_scipys_kmeans(clusters):
    values = np.random.default_rng(clusters).beta(2, 3, 10_000).astype(np.float32)
    centres, _ = kmeans2(values, np.linspace(0, 1, clusters, dtype=np.float32), iter=10, minit="matrix")
    edges = cluster_edges(torch.from_numpy(values), torch.ones(len(values)), clusters)
    np.testing.assert_allclose(edges, (centres[1:] + centres[:-1]) / 2, atol=2e-3)


@pytest.mark.parametrize("seed", range(15))
def test_every_voxel_joins_the_nearest_seed_of_its_cluster(seed, thin_slabs):
    rng = np.random.default_rng(seed)
    shape, clusters = tuple(rng.integers(1, 30, 3)), seed + 1
    values, edges = (
        torch.rand(shape, generator=torch.manual_seed(seed)),
        torch.linspace(0, 1, clusters + 1)[1:-1],
    )
    seeds = {c: rng.integers(0, shape, (rng.integers(2, 17), 3)) for c in range(clusters)}
    found = region_map(values, edges, {c: torch.from_numpy(points) for c, points in seeds.items()}).numpy()

    assert np.array_equal(found // MOST_CELLS, np.searchsorted(edges.numpy(), values.numpy()))
    for cluster, points in seeds.items():
        voxels = np.argwhere(found // MOST_CELLS == cluster)
        chosen = points[points[:, 2].argsort(kind="stable")][found[tuple(voxels.T)] % MOST_CELLS]
        np.testing.assert_allclose(np.linalg.norm(voxels - chosen, axis=1), KDTree(points).query(voxels)[0])


@pytest.mark.parametrize("seed", range(8))
def test_the_result_equals_the_formulas_written_plainly(seed, thin_slabs):
    image, labels = phantom(seed)
    palette = Palette(split_p=0, label_p=1)
    drawn = palette.draw(np.random.default_rng(seed), 3)
    result = palette.apply(torch.from_numpy(image), torch.from_numpy(labels), drawn, Context((1, 1, 1)))

    def blur(values, sigma):
        return ndimage.gaussian_filter(values, sigma, radius=int(REACH * sigma))

    tissue = image > 0
    low, high = np.sort(image[tissue])[[2, -3]]
    x = (image - low) / (high - low)
    edges = cluster_edges(torch.tensor(x[tissue].clip(0, 1)), torch.ones(tissue.sum()), len(drawn.seeds))
    y = np.zeros_like(x)
    for cluster in range(len(drawn.seeds)):
        inside, region = tissue & (np.searchsorted(edges.numpy(), x) == cluster), cluster * MOST_CELLS
        if inside.any():
            centred = x[inside] - x[inside].clip(0, 1).mean()
            y[inside] = np.clip(drawn.levels[region] + drawn.gains[region] * centred, 0, 1)
    y = blur(y, drawn.sigmas[0])
    level, gain, _ = palette.draw_maps(np.random.default_rng(drawn.label_seed), 2)[:, 1]
    y[labels > 0] = np.clip(level + gain * (y[labels > 0] - y[labels > 0].mean()), 0, 1)
    y = blur(y, drawn.sigmas[1])
    np.testing.assert_allclose(result, tissue * (y - y[tissue].mean()) / y[tissue].std(), atol=2e-3)


def test_the_gpus_branches_give_the_same_values(monkeypatch, thin_slabs):
    image, labels = phantom()
    image[image > 0] -= 110.25

    def results():
        variants = [pl.recipe("palette")(batch(image), batch(labels), seed=seed)[0] for seed in range(8)]
        return variants, normalise(batch(phantom()[0])[0, 0]), Texture(image).compare(variants[0]).map

    on_cpu = results()
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    torch.testing.assert_close(results(), on_cpu, atol=1e-3, rtol=0)


def test_draws_follow_the_published_distributions():
    rng = np.random.default_rng(0)
    draws = [Palette().draw(rng, 3) for _ in range(4000)]
    clusters = np.bincount([len(draw.seeds) for draw in draws]) / len(draws)
    np.testing.assert_allclose(clusters, [0, 0.1, *[0.18] * 5], atol=0.02)
    cells = np.bincount([len(cell) for draw in draws if len(draw.seeds) > 1 for cell in draw.seeds])
    np.testing.assert_allclose(cells / cells.sum(), [0, 0.4, *[0.6 / 9] * 9], atol=0.015)
    gains = np.concatenate([draw.gains for draw in draws])
    assert 0.5 <= abs(gains).min() < 0.51 < 1.99 < abs(gains).max() <= 2
    assert np.mean(gains > 0) == pytest.approx(0.5, abs=0.01)
    assert np.mean([draw.sigmas[1] == 0 for draw in draws]) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("shape", [(26, 30, 24), (40, 44)])
@pytest.mark.parametrize("offset", [0, -37.5])
def test_a_constant_background_stays_background_even_if_it_is_not_the_minimum(shape, offset):
    image, _ = phantom(shape=shape)
    tissue = image > 0
    image[tissue] -= 110.25
    for seed in range(4):
        variant = pl.recipe("palette")(batch(image + offset), seed=seed)[0][0, 0].numpy()
        assert not variant[~tissue].any()
        assert (variant[tissue].mean(), variant[tissue].std()) == pytest.approx((0, 1), abs=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_one_hot_voxel_hardly_changes_the_result(seed):
    image, labels = phantom(shape=(50, 54, 48))
    hot = image.copy()
    hot[25, 9, 24] = 1e7
    clean, spoiled = (pl.recipe("palette")(batch(one), batch(labels), seed=seed)[0] for one in (image, hot))
    assert (clean - spoiled).abs().mean() < 0.01
    assert (normalise(torch.tensor(image)) - normalise(torch.tensor(hot))).abs().median() < 0.01


def test_a_tiny_label_gets_a_map_of_its_own_from_four_voxels_on():
    image, _ = phantom(shape=(70, 70, 70))
    labels = np.zeros(image.shape, np.int64)
    labels[30, 30, 30:34], labels[40, 40, 40:43] = 2035, 7
    palette = Palette(label_p=1, blur_sigmas=(0,))
    drawn = palette.draw(np.random.default_rng(1), 3)
    plain, remapped = (
        palette.apply(torch.tensor(image), mask, drawn, Context((1, 1, 1)))
        for mask in (None, torch.tensor(labels))
    )
    assert np.array_equal((plain - remapped).abs() > 1e-3, labels == 2035)


def test_a_raw_scan_and_its_normalised_form_give_the_same_variant():
    image = torch.from_numpy(phantom()[0])
    raw, normalised = (pl.recipe("palette")(one[None, None], seed=3)[0] for one in (image, normalise(image)))
    assert (raw - normalised).abs().mean() < 1e-3


def test_noisy_air_is_not_mistaken_for_a_constant_background():
    image, _ = phantom(shape=(50, 54, 48))
    image = np.rint(image + np.random.default_rng(0).normal(30, 1.5, image.shape)).astype(np.float32)
    assert normalise(torch.tensor(image))[image == 30].ne(0).all()


def test_mean_ngf_on_a_real_flair_is_near_the_published_figure(public_data):
    image, labels = (pl.read(public_data / "open_ms_1mm" / f"{name}.nii.gz") for name in ("FLAIR", "lesions"))
    image, labels = (batch(np.ascontiguousarray(volume.array, np.float32)) for volume in (image, labels))
    palette = pl.recipe("palette", blur=False)
    assert 0.7 < np.mean([pl.ngf(image, palette(image, labels, seed=seed)[0]) for seed in range(12)]) < 0.88


def stages_of(step, image, labels, seed):
    stages = {}
    stages["result"] = Pipeline("", (step,))(
        batch(image), batch(labels), seed=seed, on_stage=stages.__setitem__
    )[0][0, 0]
    return {name: stage.numpy() for name, stage in stages.items()}


@pytest.mark.parametrize("seed", range(5))
def test_the_stages_lead_to_the_result_and_the_fills_share_their_regions(seed, thin_slabs):
    image, labels = phantom(shape=(40, 44, 36))
    settings = {"blur_sigmas": (0,), "label_p": 1}
    real, flat, noise = (
        stages_of(fill(**settings), image, labels, seed) for fill in (Palette, FlatFill, NoiseFill)
    )
    tissue, cells = image > 0, real["cells"]
    assert np.array_equal(cells, flat["cells"]) and np.array_equal(cells, noise["cells"])
    assert np.array_equal(real["clusters"], np.where(tissue, (cells - 1) // MOST_CELLS + 1, 0))
    assert (np.diff(real["clusters"][tissue][image[tissue].argsort()].astype(int)) >= 0).all()
    for stages in (real, flat, noise):
        assert np.array_equal(stages["fill"][labels == 0], stages["label_remap"][labels == 0])
        last = stages["label_remap"][tissue]
        np.testing.assert_allclose(stages["result"][tissue], (last - last.mean()) / last.std(), atol=1e-3)
    for cell in np.flatnonzero(np.bincount(cells[tissue]) > 400):
        [level], noisy = np.unique(flat["fill"][cells == cell]), noise["fill"][cells == cell]
        assert np.median(noisy) == pytest.approx(level, abs=0.05) and 0.02 < noisy.std() < 0.27
        assert abs(np.corrcoef(noisy, image[cells == cell])[0, 1]) < 0.2


@pytest.mark.parametrize("shape", [(40, 44, 36), (90, 80)])
def test_the_corrected_noise_fill_cuts_each_label_into_convex_cells_and_the_published_one_does_not(
    shape, thin_slabs
):
    image, labels = phantom(shape=shape, label=2035)
    settings = {"blur_sigmas": (0,), "label_p": 1, "split_p": 1, "cells": (4, 4), "sd": (0, 0)}
    whole, cut = (
        stages_of(NoiseFill(**settings, split_labels=split), image, labels, 1)["label_remap"][labels > 0]
        for split in (False, True)
    )
    assert (len(np.unique(whole)), len(np.unique(cut))) == (1, 4)
    voxels = np.argwhere(labels)
    for level in np.unique(cut):
        hull = ConvexHull(voxels[cut == level]).equations
        assert ((voxels[cut != level] @ hull[:, :-1].T + hull[:, -1]).max(1) > -1e-6).all()
