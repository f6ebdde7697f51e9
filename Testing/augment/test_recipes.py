import json
from itertools import pairwise

import numpy as np
import pytest
import torch

import palettelab as pl
from palettelab.augment.recipes import RECIPES, Recipe, dump_step, find_recipe
from palettelab.runs import run_key
from phantoms import phantom


def tensors(**options):
    return (torch.from_numpy(array)[None, None] for array in phantom(**options))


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


def test_a_synthesis_that_is_switched_off_stays_off_in_the_variant_form():
    [step] = Recipe.model_validate({"steps": [{"palette": {"p": 0}}]}).as_variants()
    assert step.p == 0


def test_arms_share_the_draws_of_the_steps_that_they_share():
    image, labels = tensors()
    for seed in range(10):
        moved = [
            pl.recipe(name, training=True)(image, labels, seed=seed)[1] for name in ("baseline", "palette")
        ]
        assert torch.equal(*moved)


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
        ("steps: [noise, {noise: {sd: 0.1}}]", "steps, item 2, sd: expected a list"),
        ("steps: [{rotate: {degrees: [-9, 9]}}]", "one number"),
        ("steps: [{palette: 0.5}]", "expected settings"),
        ("steps: [synthseg-em]", "That is a recipe"),
        ("base: auglabb", "Did you mean 'auglab'"),
        ("steps: [torchio.RandomMotion]", "call: torchio.RandomMotion"),
        ("steps:\n- palette:\n  p: 1", "indented"),
        ("steps: [{random-convolution: {widths: [4]}}]", "must be odd"),
        ("base: none\nbase: baseline", "line 2.*twice"),
    ],
)
def test_a_faulty_recipe_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(pl.UserError, match=f"r.yaml.*{cause}"):
        pl.recipe(tmp_path / "r.yaml")


def names(recipe, **form):
    return [step.name for step in pl.recipe(recipe, **form).steps]


def test_another_base_keeps_its_steps_in_the_variant_form():
    assert names("auglab+palette") == ["palette", *names("auglab")] == names("Palette + AugLab")
    assert names("auglab+palette", training=True)[:5] == ["rotate", "scale", "flip", "palette", "invert"]
    assert set(names("auglab")) - set(names("auglab", blur=False)) == {"smooth", "low-resolution"}
    assert names("ct-noise+ct-rotate+ct_shift", training=True) == ["rotate", "shift", "noise"]
    assert find_recipe("ct-rotate+palette").base == "baseline"
    assert find_recipe("baseline+gin").as_trained() == find_recipe("gin").as_trained()
    with pytest.raises(pl.UserError, match="Did you mean 'palette'"):
        pl.recipe("auglab+palete")
    with pytest.raises(pl.UserError, match="2 bases"):
        pl.recipe("auglab+baseline")


@pytest.mark.parametrize("base", ["baseline", "auglab"])
def test_each_rung_of_a_ladder_keeps_its_base_and_changes_one_thing(base):
    rungs = [find_recipe(f"{base}+{rung}") for rung in ("kmeans", "kmeans-labels", "noise-fill", "palette")]
    assert {rung.base for rung in rungs} == {base}
    settings = [set(rung.steps[0].model_dump().items()) for rung in rungs]
    changes = [{key for key, _ in one ^ other} for one, other in pairwise(settings)]
    assert changes == [{"label_p"}, {"split_p"}, {"sd", "split_labels", "gain"}]


@pytest.mark.parametrize("name", [*RECIPES, "auglab+palette"])
def test_a_printed_recipe_reads_back_as_itself(cli, tmp_path, name):
    (tmp_path / "printed.yaml").write_text(cli("recipes", name).out)
    assert cli("recipes", name, "--flat", "-o", tmp_path / "flat.yaml").code == 0
    assert find_recipe(tmp_path / "printed.yaml").as_variants() == find_recipe(name).as_variants()
    assert find_recipe(tmp_path / "flat.yaml").as_trained() == find_recipe(name).as_trained()


def test_recipes_are_listed_and_an_edited_file_is_never_replaced(cli, tmp_path):
    assert [entry["name"] for entry in json.loads(cli("recipes", "--json").out)] == list(RECIPES)
    (tmp_path / "mine.yaml").write_text("steps: [noise]")
    assert cli("recipes", "palette", "-o", tmp_path / "mine.yaml").code == 2
    assert (tmp_path / "mine.yaml").read_text() == "steps: [noise]"


def test_the_steps_of_the_first_release_keep_their_key_so_its_runs_stay_finished():
    assert run_key(a=[dump_step(step) for step in find_recipe("palette").as_trained()]) == "cdc8d42b8022"
