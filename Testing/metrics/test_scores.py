import numpy as np
import pytest
from scipy import ndimage

import palettelab as pl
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
