import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

import palettelab as pl
from palettelab.augment.pipeline import Pipeline
from palettelab.augment.recipes import RECIPES, Recipe, find_recipe
from palettelab.augment.resample import cut_patch
from palettelab.augment.transform import Context
from palettelab.augment.transforms.geometric import Mirror, Rotate
from palettelab.augment.transforms.tone import Contrast, Gamma
from phantoms import phantom

EVERY_STEP = Pipeline("all", tuple(s.model_copy(update={"p": 1.0}) for s in RECIPES["palette"].as_trained()))
CPU = torch.device("cpu")


def tensors(**options):
    return (torch.from_numpy(array)[None, None] for array in phantom(**options))


@pytest.mark.parametrize("shape", [(12, 14, 10), (20, 18), (20, 18, 1), (1, 9, 8), (2, 2, 2), (1, 1)])
@pytest.mark.parametrize("kind", ["noise", "zero", "constant", "hot", "negative", "tiny"])
def test_any_image_gives_finite_output_and_is_left_untouched(shape, kind):
    noise = torch.randn((2, 2, *shape), generator=torch.manual_seed(0))
    images = {
        "noise": noise,
        "zero": noise * 0,
        "constant": noise * 0 + 7,
        "hot": (noise == noise.max()) * 1e6,
        "negative": noise - 1000,
        "tiny": noise * 1e-9,
    }[kind]
    labels = (noise[:, :1] > 0.5).long() * (kind != "zero")
    before = images.clone(), labels.clone()
    for pipeline in (EVERY_STEP, pl.recipe("palette"), pl.recipe("none")):
        for seed in range(3):
            result, moved = pipeline(images, labels, seed=seed)
            assert (result.shape, moved.shape, moved.dtype) == (images.shape, labels.shape, labels.dtype)
            assert result.isfinite().all()
            result.add_(1)
    assert torch.equal(images, before[0]) and torch.equal(labels, before[1])


def test_changing_the_result_of_an_idle_recipe_leaves_the_input_alone():
    image, _ = tensors()
    pl.recipe("none")(image, seed=0)[0].zero_()
    assert image.any()


def test_a_seed_replays_and_samples_channels_and_seeds_all_differ():
    image, labels = tensors()
    images, labels = image.repeat(2, 2, 1, 1, 1), labels.repeat(2, 1, 1, 1, 1)
    first, again, other = (pl.recipe("palette")(images, labels, seed=seed)[0] for seed in (5, np.int32(5), 6))
    assert torch.equal(first, again)
    assert len(torch.cat([first, other]).flatten(0, 1).unique(dim=0)) == 8


def test_the_forms_of_a_recipe():
    assert [(step.name, step.p) for step in pl.recipe("palette").steps] == [("palette", 1)]
    trained = [(step.name, step.p) for step in pl.recipe("PALETTE", training=True).steps]
    assert trained[:5] == [("rotate", 0.2), ("scale", 0.2), ("mirror", 1), ("palette", 0.5), ("noise", 0.1)]
    assert [step.name for step in pl.recipe("baseline", blur=False).steps] == [
        *("noise", "brightness", "gamma", "gamma", "contrast")
    ]


def test_arms_share_the_draws_of_the_steps_that_they_share():
    image, labels = tensors()
    for seed in range(10):
        moved = [
            pl.recipe(name, training=True)(image, labels, seed=seed)[1] for name in ("baseline", "palette")
        ]
        assert torch.equal(*moved)


@pytest.mark.parametrize("seed", range(6))
def test_a_patch_equals_scipys_affine_transform(seed):
    rng = np.random.default_rng(seed)
    volume, shape, corner = (
        rng.random((20, 24, 18), np.float32),
        np.array([8, 12, 22]),
        rng.integers(-4, 12, 3),
    )
    matrix = np.diag(rng.choice([-1.0, 1], 3))
    if seed % 3:
        matrix = 1.3 * matrix @ Rotation.from_rotvec(rng.normal(size=3)).as_matrix()
    middle = (shape - 1) / 2
    offset = corner + middle - matrix @ middle
    expected = ndimage.affine_transform(volume, matrix, offset, tuple(shape), order=1, mode="grid-constant")
    np.testing.assert_allclose(
        cut_patch(torch.tensor(volume)[None], corner, shape, matrix, CPU)[0], expected, atol=1e-4
    )


def test_left_and_right_labels_stay_on_their_sides_when_mirrored():
    labels = torch.ones((1, 1, 8, 6, 4), dtype=torch.uint8)
    labels[:, :, 4:] = 2
    mirror = Pipeline("mirror", (Mirror(axis_p=1),))
    image, moved = mirror(labels.float(), labels, seed=0, pairs=[(1, 2)])
    assert torch.equal(moved, labels) and torch.equal(image, 3.0 - labels)
    forbidden = Mirror(axis_p=1).draw(np.random.default_rng(0), (8, 6, 4), Context((1, 1, 1), pairs=None))
    assert np.diag(forbidden).tolist() == [1, -1, -1]


def test_rotation_is_rigid_in_millimetres_and_keeps_thick_slices_apart():
    grid = np.indices((31, 61, 61)) - np.array([15, 30, 30]).reshape(3, 1, 1, 1)
    ball = torch.tensor(np.hypot(np.hypot(2 * grid[0], grid[1]), grid[2]) < 22)[None, None].float()
    rotate = Pipeline("rotate", (Rotate(),))
    assert (rotate(ball, seed=1, spacing=(2, 1, 1))[0] - ball).abs().sum() < 0.1 * ball.sum()
    matrix = Rotate().draw(np.random.default_rng(0), (9, 9, 9), Context((1, 5, 1)))
    assert matrix[1].tolist() == [0, 1, 0] and matrix[0, 2] != 0


def test_tone_curves_equal_their_closed_forms():
    x = torch.rand(9, 9, generator=torch.manual_seed(0)) * 3 - 1
    context = Context((1, 1))
    torch.testing.assert_close(Contrast().apply(x, None, 1.2, context), x.mean() + 1.2 * (x - x.mean()))
    curved = -(((x.max() - x) / (x.max() - x.min())) ** 1.4)
    expected = (curved - curved.mean()) / curved.std() * x.std() + x.mean()
    torch.testing.assert_close(Gamma(inverted=True).apply(x, None, 1.4, context), expected)


def test_a_recipe_file_is_read_as_typed_and_survives_storing(tmp_path):
    path = tmp_path / "mild.yaml"
    path.write_text(
        "\ufeffBase: Baseline\r\nsteps:\r\n- Palette: {p: 5e-1, split-p: 0}\r\n- noise\r\n", "utf-8"
    )
    recipe = find_recipe(path)
    assert (recipe.name, recipe.steps[0].p, recipe.steps[0].split_p, recipe.steps[1].name) == (
        "mild",
        0.5,
        0,
        "noise",
    )
    assert Recipe.model_validate(recipe.model_dump(mode="json")) == recipe


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("steps: [palete]", "Did you mean 'palette'"),
        ("steps: [{palette: {gian: [1, 2]}}]", "Did you mean 'gain'"),
        ("steps: [{palette: {p: 2}}]", "less than or equal to 1"),
        ("steps: [{palette: {gain: [2, 1]}}]", "lower bound"),
        ("steps: [noise, rotate]", "spatial steps must come first"),
        ("steps:\n\t- noise", "line 2.*not tabs"),
        ("base: none\nbase: baseline", "line 2.*twice"),
    ],
)
def test_a_faulty_recipe_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(pl.UserError, match=f"r.yaml.*{cause}"):
        pl.recipe(tmp_path / "r.yaml")
