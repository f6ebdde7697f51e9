from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import torch
from monai.inferers import sliding_window_inference
from scipy import ndimage

import palettelab as pl
from palettelab.segment import predictor, windows
from palettelab.segment.predictor import segment
from phantoms import phantom, save, stored_as
from random_models import stored, untrained


def volume(shape=(32, 32, 24), spacing=(2, 2, 2)):
    return pl.Volume(phantom(shape=shape)[0] + 50, np.diag([*spacing, 1.0]))


@torch.no_grad()
def by_monai(model, image):
    patch = model.card.plan.patch
    axes = [torch.exp(-0.5 * ((torch.arange(side) - (side - 1) / 2) / (side / 8)) ** 2) for side in patch]
    weights = axes[0][:, None, None] * axes[1][:, None] * axes[2]
    return sliding_window_inference(
        image[None], patch, 2, lambda x: model.network(x).softmax(1), overlap=0.5, roi_weight_map=weights
    )[0].numpy()


@pytest.mark.parametrize("shape", [(32, 32, 24), (10, 40, 16), (40, 12, 1)])
@pytest.mark.parametrize(("half_from", "tolerance"), [(2**27, 1e-4), (0, 2e-3)])
def test_the_sliding_window_equals_monais(monkeypatch, shape, half_from, tolerance):
    monkeypatch.setattr(windows, "HALF_PRECISION_FROM", half_from)
    model, image = untrained(), torch.randn(1, *shape, generator=torch.manual_seed(0))
    with torch.no_grad():
        blocks = list(windows.sliding_window(model, image, None, model.card.plan.patch))
    np.testing.assert_allclose(torch.cat(blocks).transpose(0, 1), by_monai(model, image), atol=tolerance)


@pytest.mark.parametrize("slab", [1, 20_000, 2**22])
def test_an_ensemble_is_the_mean_of_its_resampled_probabilities(monkeypatch, slab):
    monkeypatch.setattr(predictor, "SLAB_VALUES", slab)
    scan = volume((48, 16, 24), (1, 3, 2))
    models = [untrained(), untrained(spacing=(3, 3, 3), labels=(5, 9), seed=1)]
    expected = dict.fromkeys((0, 1, 5, 9), 0)
    for model in models:
        for label, coarse in zip(
            (0, *model.card.plan.labels), by_monai(model, model.prepare([scan]).image), strict=True
        ):
            zoom = np.divide(scan.array.shape, coarse.shape)
            expected[label] += ndimage.zoom(coarse, zoom, order=1, mode="nearest", grid_mode=True) / 2
    predicted, labels = (
        segment(models, [scan], True),
        np.take(list(expected), np.argmax([*expected.values()], 0)),
    )
    assert np.mean(predicted.labels.array != labels) < 1e-3
    assert np.array_equal(segment(models, [scan]).labels.array, predicted.labels.array)
    for label in (1, 5, 9):
        np.testing.assert_allclose(predicted.probabilities[label], expected[label], atol=1e-3)
        assert predicted.voxels[label] == (predicted.labels.array == label).sum()
    mask = labels == 5
    dice = 2 * expected[5][mask].sum() / (mask.sum() + expected[5].sum())
    assert predicted.uncertainty[5] == pytest.approx(1 - dice, abs=5e-3)


def test_three_views_are_fused_with_the_axial_one_twice_and_regions_painted_outside_in():
    regions = {"core": (5,), "whole": (1, 5)}
    model, scan = (
        untrained(network="unet", planes="sagittal,axial,coronal", regions=regions),
        volume((16,) * 3),
    )
    image = pl.normalise(scan.array)
    with torch.no_grad():
        views = [model.network(image.movedim(a, 0)[:, None]).sigmoid().movedim(0, a + 1) for a in range(3)]
    whole, core = ((views[0] + views[1] + 2 * views[2]) / 4).numpy()
    predicted = segment([model], [scan], True)
    np.testing.assert_allclose([predicted.probabilities[n] for n in regions], [core, whole], atol=1e-3)
    assert np.mean(predicted.labels.array != np.where(core > 0.5, 5, whole > 0.5)) < 1e-3
    assert predicted.voxels["whole"] == np.count_nonzero(predicted.labels.array)


@pytest.mark.parametrize("network", ["unet", "resenc", "classic"])
def test_reduced_precision_changes_probabilities_little(network):
    model, images = untrained(budget="full", network=network), torch.randn(2, 1, 16, 16, 16)
    with torch.no_grad():
        assert (model.logits(images).softmax(1) - model.network(images).softmax(1)).abs().mean() < 5e-3


