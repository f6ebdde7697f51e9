"""Steps that name other code, with the real TorchIO and MONAI."""

import shutil
import sys

import numpy as np
import pytest
import torch

import palettelab as pl
from palettelab.augment.recipes import find_recipe
from palettelab.segment.design import Design
from palettelab.segment.train import train
from phantoms import phantom, save

OWN_CODE = """
def darken(image, by=1, inside=False, labels=None):
    return image.sub_(by * (labels > 0 if inside else 1))

class Roll:
    def __init__(self, by):
        self.by = by
    def __call__(self, image, labels):
        return image.roll(self.by, (1, 2)), labels.roll(self.by, (1, 2))

def crop(image):
    return image[:, 1:]
"""


@pytest.fixture
def recipe_of(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "own_steps.py").write_text(OWN_CODE)

    def write(step):
        (tmp_path / "mine.yaml").write_text(f"steps:\n- call: {step}\n")
        return tmp_path / "mine.yaml"

    yield write
    sys.modules.pop("own_steps", None)


def tensors(shape=(26, 30, 24)):
    return [torch.from_numpy(array)[None, None] for array in phantom(shape=shape, label=9)]


def test_own_code_beside_the_recipe_gets_typed_arguments_and_a_copy(recipe_of):
    image, labels = tensors()
    darker, _ = pl.recipe(recipe_of("{path: own_steps.darken, arguments: {by: 5e-1, inside: True}}"))(
        image, labels
    )
    assert torch.equal(darker, tensors()[0] - 0.5 * (labels > 0)) and torch.equal(image, tensors()[0])
    moving = recipe_of("{path: 'own_steps:Roll', arguments: {by: [2, -1]}, moves: true}")
    assert torch.equal(pl.recipe(moving, training=True)(image, labels)[1], labels.roll((2, -1), (2, 3)))
    assert pl.recipe(moving).steps == ()


@pytest.mark.parametrize("shape", [(26, 30, 24), (40, 44)])
@pytest.mark.parametrize(
    "step",
    [
        "{path: torchio.RandomNoise, arguments: {std: [5, 9]}}",
        "{path: monai.transforms.RandRicianNoise, arguments: {prob: 1, std: 9}}",
        "{path: monai.transforms.RandGaussianNoised, arguments: {prob: 1, std: 9}}",
    ],
)
def test_a_librarys_transform_replays_and_leaves_the_global_generators_alone(recipe_of, step, shape):
    (image, labels), run = tensors(shape), pl.recipe(recipe_of(step))
    state = torch.get_rng_state()
    first, again, other = (run(image, labels, seed=seed) for seed in (1, 1, 2))
    assert torch.equal(first[0], again[0]) and not torch.equal(first[0], other[0])
    assert torch.equal(first[1], labels) and type(first[0]) is torch.Tensor
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    "step",
    [
        "{path: torchio.RandomAffine, arguments: {translation: [4, 5], default_pad_value: 0}}",
        "{path: monai.transforms.RandAffined, arguments: {prob: 1, translate_range: [[4, 5], [4, 5]]}}",
        "{path: monai.transforms.RandZoomd, arguments: {prob: 1, min_zoom: 1.4, max_zoom: 1.5}}",
    ],
)
def test_a_librarys_movement_takes_the_labels_along(recipe_of, step):
    _, labels = tensors()
    image, moved = pl.recipe(recipe_of(step), training=True)(labels.float(), labels, seed=0)
    assert moved.unique().tolist() == [0, 9] and (moved != labels).sum() > 0.3 * labels.count_nonzero()
    assert ((image > 4.5) != (moved > 0)).sum() < 0.25 * moved.count_nonzero()
    assert pl.recipe(recipe_of(step)).steps == ()


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("own_steps.darkn", "cannot be imported.*darkn"),
        ("{path: own_steps.darken, arguments: {bye: 1}}", "failed.*bye"),
        ("own_steps.crop", "changed the shape"),
        ("{path: own_steps.Roll, arguments: {by: [1, 1]}}", "moves: true"),
        ("monai.transforms.RandFlip", "dictionary form, monai.transforms.RandFlipd"),
        ("torch.log", "NaN or infinite"),
    ],
)
def test_faulty_code_is_named_with_the_cause(recipe_of, step, cause):
    with pytest.raises(pl.UserError, match=cause):
        pl.recipe(recipe_of(step), training=True)(*tensors())


def test_a_stored_recipe_imports_nothing_until_it_is_written_out_and_named(recipe_of, cohort, cli, tmp_path):
    recipe, scan = recipe_of("own_steps.darken"), save(tmp_path / "scan.nii", phantom()[0])
    train(cohort, tmp_path / "model", contrast="T1w", recipe=str(recipe), design=Design(steps=1))
    assert cli("augment", scan, "--recipe", recipe, "-n", 1, "-o", tmp_path / "first").code == 0
    del sys.modules["own_steps"]

    assert cli("predict", tmp_path / "model", scan, "-o", tmp_path / "out").code == 0
    for stored in (tmp_path / "model", tmp_path / "first/scan_mine.json"):
        refused = cli("augment", scan, "--recipe", stored, "-o", tmp_path / "out")
        assert refused.code == 2 and "own_steps.darken" in refused.err
        assert cli("recipes", stored, "-o", tmp_path / "again.yaml").code == 0
    assert "own_steps" not in sys.modules
    again = pl.variant(pl.read(scan), recipe=tmp_path / "again.yaml").image.array
    assert np.array_equal(again, pl.read(tmp_path / "first/scan_mine_seed0.nii.gz").array)


def test_editing_the_code_changes_what_a_run_is_keyed_by(recipe_of, tmp_path):
    [step] = find_recipe(recipe_of("own_steps.darken")).steps
    before = step.code_digest
    (tmp_path / "own_steps.py").write_text(OWN_CODE.replace("by=1", "by=2"))
    assert step.code_digest != before


def test_a_module_is_never_mistaken_for_another_recipes_of_the_same_name(recipe_of, tmp_path):
    first = recipe_of("own_steps.darken")
    shutil.copytree(tmp_path, copy := tmp_path / "copy")
    pl.recipe(first)
    with pytest.raises(pl.UserError, match=r"copy.own_steps\.py is taken by"):
        pl.recipe(copy / first.name)


@pytest.mark.parametrize("path", ["torchio.RandomAnisotropy", "monai.transforms.RandSimulateLowResolution"])
def test_a_loss_of_resolution_is_no_movement(recipe_of, path):
    assert len(pl.recipe(recipe_of(path)).steps) == 1


def test_arguments_mean_what_was_typed(recipe_of):
    typed = "{a: '(1, 2.5)', b: None, c: no, d: .5, e: 007, f: nearest, g: [-1, TRUE]}"
    [step] = find_recipe(recipe_of(f"{{path: a.b, arguments: {typed}}}")).steps
    assert step.arguments == {
        "a": [1, 2.5],
        "b": None,
        "c": False,
        "d": 0.5,
        "e": "007",
        "f": "nearest",
        "g": [-1, True],
    }
    with pytest.raises(pl.UserError, match="Write a pair as"):
        find_recipe(recipe_of("{path: a.b, arguments: {a: (1, 2)}}"))


def test_what_code_prints_stays_out_of_the_results(recipe_of, capsys):
    with pytest.raises(pl.UserError, match="returned NoneType"):
        pl.recipe(recipe_of("builtins.print"))(*tensors())
    assert not capsys.readouterr().out
