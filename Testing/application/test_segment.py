import json
import shutil
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from palettelab.formats import read_image
from palettelab.segment.model import read_card
from palettelab.segment.predict import predict
from palettelab.study.manifest import models_of
from phantoms import phantom, save
from random_models import stored

STUDY = Path(__file__).parents[1] / "stored/format1/results"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Left-handed, oblique scans, which Slicer reverses as it loads, and what `predict` makes of them."""
    folder = tmp_path_factory.mktemp("Übung")
    affine = np.array([[-1.92, -0.56, 0, 20], [-0.56, 1.92, 0, -7], [0, 0, 3, 5], [0, 0, 0, 1]])
    first, second = (
        save(folder / f"{name}.nii.gz", phantom(contrast=name)[0] + 50, affine) for name in ("T1w", "T2w")
    )
    shutil.copytree(STUDY, folder / "study")
    predict(models_of(folder / "study", None), [first], folder / "cli/study")
    predict(stored(folder / "labels", labels=(1, 2035)), [first], folder / "cli/labels")
    nested = stored(folder / "nested", contrast="T1w+T2w", regions={"core": (5,), "whole": (1, 5)}, seed=4)
    predict(nested, [first, second], folder / "cli/nested")
    stored(folder / "slow", spacing=(0.3, 0.3, 0.3))
    (folder / "mine").mkdir()
    for number, name in enumerate(("ann", "bob")):
        save(folder / f"mine/{name}.nii.gz", phantom(number, contrast="T2w")[0] + 50, affine)
    return folder


def test_in_the_application(outcomes, check):
    assert outcomes[check] is None, outcomes[check]


def test_the_batch_script_writes_what_predict_does(batch, folder, tmp_path):
    scans = folder / "T1w.nii.gz", folder / "T2w.nii.gz"
    run = batch("segment", folder / "nested", *scans, "-o", tmp_path, "--python", sys.executable, "--json")
    assert run.returncode == 0, run.stderr
    ours, theirs = (nib.load(place / "T1w_pred.nii.gz") for place in (tmp_path, folder / "cli/nested"))
    assert np.array_equal(ours.get_fdata(), theirs.get_fdata())
    np.testing.assert_allclose(ours.affine, theirs.affine, atol=1e-5)
    expected = (folder / "cli/nested/volumes.csv").read_text()
    assert (tmp_path / "volumes.csv").read_text() == expected
    printed, _ = json.JSONDecoder().raw_decode(run.stdout[run.stdout.index("[\n") :])
    assert [row["label"] for row in printed] == ["whole", "core"]
    assert sitk.ReadImage(tmp_path / "slicer/T1w_pred.seg.nrrd").GetMetaData("Segment1_Name") == "core"
    saved = read_image(tmp_path / "slicer/T1w_pred.seg.nrrd").segments
    assert {segment.name: segment.value for segment in saved} == {"whole": 1, "core": 5}
    assert sitk.ReadImage(tmp_path / "slicer/T1w_pred_uncertainty.nrrd").GetSize() == ours.shape


def test_the_batch_script_finds_the_tabs_adaptation_done(outcomes, batch, folder):
    weights = folder / "adaptation/adapted-model/weights.safetensors"
    before = weights.stat().st_mtime_ns
    arguments = (folder / "labels", folder / "mine", "--adapt", "-o", folder / "adaptation")
    run = batch("segment", *arguments, "--python", sys.executable)
    assert run.returncode == 0 and read_card(weights.parent).adaptation.verdict in run.stdout, run.stderr
    assert weights.stat().st_mtime_ns == before


def test_the_batch_script_writes_nothing_if_a_later_scan_is_damaged(batch, folder, tmp_path):
    cut = save(tmp_path / "cut.nii", phantom()[0])
    cut.write_bytes(cut.read_bytes()[:9000])
    scans = folder / "T1w.nii.gz", cut
    run = batch("segment", folder / "labels", *scans, "-o", tmp_path / "out", "--python", sys.executable)
    assert run.returncode == 2 and f"Error: {cut}" in run.stderr and "T1w.nii.gz: CPU" in run.stderr
    assert not (tmp_path / "out").exists()
