import json

import numpy as np
import pytest
import torch
from monai.metrics import compute_surface_dice
from scipy import ndimage
from sklearn.metrics import average_precision_score, recall_score, roc_auc_score

import palettelab as pl
from palettelab.metrics import METRICS, Lesions, parse_regions, ranking
from palettelab.metrics.labelmaps import is_label
from references import monai_scores


def blobs(rng, shape):
    return np.array([0, 1, 2, 300])[
        ndimage.gaussian_filter(rng.normal(size=(4, *shape)), (0, *[2] * len(shape))).argmax(0)
    ]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("seed", range(8))
def test_scores_equal_monais(seed):
    rng = np.random.default_rng(seed)
    shape = (50, 44) if seed < 2 else rng.integers(14, 30, 3)
    prediction, reference = (np.pad(blobs(rng, shape), seed % 3) for _ in range(2))
    spacing = rng.uniform(0.5, 4, len(shape)).tolist()
    order = np.asfortranarray if seed % 2 else np.asarray
    scores = pl.score(order(prediction), order(reference), spacing)
    assert [row["label"] for row in scores] == [1, 2, 300]
    ours = [[row["dice"], row["hd95"], row["assd"]] for row in scores]
    np.testing.assert_allclose(ours, monai_scores(prediction, reference, spacing, [1, 2, 300]), rtol=1e-5)


def test_each_empty_case_has_its_stated_outcome():
    prediction, reference = np.zeros((2, 3, 4, 12), np.uint8)
    reference[0, 0, 0], prediction[1, 1, 1:3] = 1, 2
    missed, spurious, absent = pl.score(prediction, reference, (10, 10, 10), labels=[1, 2, 3])
    assert (missed["outcome"], missed["dice"], missed["hd95"], missed["assd"]) == ("missed", 0, 130, 130)
    assert (spurious["outcome"], spurious["dice"], spurious["predicted_ml"]) == ("false-positive", None, 2)
    assert (absent["outcome"], absent["dice"], absent["hd95"]) == ("absent", None, None)
    assert pl.score(0 * prediction, 0 * reference, (1, 1, 1)) == []


def test_the_two_hd95_definitions():
    prediction, reference = np.zeros((2, 1 + 2, 60), bool)
    reference[1, :21], prediction[1, :41] = True, True
    outward = [0] * 21 + list(range(1, 21))
    assert pl.score(prediction, reference)[0]["hd95"] == pytest.approx(np.percentile(outward, 95))
    pooled = pl.score(prediction, reference, hd95="pooled")[0]
    assert (pooled["hd95"], pooled["hd95_definition"]) == (
        pytest.approx(np.percentile(outward + [0] * 21, 95)),
        "pooled",
    )


def test_a_single_slice_is_scored_as_2d_and_float_labels_as_whole_numbers():
    rng = np.random.default_rng(0)
    prediction, reference = blobs(rng, (40, 40)), blobs(rng, (40, 40))
    assert pl.score(prediction[..., None] * 0.9999999, reference[..., None], (2, 3, 1)) == pl.score(
        prediction, reference, (2, 3)
    )


@pytest.mark.parametrize(
    ("values", "cause"), [(0.5, "whole numbers"), (-1, "from 0"), (np.nan, "from 0"), (1e6, "65535")]
)
def test_values_that_are_not_labels_are_refused(values, cause):
    with pytest.raises(pl.UserError, match=cause):
        pl.score(np.full((4, 4), values), np.ones((4, 4)))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("seed", range(4))
def test_nsd_equals_monais_and_the_rates_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    prediction, reference = (np.pad(blobs(rng, (20, 17, 23)), 2) for _ in range(2))
    spacing, tolerance = rng.uniform(0.5, 3, 3).tolist(), rng.uniform(0, 5)
    for row in pl.score(prediction, reference, spacing, tolerance=tolerance):
        ours, theirs = prediction == row["label"], reference == row["label"]
        tensors = (torch.from_numpy(mask)[None, None] for mask in (ours, theirs))
        nsd = compute_surface_dice(*tensors, [tolerance], include_background=True, spacing=spacing)
        assert (row["nsd"], row["nsd_tolerance"]) == (pytest.approx(nsd.item()), tolerance)
        rates = recall_score(theirs.ravel(), ours.ravel(), average=None)
        assert [row["specificity"], row["sensitivity"]] == pytest.approx(rates)
        assert row["volume_error"] == pytest.approx(abs(ours.sum() / theirs.sum() - 1))


def test_a_headers_rounding_does_not_put_a_voxel_past_the_tolerance():
    prediction, reference = np.zeros((2, 9, 9), bool)
    prediction[4, 2] = reference[4, 4] = True
    assert pl.score(prediction, reference, (1, 1.0000001))[0]["nsd"] == 1
    assert pl.score(prediction, reference, (1, 1.001))[0]["nsd"] == 0


