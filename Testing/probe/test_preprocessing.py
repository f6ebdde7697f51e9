"""The built-in steps on a simulated head, and finding other programs' outputs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage, stats
from scipy.spatial.transform import Rotation

from palettelab.data.cohort import Scan
from palettelab.data.volume import Volume, write
from palettelab.files import UserError
from palettelab.probe.preprocess.built_in import BuiltIn
from palettelab.probe.preprocess.intensities import corrected, white_stripe
from palettelab.probe.preprocess.outputs import match_outputs
from palettelab.probe.preprocess.settings import Preprocessing
from palettelab.probe.preprocess.template import read_template

AFFINE = np.array([[5.0, 0, 0, -100], [0, 5, 0, -110], [0, 0, 5, -95], [0, 0, 0, 1]])
PLACES = np.moveaxis(np.indices((41, 45, 39)), 0, -1) * 5 + AFFINE[:3, 3]
RADIUS = np.linalg.norm(PLACES / (65, 85, 60), axis=-1)
BLOBS = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=RADIUS.shape), 2)
BRAIN = (np.where(BLOBS > 0, 100, 60) + 100 * BLOBS).astype(np.float32) * (RADIUS < 1)
HEAD = BRAIN + np.float32(140) * ((RADIUS > 1.2) & (RADIUS < 1.3))


@pytest.fixture
def template(tmp_path):
    write(tmp_path / "template.nii", Volume(BRAIN, AFFINE))
    return tmp_path / "template.nii"


def test_a_moved_head_comes_back_without_its_scalp_and_always_alike(tmp_path, template):
    moved = np.eye(4)
    moved[:3] = np.c_[Rotation.from_euler("xyz", [18, -7, 10], degrees=True).as_matrix(), [30, -50, 70]]
    write(tmp_path / "head.nii", Volume(HEAD, moved @ AFFINE))
    steps = BuiltIn(Preprocessing(template=template, n4=False, whitestripe=False))
    first, second = (steps(tmp_path / "head.nii", None, "T1w") for _ in range(2))
    assert np.array_equal(first.image.array, second.image.array)
    assert np.corrcoef(first.image.array.ravel(), BRAIN.ravel())[0, 1] > 0.995


def test_alignment_keeps_a_small_heads_size_and_the_mask_follows_it(tmp_path, template):
    write(tmp_path / "head.nii", Volume(HEAD, np.diag([0.85] * 3 + [1]) @ AFFINE))
    brain = BuiltIn(Preprocessing(template=template, n4=False, whitestripe=False))(
        tmp_path / "head.nii", None, ""
    )
    assert brain.mask.sum() == pytest.approx(0.85**3 * (RADIUS < 1).sum(), rel=0.05)


def test_an_own_mask_and_whitestripe_work_on_the_scans_own_grid(tmp_path, template):
    write(tmp_path / "head.nii", Volume(HEAD, AFFINE))
    steps = BuiltIn(Preprocessing(mask="labels", n4=False, registration=False))
    brain = steps(tmp_path / "head.nii", template, "T1w")
    mean, sd = white_stripe(BRAIN[RADIUS < 1], "T1w")
    np.testing.assert_allclose(brain.image.array, (BRAIN - mean) / sd, atol=1e-3)


def test_n4_removes_most_of_a_smooth_field():
    inside, field = RADIUS < 1, np.exp(PLACES @ [0.003, -0.002, 0.001])
    clean = (
        np.where(BLOBS > 0, 100, 60) * inside + np.random.default_rng(1).normal(0, 1, field.shape) * inside
    )
    scan = Volume((clean * field).astype(np.float32), AFFINE)
    assert np.log(corrected(scan, inside)[inside] / clean[inside]).std() < 0.2 * np.log(field[inside]).std()
    with pytest.raises(UserError, match="n4: false"):
        corrected(replace(scan, array=scan.array - 80), inside)


@pytest.mark.parametrize(("contrast", "peak", "share"), [("T1w", 110, 0.4), ("T2w", 70, 0.6)])
def test_the_white_stripe_is_a_tenth_of_the_brain_around_its_peak(contrast, peak, share):
    rng = np.random.default_rng(0)
    mean, sd = white_stripe(np.r_[rng.normal(70, 6, 120_000), rng.normal(110, 6, 80_000)], contrast)
    edge = stats.norm.ppf(0.5 + 0.05 / share)
    assert mean == pytest.approx(peak, abs=1)
    assert sd == pytest.approx(6 * stats.truncnorm.std(-edge, edge), rel=0.05)


def test_a_template_with_a_skull_needs_its_mask(tmp_path, template):
    write(tmp_path / "whole.nii", Volume(HEAD + 1, AFFINE))
    with pytest.raises(UserError, match="template_mask"):
        read_template(tmp_path / "whole.nii", None)
    assert np.array_equal(read_template(tmp_path / "whole.nii", template).mask, RADIUS < 1)


def matched(folder, read, images, outputs):
    for output in outputs:
        (folder / output).parent.mkdir(parents=True, exist_ok=True)
        (folder / output).touch()
    scans = [Scan(subject, "T1w", Path(image), None) for subject, image in images]
    found = match_outputs(scans, folder, read)
    return [one.relative_to(folder).as_posix() if isinstance(one, Path) else None for one in found]


@pytest.mark.parametrize(
    ("read", "layout"),
    [
        ("turboprep", "sub-{}/normalized.nii.gz"),
        ("turboprep", "{}/normalized.nii.gz"),
        ("turboprep", "site/sub-{}_T1w/normalized.nii.gz"),
        ("brainiac", "sub-{}_T1w_0000.nii.gz"),
        ("cat12", "mri/mwp1sub-{}_T1w.nii"),
        ("cat12", "sub-{}/mwp1.nii"),
        ("*_brain.nii.gz", "{}_brain.nii.gz"),
    ],
)
def test_outputs_are_found_by_subject_or_scan(tmp_path, read, layout):
    images = [(subject, f"sub-{subject}/anat/sub-{subject}_T1w.nii.gz") for subject in ("1", "11", "2")]
    outputs = [layout.format(subject) for subject in ("1", "11", "12")]
    others = ["mri/smwp1sub-2_T1w.nii", "sub-2_T1w_0000_mask.nii.gz"]
    assert matched(tmp_path, read, images, outputs + others) == [*outputs[:2], None]


def test_an_output_never_stands_in_for_another_visit_or_contrast(tmp_path):
    images = [(s, f"sub-{s}/ses-{v}/anat/sub-{s}_ses-{v}_T1w.nii") for s, v in ("a1", "a2", "b1", "b2", "c1")]
    outputs = [f"{folder}/normalized.nii.gz" for folder in ("sub-a/ses-2", "sub-b", "sub-c_ses-1_T2w")]
    assert matched(tmp_path, "turboprep", images, outputs) == [None, outputs[0], None, None, None]
