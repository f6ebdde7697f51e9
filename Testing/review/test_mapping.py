import numpy as np
import pytest

from palettelab.review.overlays import mapped, slice_axis


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
@pytest.mark.parametrize("highest", [255, 300])
def test_labels_of_any_type_and_order_are_mapped_value_by_value(kind, highest):
    labels = np.random.default_rng(0).integers(0, 6, (4, 5, 6)).astype(kind)
    table = {1: highest, 2: 1, 5: 2, 400: 3}
    for view in (labels, labels.T, labels[::2]):
        expected = np.vectorize(lambda value: table.get(value, 0))(view)
        assert np.array_equal(mapped(view, list(table.items())), expected)


def test_slices_are_those_acquired_or_else_axial():
    sideways = np.eye(4)[[2, 0, 1, 3]]  # j runs upwards
    assert slice_axis((9, 9, 9), sideways) == 1
    assert slice_axis((9, 9, 9), sideways * (4, 1, 1, 1)) == 0
    assert slice_axis((9, 9, 1), sideways) == 2