@pytest.mark.parametrize("kind", [np.float16, np.float32, np.float64, np.uint8])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, lambda a: a[::-1].copy()[::-1]])
def test_auroc_and_auprc_equal_scikit_learns(kind, layout, monkeypatch):
    monkeypatch.setattr(ranking, "SLAB_VOXELS", 1000)
    rng = np.random.default_rng(0)
    reference = blobs(rng, (15, 18, 21))
    values = np.clip(rng.normal(0.2 + 0.5 * (reference == 1), 0.4), 0, 1)  # many ties at both ends
    values = (values * (255 if kind == np.uint8 else 1)).astype(kind)
    for ignore in (None, 300):
        first, second = pl.score(
            reference, reference, labels=[1, 2], ignore=ignore, probabilities={1: layout(values)}
        )
        truth, ranks = reference[reference != ignore] == 1, values[reference != ignore].astype(float)
        assert first["auroc"] == pytest.approx(roc_auc_score(truth, ranks), abs=1e-12)
        assert first["auprc"] == pytest.approx(average_precision_score(truth, ranks), abs=1e-12)
        assert (second["auroc"], second["auprc"]) == (None, None)


def test_a_region_scores_as_the_union_of_its_labels():
    rng = np.random.default_rng(1)
    prediction, reference, values = blobs(rng, (20, 22, 9)), blobs(rng, (20, 22, 9)), rng.random((20, 22, 9))
    regions = parse_regions(["whole tumour = 300, 1,1", "none=7"])
    assert regions == {"whole tumour": (1, 300), "none": (7,)}
    options = {"spacing": (1, 2, 3), "lesions": Lesions(1)}
    whole, none = pl.score(
        prediction, reference, regions=regions, probabilities={"whole tumour": values}, **options
    )
    masks = (np.isin(labels, [1, 300]) for labels in (prediction, reference))
    assert [whole | {"label": 1}] == pl.score(*masks, probabilities={1: values}, **options)
    assert None not in whole.values()
    assert (none["label"], none["outcome"], {none[name] for name in METRICS}) == ("none", "absent", {None})
    assert json.loads(json.dumps([whole, none], allow_nan=False)) == [whole, none]


@pytest.mark.parametrize("texts", ["core", "=1", "a=", "a=1;2", "a=0", "a=70000", "a=1 A=2", "all=1"])
def test_badly_spelled_regions_are_refused(texts):
    with pytest.raises(pl.UserError, match="region"):
        parse_regions(texts.split())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tolerance": -1}, "tolerance"),
        ({"tolerance": np.nan}, "tolerance"),
        ({"probabilities": {1: np.ones((4, 5))}}, "shape"),
        ({"probabilities": {1: np.full((4, 4), np.nan)}}, "NaN"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(pl.UserError, match=cause):
        pl.score(np.eye(4), np.eye(4), **options)


@pytest.mark.parametrize("seed", range(6))
def test_what_is_predicted_in_the_ignored_area_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    prediction, truth, other = (blobs(rng, (18, 20, 16)) for _ in range(3))
    hidden = [other == 1, rng.random(truth.shape) < 0.9, np.indices(truth.shape)[2] % 4 > 0][seed % 3]
    reference = np.where(hidden, 9, truth)

    def scores(seen, unseen):
        return pl.score(np.where(hidden, unseen, seen), reference, ignore=9, lesions=Lesions(1, 0))

    assert scores(prediction, other) == scores(prediction, 0) == scores(prediction, 9)
    for row in scores(truth, other):
        assert (row["dice"], row["hd95"], row["nsd"], row["lesion_dice"], row["lesion_hd95"]) == (
            1,
            0,
            1,
            1,
            0,
        )
    for row, known in zip(scores(prediction, 0), pl.score(prediction[~hidden], truth[~hidden]), strict=True):
        for name in ("label", "dice", "sensitivity", "specificity", "volume_error", "predicted_ml"):
            assert row[name] == known[name]


def test_the_border_of_the_ignored_area_neither_invents_nor_dilutes_an_error():
    prediction, reference = np.zeros((2, 60, 60), np.uint8)
    reference[10:50, 10:30], reference[:, 30:], prediction[10:50, 10:29] = 1, 9, 1
    assert pl.score(prediction, reference, ignore=9)[0]["hd95"] == 1  # the true edge hides behind the cut

    prediction, reference = np.zeros((2, 60, 60), np.uint8)
    reference[:, :10], prediction[:, :13] = 1, 1
    reference[:20] = reference[40:] = 9
    reference[:, :3] = 9
    [row] = pl.score(prediction, reference, ignore=9)
    assert row["hd95"] == 3
    # The cut faces agree, but are no surfaces. Three voxels at each end are nearer to the cut than 3.
    assert row["assd"] == pytest.approx((34 * 3 + 2 * (1 + 2**0.5 + 5**0.5)) / 40)


def test_a_label_beyond_the_arrays_type_is_never_compared_with_it():
    """NumPy 2.0 would free a loop's data twice, and later threads would run each other's loops."""

    class Narrow(np.ndarray):
        def __eq__(self, value):
            assert value <= 255
            return np.asarray(self) == value

    labels = np.array([[0, 243], [255, 1]], np.uint8).view(Narrow)
    assert [int(is_label(labels, value).sum()) for value in (2035, None, 255)] == [0, 0, 1]
