"""The parts of the nnU-Net adapter that run without nnU-Net."""

import ast

import numpy as np
import pytest
import torch

from palettelab.adapters.axes import Axes
from palettelab.adapters.nnunet.anatomy import label_pairs
from palettelab.adapters.nnunet.patches import PatchTransform
from palettelab.augment.recipes import RECIPES, Recipe, find_recipe
from palettelab.augment.transform import Context

ZXY = Axes((2, 0, 1), (False, True, False))


def transform(*steps, pairs=(), spacing=(1, 1, 1), shape=(16, 24, 32), **more):
    pipeline = Recipe(steps=steps).pipeline(training=True)
    return PatchTransform(
        pipeline, ZXY, ZXY.in_order(shape), Context(ZXY.in_order(spacing), pairs, 3), **more
    )


@pytest.mark.parametrize(
    ("labels", "pairs"),
    [
        ({"Anterior": 1, "Posterior": 2, "ignore": 3}, ()),
        ({"kidney_right": 1, "liver": 2, "kidney_left": [3]}, ((3, 1),)),
        ({"left atrium": 1}, None),
        ({"whole": [1, 2], "core": 2}, ()),
        ({"left kidney": [1, 2], "right kidney": [3, 4]}, None),
    ],
)
def test_sides_come_from_the_names_in_dataset_json(labels, pairs):
    assert label_pairs({"background": 0, **labels}) == pairs


@pytest.mark.parametrize(
    ("steps", "pairs", "axes"),
    [
        (["mirror"], (), (0, 1, 2)),
        (["mirror"], ((1, 2),), (0, 2)),
        (["mirror"], None, (0, 2)),
        (["rotate"], (), ()),
        (["flip"], (), (1,)),
        (["flip"], ((1, 2),), ()),
    ],
)
def test_prediction_mirrors_only_what_training_mirrors_without_a_swap(steps, pairs, axes):
    assert transform(*steps, pairs=pairs).mirrored_axes() == axes


def test_the_larger_patch_follows_the_recipe():
    assert transform("mirror").source_shape() == (16, 24, 32)
    assert transform({"scale": {"factor": [1.5, 1.5]}}).source_shape() == (24, 36, 48)
    thick = transform("rotate", spacing=(5, 1, 1))
    source = thick.source_shape()
    assert source[0] == 16
    np.random.seed(0)
    patches = [thick(torch.ones(1, *source), torch.zeros(1, *source).short())["image"] for _ in range(20)]
    assert (torch.stack(patches) < 0.5).float().mean() < 1e-3


def test_outside_stays_zero_in_masked_channels_and_the_ignore_label_moves_with_the_image():
    marks = torch.zeros(1, 16, 24, 32, dtype=torch.int16)
    marks[..., :8], marks[..., 20:] = -1, 3
    image = (marks == 3).float().repeat(2, 1, 1, 1) * 100
    result = transform({"mirror": {"axis_p": 1}}, "noise", masked_channels=(1,), ignore_label=3)(image, marks)
    assert torch.equal(result["segmentation"], marks.clamp(min=0).flip(3))
    assert torch.equal(result["image"][:1] > 50, result["segmentation"] == 3)
    assert result["image"][0, ..., 24:].any() and not result["image"][1, ..., 24:].any()


def test_synthesis_does_not_paint_the_ignore_label():
    image, marks = torch.rand(1, 16, 24, 32), torch.zeros(1, 16, 24, 32, dtype=torch.int16)
    marks[..., 20:] = 3
    paint = transform({"palette": {"label_p": 1}}, ignore_label=3)
    results = []
    for segmentation in (marks, torch.zeros_like(marks)):
        np.random.seed(0)
        results.append(paint(image, segmentation)["image"])
    assert torch.equal(*results)


@pytest.mark.parametrize("shape", [(16, 20), (12, 16, 20)])
@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_gives_patches_of_the_planned_size(name, shape):
    axes = Axes(tuple(reversed(range(len(shape)))), (False,) * len(shape))
    pipeline = find_recipe(name).pipeline(training=True)
    augment = PatchTransform(
        pipeline, axes, axes.in_order(shape), Context((1.0,) * len(shape), (), 3), (0,), 3
    )
    source = augment.source_shape()
    for _ in range(8):
        result = augment(torch.randn(2, *source), torch.randint(-1, 4, (1, *source), dtype=torch.int16))
        assert result["image"].shape == (2, *shape) and result["image"].isfinite().all()
        assert result["segmentation"].shape == (1, *shape) and result["segmentation"].dtype == torch.int16


@pytest.mark.parametrize("name", RECIPES)
def test_a_trainer_file_holds_its_whole_recipe(cli, tmp_path, name):
    trainer = cli("nnunet", "--recipe", name, "-o", tmp_path).out.strip()
    written = ast.parse((tmp_path / f"{trainer}.py").read_text()).body[-1]
    assert written.name == trainer and "__" not in trainer
    assert Recipe.model_validate(ast.literal_eval(written.body[-1].value)) == find_recipe(name)


def test_two_recipes_never_share_a_trainer_name(cli, tmp_path):
    recipe, arguments = tmp_path / "my recipe.yaml", ("-o", tmp_path / "trainers")
    recipe.write_text("steps: [noise]")
    for _ in range(2):
        assert cli("nnunet", "--recipe", recipe, *arguments).out == "RecipeTrainer_my_recipe\n"
    assert (
        cli("nnunet", "--recipe", recipe, "--steps", 5, *arguments).out == "RecipeTrainer_my_recipe_5steps\n"
    )
    recipe.write_text("steps: [blur]")
    refused = cli("nnunet", "--recipe", recipe, *arguments)
    assert refused.code == 2 and "a different trainer has this name" in refused.err
