import pytest
import torch

from palettelab.augment.editing import describe, edited
from palettelab.augment.recipes import RECIPES, find_recipe
from palettelab.files import UserError


@pytest.mark.parametrize("name", [*RECIPES, "auglab+palette"])
def test_a_form_sent_back_as_it_came_means_the_same_recipe_also_as_a_file(name, tmp_path):
    recipe = find_recipe(name)
    same = edited(recipe, {step["key"]: step["values"] for step in describe(recipe)})
    (tmp_path / "same.yaml").write_text(same.to_yaml())
    for again in (same, find_recipe(tmp_path / "same.yaml")):
        assert (again.as_trained(), again.as_variants()) == (recipe.as_trained(), recipe.as_variants())


def test_an_edit_changes_one_of_two_like_steps():
    before = find_recipe("baseline").as_trained()
    after = edited(find_recipe("baseline"), {"8. gamma": {"exponent": ["1", 2]}}).as_trained()
    [(old, new)] = [pair for pair in zip(before, after, strict=True) if pair[0] != pair[1]]
    assert (old.inverted, new.inverted, new.p, new.exponent) == (True, True, 0.1, (1, 2))


@pytest.mark.parametrize(
    ("edits", "message"),
    [({"1. palette": {"gain": [2, 1]}}, "palette: gain: the lower"), ({"1. gin": {"p": 1}}, "do not fit")],
)
def test_a_wrong_edit_is_named(edits, message):
    with pytest.raises(UserError, match=message):
        edited(find_recipe("palette"), edits)


def test_an_edited_call_still_finds_its_code_and_cannot_name_other_code(tmp_path):
    (tmp_path / "edited_steps.py").write_text("def double(image):\n    return 2 * image\n")
    (tmp_path / "mine.yaml").write_text("steps: [call: {path: edited_steps.double, p: 0}]")
    recipe = find_recipe(tmp_path / "mine.yaml")
    assert edited(recipe, {"1. call": {"p": 1}}).pipeline()(torch.ones(1, 1, 4, 4))[0].eq(2).all()
    with pytest.raises(UserError, match="do not fit"):
        edited(recipe, {"1. call": {"path": "torch.neg"}})
