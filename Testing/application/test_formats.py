import json
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import palettelab as pl
from image_files import ENDINGS, random_affine, save_as, save_segments
from palettelab.segment.predict import predict
from palettelab.texture.export import augment_file
from phantoms import phantom
from random_models import stored

IMAGE, BALL = phantom()[0].astype(np.int16), phantom()[1] > 0


@pytest.fixture(scope="module")
def folder(tmp_path_factory, public_data):
    """Simulated images in each format, left-handed and oblique, and predictions of one as .seg.nrrd."""
    folder, rng = tmp_path_factory.mktemp("Übung"), np.random.default_rng(3)
    affine = random_affine(rng)
    affine[:3, 0] *= -np.sign(np.linalg.det(affine))
    for ending in set(ENDINGS) - {"-2.nii.gz", "-dicom"}:
        save_as(folder / "simulated" / f"scan{ending}".replace(".", "-"), ending, IMAGE, affine)
    shear, scale = np.eye(4) + 0.2 * np.eye(4, k=2), np.diag([2, 2, 2, 1])
    for at, (code, change) in enumerate([(1, np.eye(4)), (2, np.eye(4)), (1, shear), (1, scale)]):
        image = nib.Nifti1Image(IMAGE, None)
        image.set_qform(affine, 1)
        image.set_sform(affine @ np.diag([-1, -1, 1, 1]) @ change, code)
        nib.save(image, folder / "simulated" / f"forms-{at}.nii")
    scan = save_as(folder / "scan", ".nrrd", IMAGE, affine)
    for name, regions in (("labels", {}), ("regions", {"Ödem": (1, 4, 2035), "core": (1, 4), "rim": (4,)})):
        model = stored(folder / "models" / name, labels=(1, 4, 2035), regions=regions)
        [plain] = predict(model, [scan], folder / f"{name}-plain")
        predict(model, [scan], folder / name, ending=".seg.nrrd")
        members = regions or {"=ball": (1,), "Label 4": (4,), "Label 2035": (2035,)}
        np.savez(
            folder / f"{name}.npz", **{key: np.isin(pl.read(plain).array, members[key]) for key in members}
        )
    (folder / "public.json").write_text(json.dumps(str(public_data / "formats")))
    return folder


def test_in_the_application(outcomes, check):
    assert outcomes[check] is None, outcomes[check]


def test_the_batch_script_takes_dicom_and_overlapping_segments_as_augment_does(batch, tmp_path):
    affine = random_affine(np.random.default_rng(0))
    scan = save_as(tmp_path / "scan", "-dicom", IMAGE, affine)
    layers = {"ball": (7, BALL)}, {"half": (7, np.indices(BALL.shape)[0] > 12)}
    labels = save_segments(tmp_path / "drawn.seg.nrrd", pl.read(scan).affine, *layers)
    run = batch(
        "preview", "--python", sys.executable, scan, "--labels", labels, "-n", 1, "-o", tmp_path / "slicer"
    )
    assert run.returncode == 0, run.stderr
    [variant] = augment_file(scan, tmp_path / "cli", labels=labels, count=1)["variants"]
    ours, theirs = (pl.read(Path(tmp_path, place, variant["image"])).in_ras() for place in ("slicer", "cli"))
    np.testing.assert_allclose(ours.array, theirs.array, atol=1e-5)
    np.testing.assert_allclose(ours.affine, theirs.affine, atol=1e-3)
