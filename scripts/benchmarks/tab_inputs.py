"""The scans on which the tabs are timed, each with its labels, a model and a few cases to review."""

import shutil
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import numpy as np

import palettelab as pl
from palettelab.formats.nifti import write_nifti
from palettelab.metrics.labelmaps import label_values

CASES = 4
MODEL_MM = 6  # so coarse that the network, which is timed elsewhere, counts for little
Scan = tuple[np.ndarray, np.ndarray, np.ndarray]  # voxels, labels, affine


def read(image: Path, labels: Path) -> Scan:
    volume = pl.read(image)
    return volume.array, pl.read(labels).array.astype(np.uint8), volume.affine


def enlarged(scan: Scan, shape: tuple[int, int, int]) -> Scan:
    """With noise, so that it compresses no better than a scan of that size."""
    image, labels, affine = scan
    steps = np.divide(image.shape, shape)
    nearest = np.ix_(*((np.arange(n) * step).astype(int) for n, step in zip(shape, steps, strict=True)))
    large = image.astype(np.int16)[nearest]
    large += np.random.default_rng(0).integers(-9, 10, shape, np.int16) * (large != 0)
    return large, labels[nearest], affine @ np.diag([*steps, 1])


def scans(data: Path) -> Iterator[tuple[str, Scan]]:
    ct, chaos = data / "ct_samples/totalsegmentator", data / "chaos_t2/Dataset038_CHAOST2"
    ixi = "sub-IXI132/anat/sub-IXI132"
    brain = read(data / f"ixi_t1/{ixi}_T1w.nii.gz", data / f"ixi_t1/derivatives/labels/{ixi}_dseg.nii.gz")
    image, labels, affine = enlarged(read(ct / "ct.nii.gz", ct / "ct_labels.nii.gz"), (512, 512, 112))
    yield "2-D", (image[..., 56:57], labels[..., 56:57], affine)
    yield "Thick slices", read(chaos / "imagesTr/chaos_01_0000.nii.gz", chaos / "labelsTr/chaos_01.nii.gz")
    yield "148 labels", enlarged(brain, (180, 138, 134))
    yield "1 mm head", read(data / "open_ms_1mm/FLAIR.nii.gz", data / "open_ms_1mm/lesions.nii.gz")
    yield "CT", (image, labels, affine)


def make_inputs(data: Path, root: Path) -> None:
    """The folders are numbered, from the smallest scan up."""
    sys.path.insert(0, str(Path(__file__).parents[2] / "Testing"))
    for number, (name, (image, labels, affine)) in enumerate(scans(data)):
        folder = root / f"{number} {name}"
        for part in ("cases", "references"):
            (folder / part).mkdir(parents=True)
        for file, array, copies in (
            ("scan", image, "cases/{}"),
            ("labels", labels, "references/{}"),
            ("mask", np.roll(labels, 2, 0), "cases/{}_seg"),
        ):
            write_nifti(folder / f"{file}.nii.gz", array, affine)
            for case in range(CASES):
                shutil.copy(folder / f"{file}.nii.gz", folder / f"{copies.format(f'case{case}')}.nii.gz")
        shape = (32, 32, min(32, image.shape[2]))
        import_module("random_models").stored(
            folder / "model", shape=shape, spacing=(MODEL_MM,) * 3, labels=label_values(labels)
        )
