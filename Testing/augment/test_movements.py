import numpy as np
import pytest
import torch
from scipy import linalg, ndimage
from scipy.spatial.transform import Rotation

from palettelab.augment.pipeline import Pipeline
from palettelab.augment.resample import Movement, cut_patch
from palettelab.augment.transform import Context
from palettelab.augment.transforms.deform import Deform, integrate
from palettelab.augment.transforms.geometric import Flip, Mirror, Rotate, Scale, Shear, Shift
from phantoms import phantom

CPU = torch.device("cpu")
pytestmark = pytest.mark.usefixtures("thin_slabs")


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("seed", range(16))
def test_a_patch_and_its_labels_equal_scipys_resampling(seed, ndim):
    rng = np.random.default_rng(seed)
    volume, shape = rng.random((20, 24, 18)[:ndim], np.float32), np.array([8, 12, 22][:ndim])
    corner, shift = rng.integers(-4, 12, ndim), rng.integers(-14, 14, ndim)
    matrix, warp = np.diag(rng.choice([-1.0, 1], ndim)), None
    offsets = np.indices(shape).T - (shape - 1) / 2
    if seed % 4 > 0:
        matrix, shift = 1.31 * matrix, shift / 3.1
    if seed % 4 > 1:
        matrix = matrix @ Rotation.from_rotvec(rng.normal(size=3)).as_matrix()[:ndim, :ndim]
    if seed % 4 > 2:
        warp = rng.normal(0, 2, (ndim, *[3] * ndim))
        offsets += ndimage.zoom(warp, (1, *shape / 3), order=1).T
    positions = (offsets @ matrix.T + corner + shift + (shape - 1) / 2).T

    movement, labels = Movement(matrix, shift, warp), (volume * 9).astype(np.uint8)
    expected = ndimage.map_coordinates(volume, positions, order=1, mode="grid-constant", cval=-2)
    patch = cut_patch(torch.tensor(volume)[None], corner, shape, movement, CPU, fill=-2)
    np.testing.assert_allclose(patch[0], expected, atol=1e-4)
    moved = cut_patch(torch.tensor(labels)[None], corner, shape, movement, CPU, nearest=True)
    assert (
        np.mean(moved[0].numpy() != ndimage.map_coordinates(labels, positions, order=0, mode="grid-constant"))
        < 0.002
    )


def test_composed_movements_equal_one_after_the_other():
    image = torch.from_numpy(ndimage.gaussian_filter(np.pad(phantom()[0], 10), 2))[None]
    first = Movement(Rotation.from_rotvec([0.3, 0, 0.2]).as_matrix(), np.array([2.0, 0, -3]))
    second = Movement(np.diag([1.2, 0.9, -1]), np.array([0, 4.0, 1]))

    def moved(volume, movement):
        return cut_patch(volume, (0, 0, 0), image.shape[1:], movement, CPU)

    assert (moved(moved(image, first), second) - moved(image, first.then(second))).abs().max() < 4


def test_the_flow_of_a_linear_velocity_is_its_matrix_exponential():
    generator = np.array([[0.1, -0.3], [0.2, 0]])
    positions = (np.indices((21, 31)).T * [2, 1] - [20, 15]).T
    flow = integrate(np.tensordot(generator, positions, 1), np.array([40, 30]))
    expected = np.tensordot(linalg.expm(generator) - np.eye(2), positions, 1)
    np.testing.assert_allclose(flow[:, 7:14, 9:22], expected[:, 7:14, 9:22], atol=0.02)


@pytest.mark.parametrize("step", [Rotate(), Scale(), Shear(), Deform()], ids=lambda step: step.name)
def test_thick_slices_are_never_mixed(step):
    slices = torch.arange(1, 7).float().view(1, 1, 1, 6, 1).repeat(1, 1, 40, 1, 40)
    moved, labels = Pipeline("", (step,))(slices, slices.byte(), seed=1, spacing=(1, 5, 1))
    torch.testing.assert_close(moved[..., 15:25, :, 15:25], slices[..., 15:25, :, 15:25])
    assert ((labels == slices) | (labels == 0)).all()


def test_a_shift_is_by_whole_voxels_within_its_share_and_fills_as_asked():
    image = torch.rand((1, 1, 41, 21), generator=torch.manual_seed(0))
    lost = []
    for seed in range(60):
        moved, labels = Pipeline("", (Shift(),))(
            image, image.byte() + 1, seed=seed, spacing=(0.7, 3), fill=-5
        )
        assert torch.equal(moved == -5, labels == 0) and torch.isin(moved[labels > 0], image).all()
        lost.append([int((labels[0, 0].amax(axis) == 0).sum()) for axis in (1, 0)])
    assert np.max(lost, 0).tolist() == [4, 2]


def test_a_flip_is_left_right_only_and_gives_way_to_unpaired_labels():
    image = torch.rand((1, 1, 4, 5, 6), generator=torch.manual_seed(0))
    assert torch.equal(Pipeline("", (Flip(),))(image, seed=0)[0], image.flip(2))
    assert torch.equal(Pipeline("", (Flip(),))(image, seed=0, pairs=None)[0], image)


def test_left_and_right_labels_stay_on_their_sides_when_mirrored():
    labels = torch.ones((1, 1, 8, 6, 4), dtype=torch.uint8)
    labels[:, :, 4:] = 2
    mirror = Pipeline("mirror", (Mirror(axis_p=1),))
    image, moved = mirror(labels.float(), labels, seed=0, pairs=[(1, 2)])
    assert torch.equal(moved, labels) and torch.equal(image, 3.0 - labels)
    forbidden = Mirror(axis_p=1).draw(np.random.default_rng(0), (8, 6, 4), Context((1, 1, 1), pairs=None))
    assert np.diag(forbidden.matrix).tolist() == [1, -1, -1]


def test_rotation_is_rigid_in_millimetres_and_keeps_thick_slices_apart():
    grid = np.indices((31, 61, 61)) - np.array([15, 30, 30]).reshape(3, 1, 1, 1)
    ball = torch.tensor(np.hypot(np.hypot(2 * grid[0], grid[1]), grid[2]) < 22)[None, None].float()
    rotate = Pipeline("rotate", (Rotate(),))
    assert (rotate(ball, seed=1, spacing=(2, 1, 1))[0] - ball).abs().sum() < 0.1 * ball.sum()
    matrix = Rotate().draw(np.random.default_rng(0), (9, 9, 9), Context((1, 5, 1))).matrix
    assert matrix[1].tolist() == [0, 1, 0] and matrix[0, 2] != 0
