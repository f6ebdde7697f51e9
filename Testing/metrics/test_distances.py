import numpy as np
import pytest
from scipy import ndimage

from palettelab.metrics.distances import directed_distances
from palettelab.metrics.labelmaps import bounding_box, label_values


@pytest.mark.parametrize("seed", range(30))
def test_near_and_far_distances_equal_scipys_transform(seed):
    rng = np.random.default_rng(seed)
    shape = [(300,), (150, 140), (30, 2, 41), (28, 31, 26)][seed % 4]
    spacing = np.exp(rng.normal(size=len(shape)) * (seed % 3))
    source, target = rng.random(shape) < 0.6, rng.random(shape) < 10 ** rng.uniform(-4, -1)
    target.flat[rng.integers(target.size)] = True
    expected = ndimage.distance_transform_edt(~target, spacing)[source]
    np.testing.assert_allclose(np.sort(directed_distances(source, target, spacing)), np.sort(expected))


@pytest.mark.parametrize("order", "CF")
def test_labels_and_their_box_are_found_in_any_memory_order(order):
    labels = np.zeros((5, 6, 7), np.uint16, order)
    labels[0, 0, 0], labels[2:4, 1, 3:5] = 300, 2
    assert label_values(labels) == [2, 300]
    assert [bounding_box(labels[1:])] == ndimage.find_objects(labels[1:].clip(0, 1))