def test_a_cohort_gets_volumes_and_probabilities_that_evaluate_reads(cli, cohort, tmp_path):
    model, out = stored(tmp_path / "model", labels=(1, 2035)), tmp_path / "out"
    assert cli("predict", model, cohort, "--contrast", "t2w", "--probabilities", "-o", out).code == 0
    assert '"auroc": 0.' in cli("evaluate", out, cohort, "--contrast", "T2w", "--json").out
    assert cli("predict", model, *cohort.glob("sub-000/anat/*"), "-o", out).code == 0
    table = pd.read_csv(out / "volumes.csv")
    assert len(table) == 2 * 5 and "'=ball" in set(table["label_name"])
    for row in table.itertuples():
        voxels = np.sum(nib.load(out / row.prediction).get_fdata() == row.label)
        assert row.volume_ml == pytest.approx(voxels * 0.008) and 0 < row.case_uncertainty < 1
    assert len(list(out.glob("probabilities/*"))) == 2 * 3


def test_channels_are_found_in_a_cohort_aligned_in_the_world_and_refused_out_of_order(cli, cohort, tmp_path):
    model = stored(tmp_path / "model", contrast="T2w+T1w")
    first, second = (cohort / f"sub-001/anat/sub-001_{name}.nii.gz" for name in ("T2w", "T1w"))
    assert cli("predict", model, cohort, "-o", tmp_path / "all").code == 0
    assert (
        cli("predict", model, first, stored_as(second, tmp_path / "b.nii", "PIL"), "-o", tmp_path).code == 0
    )
    one, other = (
        nib.load(folder / "sub-001_T2w_pred.nii.gz").get_fdata() for folder in (tmp_path, tmp_path / "all")
    )
    assert np.array_equal(one, other) and len(list(tmp_path.glob("all/*.nii.gz"))) == 4
    far = save(tmp_path / "far.nii", phantom()[0], nib.affines.from_matvec(2 * np.eye(3), [500, 0, 0]))
    for images, cause in (
        ([second, first], "by its name"),
        ([first], "takes 2"),
        ([first, far], "covers only 0%"),
    ):
        run = cli("predict", model, *images, "-o", tmp_path / "no")
        assert run.code == 2 and cause in run.err and not (tmp_path / "no").exists()
    assert (
        "in that order" in cli("predict", model, cohort, "--contrast", "T1w+T2w", "-o", tmp_path / "no").err
    )
    run = cli("predict", model, cohort, "--also", stored(tmp_path / "single"), "-o", tmp_path / "no")
    assert run.code == 2 and "differ in channels" in run.err


def test_sibling_regions_go_by_probability_and_fill_their_parent():
    regions, scan = {"whole": (1, 5), "a": (1,), "b": (5,)}, volume((16,) * 3)
    model = untrained(regions=regions)
    with torch.no_grad():
        whole, a, b = model.network(pl.normalise(scan.array)[None, None])[0].sigmoid().numpy()
    expected = np.where(a >= b, 1, 5) * (np.max([whole, a, b], 0) > 0.5)
    assert np.array_equal(segment([model], [scan]).labels.array, expected) and ((a > 0.5) & (b > 0.5)).any()
    mask = replace(scan, array=(scan.array > 60).astype(np.uint8))
    assert np.array_equal(
        segment([model], [scan], within=mask).labels.array, np.where(a >= b, 1, 5) * mask.array
    )


def test_another_patients_scan_of_the_same_name_replaces_nothing(cli, tmp_path):
    model, scans = (
        stored(tmp_path / "model"),
        [save(tmp_path / f"{n}/t1.nii", phantom(n)[0]) for n in range(2)],
    )
    codes = [cli("predict", model, scans[n], "-o", tmp_path / "out").code for n in (0, 0, 1)]
    assert codes == [0, 0, 2] and set(pd.read_csv(tmp_path / "out/volumes.csv")["image"]) == {
        str(scans[0].resolve())
    }


def test_a_ct_model_finds_nothing_outside_the_body():
    model, scan = untrained(), volume()
    window = {"low": 0, "high": 250, "mean": 120, "sd": 40}
    plan = type(model.card.plan)(**model.card.plan.stored(), normalisation="ct", window=window)
    model = replace(model, card=model.card.model_copy(update={"plan": plan}))
    in_air = replace(scan, array=np.pad(scan.array, 4, constant_values=-1000))
    assert np.array_equal(
        segment([model], [in_air]).labels.array, np.pad(segment([model], [scan]).labels.array, 4)
    )
