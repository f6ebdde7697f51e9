"""The trainer in the real nnU-Net, on tiny simulated datasets."""

import json
import shutil
import subprocess
import sysconfig

import nibabel as nib
import numpy as np
import pytest
import torch

pytest.importorskip("nnunetv2", reason="nnU-Net is not installed; it is the extra 'nnunet'")

from nnunetv2.experiment_planning.dataset_fingerprint.fingerprint_extractor import DatasetFingerprintExtractor
from nnunetv2.experiment_planning.experiment_planners.default_experiment_planner import ExperimentPlanner
from nnunetv2.imageio.reader_writer_registry import determine_reader_writer_from_dataset_json
from nnunetv2.preprocessing.preprocessors.default_preprocessor import DefaultPreprocessor
from nnunetv2.run.run_training import get_trainer_from_args
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

from palettelab.adapters.nnunet.trainer_file import write_trainer
from palettelab.augment.recipes import find_recipe
from palettelab.files import UserError
from phantoms import phantom, save, stored_as

NAME = "Dataset001_Balls"
SIDED = {"background": 0, "left ball": 1, "right ball": 2}
MIRROR = "mirror: {axis_p: 1}"


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    for name in ("raw", "preprocessed", "results", "extTrainer"):
        (tmp_path / name).mkdir()
        monkeypatch.setenv(f"nnUNet_{name}", str(tmp_path / name))
    monkeypatch.setenv("nnUNet_n_proc_DA", "1")
    monkeypatch.setenv("nnUNet_def_n_proc", "1")
    return tmp_path


def write_dataset(root, codes=("RAS",), spacing=(2, 2, 2), ignore=False, **description):
    """Two cases in two channels, whose ball is label 1 in the left half and 2 in the right."""
    folder = root / "raw" / NAME
    for case in range(2):
        arrays = {
            f"imagesTr/c{case}_000{n}": phantom(case, contrast=c)[0] for n, c in enumerate(("T1w", "T2w"))
        }
        labels = arrays[f"labelsTr/c{case}"] = phantom(case)[1]
        labels[13:] *= 2
        if ignore:
            labels[:, :10] = 3
        for name, array in arrays.items():
            path = save(folder / f"{name}.nii.gz", np.pad(array, 3), np.diag([*spacing, 1.0]))
            stored_as(path, path, codes[case % len(codes)])
    content = {
        "channel_names": {"0": "T1", "1": "T2"},
        "numTraining": 2,
        "file_ending": ".nii.gz",
        "labels": SIDED,
    }
    (folder / "dataset.json").write_text(json.dumps(content | description))


def prepare(root, configuration="3d_fullres", **dataset):
    """Plans and preprocesses with nnU-Net's classes, without the processes that its command starts."""
    write_dataset(root, **dataset)
    raw, folder = root / "raw" / NAME, root / "preprocessed" / NAME
    description = json.loads((raw / "dataset.json").read_text())
    cases = {
        name: (sorted(map(str, raw.glob(f"imagesTr/{name}_*"))), str(raw / f"labelsTr/{name}.nii.gz"))
        for name in ("c0", "c1")
    }
    reader = determine_reader_writer_from_dataset_json(description, cases["c0"][1])
    shapes, spacings, _, intensities, shares = zip(
        *(DatasetFingerprintExtractor.analyze_case(*files, reader) for files in cases.values()), strict=True
    )
    fingerprint = {
        "spacings": spacings,
        "shapes_after_crop": shapes,
        "foreground_intensity_properties_per_channel": {n: {"std": 40.0} for n in range(len(intensities[0]))},
        "median_relative_size_after_cropping": max(shares),
    }
    shutil.copytree(raw / "labelsTr", folder / "gt_segmentations")
    (folder / "dataset_fingerprint.json").write_text(json.dumps(fingerprint, default=float))
    plans = PlansManager(ExperimentPlanner(NAME).plan_experiment())
    plan = plans.get_configuration(configuration)
    (folder / plan.data_identifier).mkdir()
    for name, files in cases.items():
        target = str(folder / plan.data_identifier / name)
        DefaultPreprocessor(verbose=False).run_case_save(target, *files, plans, plan, description)


def trainer(root, steps, configuration="3d_fullres"):
    (root / "own.yaml").write_text(f"steps: [{steps}]")
    name = write_trainer(root / "own.yaml", root / "extTrainer", steps=2).stem
    return get_trainer_from_args(NAME, configuration, "all", name, device=torch.device("cpu"))


def first_batch(made):
    made.initialize()
    with pytest.MonkeyPatch.context() as without_workers:
        without_workers.setenv("nnUNet_n_proc_DA", "0")
        return next(made.get_dataloaders()[0])


def command(name, *arguments):
    program = shutil.which(name, path=sysconfig.get_path("scripts"))
    return subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, timeout=600)


