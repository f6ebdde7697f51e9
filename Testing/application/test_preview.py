import json
import re
import sys

import nibabel as nib
import numpy as np
import pytest

from palettelab.augment.recipes import RECIPES, find_recipe
from palettelab.augment.transform import Spatial
from palettelab.augment.transforms import TRANSFORMS
from palettelab.files.default_recipes import TRAINING_RECIPE
from palettelab.files.variant_names import STAGES
from palettelab.texture.export import augment_file
from phantoms import phantom, save

PYTHON = ("--python", sys.executable)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A left-handed scan, which Slicer reverses as it loads, and the command line's variants of it."""
    folder = tmp_path_factory.mktemp("Übung")
    image, labels = phantom(label=7)
    labels[10:14, 5:9, 10:14] = 3
    affine = np.diag([-2.0, 2, 2, 1])
    scan, mask = save(folder / "scan.nii.gz", image, affine), save(folder / "labels.nii.gz", labels, affine)
    augment_file(scan, folder / "cli", labels=mask, count=3, stages=True)
    steps = "{p: 0.5, clusters: [7, 7], split_p: 0.25, blur_sigmas: [0.5, 1]}"
    (folder / "by-hand.yaml").write_text(f"base: baseline\nsteps:\n  - palette: {steps}\n")
    (folder / "by-hand-in-full.yaml").write_text(find_recipe(folder / "by-hand.yaml").to_yaml())
    (folder / "typo.yaml").write_text("steps: [palete]")
    names = sorted(TRANSFORMS.keys() - {"call"}, key=lambda name: not issubclass(TRANSFORMS[name], Spatial))
    (folder / "everything.yaml").write_text(json.dumps({"steps": [*names, {"call": "absent.step"}]}))
    (folder / "recipes.json").write_text(json.dumps([TRAINING_RECIPE, *RECIPES]))
    for recipe in ("auglab+palette", "noise-fill", "gin", str(folder / "by-hand.yaml")):
        augment_file(scan, folder / "cli", labels=mask, recipe=recipe, count=1)
    return folder


def test_in_the_application(outcomes, check):
    assert outcomes[check] is None, outcomes[check]


def test_the_batch_script_writes_what_augment_does(batch, folder, tmp_path):
    options = (
        "--labels",
        folder / "labels.nii.gz",
        "--recipe",
        folder / "cli/recipes/scan_palette_seed1.json",
        "--stages",
        "--sheet",
        "--json",
    )
    run = batch("preview", *PYTHON, folder / "scan.nii.gz", *options, "-o", tmp_path)
    assert run.returncode == 0, run.stderr
    assert (tmp_path / "scan_palette.png").read_bytes().startswith(b"\x89PNG")
    variants = json.loads((tmp_path / "scan_palette.json").read_text())["variants"]
    assert [variant["seed"] for variant in variants] == [1]
    for variant in variants:
        for kind in ("image", *STAGES):
            ours, theirs = (nib.load(place / variant[kind]) for place in (tmp_path, folder / "cli"))
            np.testing.assert_allclose(ours.get_fdata(), theirs.get_fdata(), atol=1e-5)
            np.testing.assert_allclose(ours.affine, theirs.affine)
        assert (tmp_path / variant["ngf_map"]).is_file()


def test_the_batch_script_names_a_scan_cut_short_and_writes_nothing(batch, tmp_path):
    scan = save(tmp_path / "cut.nii", phantom()[0])
    scan.write_bytes(scan.read_bytes()[:9000])
    run = batch("preview", *PYTHON, scan, "-o", tmp_path / "out")
    assert run.returncode == 2 and re.search("Error: .*cut.nii", run.stderr)
    assert not (tmp_path / "out").exists()
