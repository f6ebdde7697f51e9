import json
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch

import palettelab as pl
from palettelab.cli import app
from phantoms import phantom, save, stored_as


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image, labels = phantom()
    save(tmp_path / "scan.nii.gz", image)
    save(tmp_path / "labels.nii.gz", labels)
    save(tmp_path / "far.nii.gz", labels, np.diag([-2.0, 2, 2, 1]))
    (tmp_path / "junk.nii.gz").write_text("junk")
    return tmp_path


@pytest.mark.parametrize("command", [command.callback.__name__ for command in app.registered_commands])
def test_every_command_has_help_with_an_example(cli, command):
    assert f"Example: palettelab {command}" in " ".join(cli(command, "--help").out.split())


def test_the_package_and_its_help_import_nothing_heavy():
    code = "import sys, palettelab.cli; print({'torch', 'numpy', 'pydantic', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_augment_gives_pythons_variants_in_any_storage_order_and_ngf_agrees(cli, files):
    stored_as(files / "scan.nii.gz", files / "turned.nii.gz", "PIL")
    run = cli(
        "augment",
        "turned.nii.gz",
        "--labels",
        "labels.nii.gz",
        "-n",
        2,
        "--seed",
        5,
        "-o",
        "out",
        "--json",
        "--device",
        "cpu",
    )
    variants = json.loads(run.out)["variants"]
    assert sorted(path.name for path in files.glob("out/*.nii.gz")) == [
        f"turned_palette_seed{n}.nii.gz" for n in (5, 6)
    ]
    image, labels = (torch.from_numpy(array)[None, None] for array in phantom())
    for variant in variants:
        written = nib.load(files / "out" / variant["image"])
        assert np.array_equal(written.affine, nib.load(files / "turned.nii.gz").affine)
        expected = pl.recipe("palette")(image, labels, seed=variant["seed"])[0]
        assert np.array_equal(nib.as_closest_canonical(written).get_fdata(), expected[0, 0])
        measured = cli("ngf", "scan.nii.gz", f"out/{variant['image']}", "--map", "map.nii.gz", "--json")
        assert json.loads(measured.out)["ngf"] == pytest.approx(variant["ngf"]) == pl.ngf(image, expected)
    assert pl.read(files / "map.nii.gz").array.max() == pytest.approx(1, abs=1e-4)


def test_as_trained_variants_carry_their_labels_and_are_measured_after_the_move(cli, files):
    (files / "moves.yaml").write_text("steps: [rotate, mirror, brightness]")
    run = cli(
        "augment",
        "scan.nii.gz",
        "--labels",
        "labels.nii.gz",
        "--recipe",
        "moves.yaml",
        "--as-trained",
        "-o",
        "out",
        "--json",
    )
    for variant in json.loads(run.out)["variants"]:
        image, labels = (pl.read(files / "out" / variant[kind]).array for kind in ("image", "labels"))
        assert variant["ngf"] > 0.95 and np.mean(image[labels > 0] > 0.5) > 0.95


def test_as_trained_variants_keep_unnamed_labels_on_their_sides(cli, files):
    save(files / "sides.nii", np.repeat(np.uint8([1, 2]), 13 * 30 * 24).reshape(26, 30, 24))
    cli("augment", "scan.nii.gz", "--labels", "sides.nii", "--as-trained", "-n", 8, "-o", "out")
    assert [pl.read(path).array[7, 15, 12] for path in files.glob("out/labels/*")] == [1] * 8


def test_a_replaced_variant_does_not_keep_its_old_map(cli, files):
    cli("augment", "scan.nii.gz", "-n", 2, "--maps", "-o", "out")
    cli("augment", "scan.nii.gz", "-n", 1, "--labels", "labels.nii.gz", "-o", "out")
    assert [path.name for path in files.glob("out/ngf/*")] == ["scan_palette_seed1_ngf.nii.gz"]


def test_the_manuals_python_example_runs(files):
    manual = (Path(__file__).parents[2] / "docs/python.md").read_text("utf-8")
    names = {}
    exec(manual.split("```python")[1].split("```")[0], names)
    assert names["variants"].shape == (1, 1, 26, 30, 24)


def test_check_train_predict_and_evaluate(cli, files, cohort):
    assert json.loads(cli("check", cohort, "--json").out)["contrasts"] == {"T1w": 4, "T2w": 4}
    assert "Device: " in cli("train", cohort, "--contrast", "T1w", "--steps", 2, "-o", "model").err
    assert cli("predict", "model", "scan.nii.gz", "-o", ".").out.strip() == "scan_pred.nii.gz"
    [score] = json.loads(cli("evaluate", "labels.nii.gz", "labels.nii.gz", "--json").out)
    assert (score["label"], score["dice"], score["hd95"], score["assd"]) == (1, 1, 0, 0)


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("augment absent.nii.gz -o out", "absent.nii.gz: no such file"),
        ("augment junk.nii.gz -o out", "junk.nii.gz: the file is damaged"),
        ("augment scan.nii.gz --labels far.nii.gz -o out", "far.nii.gz: 100%"),
        ("augment labels.nii.gz --labels scan.nii.gz -o out", "scan.nii.gz: the values are not whole"),
        ("augment scan.nii.gz --device cuda:99 -o out", "cuda:99"),
        ("augment scan.nii.gz -o labels.nii.gz", "labels.nii.gz: this is a file"),
        ("augment scan.nii.gz -o labels.nii.gz/out", "labels.nii.gz/out"),
        ("ngf scan.nii.gz far.nii.gz --map out/map.nii", "far.nii.gz: it is not on the grid"),
        ("ngf scan.nii.gz labels.nii.gz --map scan.nii.gz", "would replace this input"),
        ("evaluate far.nii.gz labels.nii.gz --json", "far.nii.gz"),
        ("check scan.nii.gz", "this is one image"),
        ("train absent -o out", "absent: no such"),
        ("predict . scan.nii.gz -o out", "not a model folder"),
        ("study absent.yaml -o out", "absent.yaml: no such file"),
        ("compare scan.nii.gz --against a -o out", "scan.nii.gz: this is not UTF-8"),
        ("demo -o .", "already holds"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(cli, files, command, named):
    before = {path: path.read_bytes() for path in files.rglob("*")}
    run = cli(*command.split())
    assert (run.code, run.out, run.err.count("Error: ")) == (2, "", 1)
    assert named in run.err
    assert {path: path.read_bytes() for path in files.rglob("*")} == before


def test_the_demo_writes_a_sheet_and_a_report_on_a_cohort_called_simulated(cli, tmp_path):
    run = cli("demo", "-o", tmp_path, "--subjects", 2, "--steps", 2)
    assert run.code == 0 and "Trained on FLAIR" in run.out
    assert "simulated" in (tmp_path / "study/report.html").read_text("utf-8")
    assert next(tmp_path.glob("variants/*.png")).read_bytes().startswith(b"\x89PNG")
    first, second = (pl.read(path).array for path in tmp_path.glob("*/derivatives/labels/*/anat/*"))
    assert all(0 < score["dice"] < 0.9 for score in pl.score(first, second)[:-1])
    (tmp_path / "study.yaml").write_text("my own study")
    assert "has been edited" in cli("demo", "-o", tmp_path).err