def succeed(*arguments):
    done = command(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_nnunets_own_commands_train_resume_and_predict(root):
    prepare(root)
    path = write_trainer("auglab+palette", root / "extTrainer", steps=2)
    train = ("nnUNetv2_train", 1, "3d_fullres", "all", "-tr", path.stem, "-device", "cpu")
    assert "Mean Validation Dice" in succeed(*train)
    model = root / "results" / NAME / f"{path.stem}__nnUNetPlans__3d_fullres"
    assert find_recipe(model / "recipe.json") == find_recipe("auglab+palette")
    checkpoint = torch.load(model / "fold_all/checkpoint_final.pth", weights_only=False)
    assert checkpoint["inference_allowed_mirroring_axes"] is None  # its one mirror swaps labels

    resumed = get_trainer_from_args(NAME, "3d_fullres", "all", path.stem, device=torch.device("cpu"))
    resumed.load_checkpoint(str(model / "fold_all/checkpoint_final.pth"))
    resumed.run_training()

    # Prediction never reads the recipe, so it does not mind one that cannot even be built.
    path.write_text(path.read_text().replace("'palette'", "'unknown'"))
    refused = command(*train, "--c")
    assert refused.returncode and "trained with another recipe" in refused.stderr
    scans, out = root / "raw" / NAME / "imagesTr", root / "predicted"
    succeed(
        *("nnUNetv2_predict", "-i", scans, "-o", out, "-d", 1, "-c", "3d_fullres", "-f", "all"),
        *("-tr", path.stem, "-device", "cpu", "-npp", 0, "-nps", 0),
    )
    assert nib.load(out / "c0.nii.gz").shape == nib.load(scans / "c0_0000.nii.gz").shape


@pytest.mark.parametrize(
    ("configuration", "dataset", "left_right", "left_first"),
    [
        ("3d_fullres", {"codes": ["SLA"]}, 1, False),
        ("3d_fullres", {"spacing": (4, 2, 2), "overwrite_image_reader_writer": "NibabelIO"}, 0, True),
        ("2d", {"codes": ["LPS", "ASR"], "overwrite_image_reader_writer": "NibabelIOWithReorient"}, 1, True),
    ],
)
def test_mirrored_patches_keep_left_on_the_left(root, configuration, dataset, left_right, left_first):
    prepare(root, configuration, **dataset)
    made = trainer(root, MIRROR, configuration)
    targets = first_batch(made)["target"][0][:, 0]
    ndim = targets.ndim - 1
    assert made.inference_allowed_mirroring_axes == tuple(axis for axis in range(ndim) if axis != left_right)
    left, right = (torch.nonzero(targets == label)[:, 1 + left_right].float().mean() for label in (1, 2))
    assert (right - left if left_first else left - right) > 2


def test_sided_labels_in_mixed_orientations_are_never_mirrored(root):
    prepare(root, codes=["RAS", "LAS"])
    made = trainer(root, MIRROR)
    first_batch(made)
    assert made.inference_allowed_mirroring_axes is None and not made.patch_transform.pipeline.steps


def test_regions_with_an_ignore_label_train_in_workers_that_draw_apart(root, monkeypatch):
    labels = {"background": 0, "ball": [1, 2], "half": 2, "ignore": 3}
    prepare(root, ignore=True, labels=labels, regions_class_order=[1, 2])
    monkeypatch.setenv("nnUNet_n_proc_DA", "2")
    made = trainer(root, "rotate, noise")
    made.on_train_start()
    try:
        batches = [next(made.dataloader_train) for _ in range(8)]
        validation = next(made.dataloader_val)
        assert np.isfinite(made.train_step(batches[0])["loss"])
    finally:
        made.on_train_end()
    for ours, theirs in zip(batches[0]["target"], validation["target"], strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    patches = torch.cat([batch["data"] for batch in batches])
    targets = torch.cat([batch["target"][0] for batch in batches]).bool()
    assert targets.any(dim=(0, 2, 3, 4)).tolist() == [True] * 3
    assert len({patch.numpy().tobytes() for patch in patches}) == 16
    # Noise leaves zeros only where nnU-Net's mask ends: on unlabelled voxels outside the head, which every
    # patch has somewhere. Ignored voxels count as inside.
    outside = (patches == 0).all(1)
    assert all(made.configuration_manager.use_mask_for_norm) and outside.flatten(1).any(1).all()
    assert not (outside & targets.any(1)).any()


def test_a_call_step_finds_its_module_beside_the_recipe(root):
    prepare(root)
    (root / "own_steps.py").write_text("def seven(image):\n    return image * 0 + 7\n")
    assert first_batch(trainer(root, "call: own_steps.seven"))["data"].unique().tolist() == [0, 7]


def test_a_cascade_is_refused(root):
    prepare(root)
    plans = root / "preprocessed" / NAME / "nnUNetPlans.json"
    content = json.loads(plans.read_text())
    content["configurations"]["cascade"] = {"inherits_from": "3d_fullres", "previous_stage": "3d_lowres"}
    plans.write_text(json.dumps(content))
    with pytest.raises(UserError, match="second stage of a cascade"):
        trainer(root, MIRROR, "cascade")
