"""Whole `predict` commands, beside nnU-Net and on a large CT. Speed needs no trained weights."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from timing import print_header, print_row

from palettelab.data.check import check_cohort
from palettelab.data.volume import Volume, write
from palettelab.segment.design import Design
from palettelab.segment.model import ModelCard, save_model
from palettelab.segment.networks import make_network
from palettelab.segment.plan import Plan, make_plan
from palettelab.segment.state import snapshot

DATASET = "Dataset001_Head"
PALETTELAB = (sys.executable, "-m", "palettelab")


# A child's peak starts at its parent's, so the command gets a small parent.
_PEAK = """\
import resource, subprocess, sys
subprocess.run(sys.argv[1:], capture_output=True, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(command: Sequence[object], settings: Mapping[str, str] | None = None) -> tuple[float, float]:
    """Seconds, and the peak resident memory in GB."""
    start, environment = time.perf_counter(), os.environ | dict(settings or {})
    kibibytes = int(
        subprocess.check_output([sys.executable, "-c", _PEAK, *map(str, command)], env=environment)
    )
    return time.perf_counter() - start, kibibytes * 1024 / 1e9


def race_prediction(image: np.ndarray, labels: np.ndarray) -> None:
    print_header("`predict`", "Patch", "Weights, ours", "nnU-Net's", "Ours", "nnU-Net", "Ratio", "Target")
    middle = tuple(
        slice(length // 2 - side, length // 2 + side)
        for length, side in zip(image.shape, (20, 28, 20), strict=True)
    )
    for title, box, scans in (("20 small crops", middle, 20), ("one whole volume", np.s_[:, :, :], 1)):
        with TemporaryDirectory() as folder:
            _race(title, Path(folder), image[box] + 1, labels[box].astype(np.uint8), scans)


def _race(title: str, root: Path, image: np.ndarray, labels: np.ndarray, scans: int) -> None:
    """nnU-Net plans for the scans, and our U-Net takes its widths, kernels, strides and patch."""
    raw = root / "raw" / DATASET
    for name in ("imagesTr", "labelsTr"):
        (raw / name).mkdir(parents=True)
    for case in range(scans):
        write(raw / f"imagesTr/c{case}_0000.nii.gz", Volume((image + case).astype(np.int16), np.eye(4)))
        write(raw / f"labelsTr/c{case}.nii.gz", Volume(labels, np.eye(4)))
    names = {"background": 0} | {f"label {value}": value for value in range(1, labels.max() + 1)}
    dataset = {"channel_names": {"0": "MRI"}, "labels": names, "numTraining": scans, "file_ending": ".nii.gz"}
    (raw / "dataset.json").write_text(json.dumps(dataset))
    settings = {f"nnUNet_{name}": str(root / name) for name in ("raw", "preprocessed", "results")}
    run(["nnUNetv2_plan_and_preprocess", "-d", 1, "--no_pp", "-npfp", 1], settings)
    plans = json.loads((root / "preprocessed" / DATASET / "nnUNetPlans.json").read_text())
    theirs = plans["configurations"]["3d_fullres"]
    their_weights = _save_nnunet(root / "results" / DATASET, plans, dataset)

    layers, plan = theirs["architecture"]["arch_kwargs"], _plan(raw, "published")
    network = {
        name: [sides[::-1] for sides in layers[key]]
        for name, key in (("kernels", "kernel_sizes"), ("strides", "strides"))
    }
    network = {**plan.network.model_dump(), **network, "widths": layers["features_per_stage"]}
    plan = Plan(**{**plan.model_dump(), "patch": theirs["patch_size"][::-1], "network": network})
    our_weights = _save_ours(root / "model", plan)
    files = sorted((raw / "imagesTr").iterdir())
    ours, _ = run([*PALETTELAB, "predict", root / "model", *files, "-o", root / "ours", "--device", "cpu"])
    options = ["-d", 1, "-c", "3d_fullres", "-f", 0, "--disable_tta", "-device", "cpu", "-npp", 1, "-nps", 1]
    peer, _ = run(["nnUNetv2_predict", "-i", raw / "imagesTr", "-o", root / "theirs", *options], settings)
    weights = [f"{count / 1e6:.1f} M" for count in (our_weights, their_weights)]
    patch = " × ".join(map(str, plan.patch))
    print_row(title, patch, *weights, f"{ours:.1f} s", f"{peer:.1f} s", f"{peer / ours:.1f}×", "2×")


def measure_large_ct(budget: str) -> None:
    """A model for 20 labels is planned on a simulated CT of 512 × 512 × 600 voxels, and segments it."""
    print_header("Budget", "Plan", "Time", "Peak memory", "Target")
    with TemporaryDirectory() as folder:
        root, affine = Path(folder), np.diag([0.8, 0.8, 1, 1])
        x, y = np.ogrid[-1:1:512j, -1:1:512j]
        body = (x**2 + 1.5 * y**2 < 0.9)[..., None]
        labels = body * (1 + np.arange(600, dtype=np.int16) // 30).astype(np.uint8)
        noise = np.random.default_rng(0).integers(20, size=labels.shape, dtype=np.int16)
        write(root / "ct.nii.gz", Volume(np.where(body, noise + 9 * labels, np.int16(-1000)), affine))
        write(root / "labels.nii.gz", Volume(labels, affine))
        (root / "cohort.csv").write_text("subject,contrast,image,labels\n1,CT,ct.nii.gz,labels.nii.gz\n")
        _save_ours(root / "model", plan := _plan(root / "cohort.csv", budget))
        seconds, memory = run(
            [*PALETTELAB, "predict", root / "model", root / "ct.nii.gz", "-o", root / "out"]
        )
    print_row(budget, plan.describe(), f"{seconds:.0f} s", f"{memory:.1f} GB", "6 GB")


def _plan(cohort: Path, budget: str) -> Plan:
    checked = check_cohort(cohort).require_sound()
    return make_plan(checked.labelled(), checked.cohort.targets(), Design(budget=budget))


def _save_ours(folder: Path, plan: Plan) -> int:
    blank = dict.fromkeys(("key", "palettelab", "contrast", "recipe", "device"), "untrained")
    counts = dict.fromkeys(("seed", "steps_done", "seconds"), 0)
    card = ModelCard.model_validate(
        {**blank, **counts, "subjects": (), "label_names": {}, "augmentation": (), "plan": plan}
    )
    weights = snapshot(make_network(plan))
    save_model(folder, card, weights)
    return sum(weight.numel() for weight in weights.values())


def _save_nnunet(results: Path, plans: dict, dataset: dict) -> int:
    from nnunetv2.utilities.get_network_from_plans import get_network_from_plans

    layout = plans["configurations"]["3d_fullres"]["architecture"]
    arguments = (layout[key] for key in ("network_class_name", "arch_kwargs", "_kw_requires_import"))
    network = get_network_from_plans(*arguments, 1, len(dataset["labels"]), deep_supervision=False)
    folder = results / "nnUNetTrainer__nnUNetPlans__3d_fullres"
    (folder / "fold_0").mkdir(parents=True)
    for name, content in (("plans", plans), ("dataset", dataset)):
        (folder / f"{name}.json").write_text(json.dumps(content))
    checkpoint = {
        "network_weights": network.state_dict(),
        "trainer_name": "nnUNetTrainer",
        "init_args": {"configuration": "3d_fullres"},
        "inference_allowed_mirroring_axes": None,
    }
    torch.save(checkpoint, folder / "fold_0" / "checkpoint_final.pth")
    return sum(weight.numel() for weight in network.parameters())
