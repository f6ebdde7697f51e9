import json

import numpy as np
import pytest
import torch

import palettelab as pl
from palettelab.augment.recipes import find_recipe
from palettelab.files.variant_names import STAGES
from palettelab.segment.design import Design
from palettelab.segment.model import load_model
from palettelab.segment.train import train
from phantoms import phantom, save


@pytest.fixture
def files(tmp_path):
    affine = np.array([[0, -1.5, 0, 9], [2, 0, 0, 0], [0, 0, 5, 0], [0, 0, 0, 1]])
    return [
        save(tmp_path / f"{name}.nii.gz", array, affine)
        for name, array in zip(("scan", "labels"), phantom(), strict=True)
    ]


@pytest.mark.parametrize("form", ["", "--no-blur", "--as-trained"])
@pytest.mark.parametrize("recipe", ["auglab+palette", "noise-fill", "synthseg-em", "gin", "srcsm"])
def test_a_variant_comes_again_from_python_and_from_its_record(cli, files, tmp_path, recipe, form):
    scan, labels = files
    for seed in (5, 6):  # the second run replaces the summary
        options = ("--recipe", recipe, *form.split(), "--seed", seed, "-n", 1)
        assert cli("augment", scan, "--labels", labels, *options, "-o", tmp_path / "a").code == 0
    [record] = (tmp_path / "a/recipes").glob("*_seed5.json")
    [entry] = json.loads(record.read_text())["variants"]
    written = pl.read(tmp_path / "a" / entry["image"]).array

    forms = {"blur": form != "--no-blur", "training": form == "--as-trained"}
    made = pl.variant(pl.read(scan), pl.read(labels), recipe=recipe, seed=5, **forms)
    assert np.array_equal(made.image.array, written) and made.ngf == pytest.approx(entry["ngf"])
    cli("augment", scan, "--labels", labels, "--recipe", record, "-o", tmp_path / "b")
    assert np.array_equal(pl.read(tmp_path / "b" / entry["image"]).array, written)


def test_a_record_is_not_replayed_without_its_labels_nor_trained_as_the_recipe(cli, files, cohort, tmp_path):
    scan, labels = files
    cli("augment", scan, "--labels", labels, "-n", 1, "-o", tmp_path / "a")
    options = ("--recipe", tmp_path / "a/scan_palette.json", "-o", tmp_path / "b")
    assert "labels.nii.gz. Give them" in cli("augment", scan, *options).err
    assert "only its variant form" in cli("train", cohort, "--contrast", "T1w", *options).err


@pytest.mark.parametrize(
    ("recipe", "caution"),
    [("ct-rotate", "no steps in this form"), ("synthseg", "pure noise"), ("sfumato", "only a tone curve")],
)
def test_variants_that_show_nothing_come_with_a_warning(cli, files, tmp_path, recipe, caution):
    assert caution in cli("augment", files[0], "--recipe", recipe, "-n", 1, "-o", tmp_path / "a").err


def test_what_a_shift_brings_into_a_ct_is_not_counted_as_its_body():
    image = phantom(shape=(60, 60, 60))[0]
    ct = pl.Volume(np.where(image > 0, image, -1000), np.eye(4))
    assert min(pl.variant(ct, recipe="ct-shift", training=True, seed=seed).ngf for seed in range(6)) > 0.99


def test_the_stages_are_written_on_the_scans_grid(cli, files, tmp_path):
    scan, labels = files
    run = cli("augment", scan, "--labels", labels, "--stages", "-n", 1, "--json", "-o", tmp_path / "a")
    [entry] = json.loads(run.out)["variants"]
    stages = pl.variant(pl.read(scan), pl.read(labels), stages=True).stages
    assert tuple(stages) == STAGES
    for name, stage in stages.items():
        assert np.array_equal(pl.read(tmp_path / "a" / entry[name]).array, stage.array)
    assert np.array_equal(stages["clusters"].array > 0, phantom()[0] > 0)
    refused = cli("augment", scan, "--recipe", "gin", "--stages", "-o", tmp_path / "b")
    assert refused.code == 2 and "no stages" in refused.err


def test_a_model_gives_back_its_recipe_which_by_default_is_auglab_with_palette(cohort, tmp_path):
    card = train(cohort, tmp_path, contrast="T1w", design=Design(steps=1)).card
    assert find_recipe(tmp_path) == find_recipe("auglab+palette") and not card.histogram


def test_an_srcsm_model_sees_a_scan_alike_through_any_rising_tone_curve(cohort, tmp_path):
    train(cohort, tmp_path, contrast="T1w", recipe="srcsm", design=Design(steps=1))
    model, image = load_model(tmp_path, torch.device("cpu")), phantom(7)[0]
    seen = [model.prepare([pl.Volume(scan, np.diag([2.0, 2, 2, 1]))]).image for scan in (image, image**3)]
    assert (
        (seen[0] - seen[1]).abs().max() < 0.1 < (pl.normalise(torch.tensor(image**3)) - seen[1]).abs().max()
    )
