import numpy as np
import pytest
from scipy import ndimage

import palettelab as pl
from palettelab.metrics import Lesions
from references import monai_scores


def by_lesion(prediction, reference, lesions, spacing=None):
    [row] = pl.score(prediction, reference, spacing, lesions=lesions)
    return row["lesion_dice"], row["lesion_hd95"], row["lesion_f1"]


def test_found_missed_false_merged_and_small_lesions():
    prediction, reference = np.zeros((2, 20, 30, 60), bool)
    reference[2:6, 2:6, 2:6] = reference[2:6, 2:6, 12:16] = True  # six voxels apart: one lesion
    prediction[2:6, 2:6, 2:6] = True
    reference[2:6, 2:6, 23:27] = True  # seven further: another, which is missed
    reference[12:14, 20:25, 40:45] = prediction[12, 20, 40] = True  # 50 mm³ counts neither way
    prediction[18, 2, 58] = True
    assert by_lesion(prediction, reference, Lesions()) == pytest.approx((2 / 3 / 3, (10 + 2 * 70) / 3, 2 / 4))
    assert by_lesion(prediction, reference, Lesions(2)) == pytest.approx((1 / 4, 3 * 70 / 4, 2 / 5))
    assert by_lesion(0 * prediction, reference, Lesions()) == (0, 70, 0)
    assert by_lesion(prediction, reference, None) == (None, None, None)
    for any_prediction in (prediction, 0 * prediction, reference):
        assert by_lesion(any_prediction, reference, Lesions(smallest_ml=1)) == (None, None, None)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("seed", range(4))
def test_scattered_lesions_equal_a_plain_count_over_whole_volumes(seed):
    rng = np.random.default_rng(seed)
    shape, spacing, dilation, cube = (30, 34, 26), (1.0, 1.5, 2.0), seed % 3, np.ones((3, 3, 3))
    shared = rng.normal(size=shape)
    fields = (ndimage.gaussian_filter(shared + 0.6 * rng.normal(size=shape), 1.5) for _ in range(2))
    prediction, reference = (field > np.quantile(field, 0.985) for field in fields)

    grown = reference
    for _ in range(dilation):
        grown = ndimage.binary_dilation(grown, ndimage.generate_binary_structure(3, 2))
    (zones, count), (components, predicted) = ndimage.label(grown, cube), ndimage.label(prediction, cube)
    miss = [0, np.linalg.norm(np.multiply(shape, spacing))]
    rows, found = [miss] * (predicted - np.count_nonzero(np.unique(components[grown]))), 0
    for zone in range(1, count + 1):
        lesion, ours = (
            reference & (zones == zone),
            np.isin(components, components[zones == zone]) & prediction,
        )
        if lesion.sum() * 3 > 10:
            found += ours.any()
            rows.append(monai_scores(ours, lesion, spacing, [1])[0, :2] if ours.any() else miss)
    assert 0 < found < len(rows)
    expected = (*np.mean(rows, axis=0), 2 * found / (found + len(rows)))
    assert by_lesion(prediction, reference, Lesions(dilation, 0.01), spacing) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("settings", [(-1, 0), (1.5, 0), (1, -1), (1, np.nan)])
def test_impossible_settings_are_refused(settings):
    with pytest.raises(pl.UserError, match="lesion"):
        Lesions(*settings)
