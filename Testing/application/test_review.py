import json

import numpy as np
import pytest
from PIL import Image

from palettelab.data.layouts import read_cohort
from review.simulated import AFFINE, NAMES, SPECK, predicted, simulated_study, truth


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A study of left-handed scans, with the label values 3 and 7."""
    folder = tmp_path_factory.mktemp("Übung")
    simulated_study(folder)
    np.savez(folder / "expected.npz", truth=truth(3), shaky=predicted(3, "shaky"), affine=AFFINE)
    return folder


def test_in_the_application(outcomes, check):
    assert outcomes[check] is None, outcomes[check]


def test_the_backend_reads_the_correction_that_was_painted(outcomes, folder):
    cohort = read_cohort(next(folder.glob("results/reviews/*/corrections/painter*/cohort.csv")))
    [scan] = cohort.scans
    expected = predicted(3, "shaky")
    expected[SPECK] = 3
    assert np.array_equal(scan.load()[1].array, expected) and cohort.label_names == NAMES


def test_the_batch_script_draws_the_worst_cases(batch, folder, tmp_path):
    options = ("--arm", "steady", "--contrast", "T2w", "-n", 2, "--json")
    run = batch("review", folder / "results", *options, "-o", tmp_path)
    assert run.returncode == 0, run.stderr
    rows = json.loads(run.stdout[run.stdout.index("[\n") : run.stdout.rindex("\n]") + 2])
    assert [row["picture"] for row in rows] == ["001_Smith3_T2w.png", "002_Smith2_T2w.png"]
    red, green, blue = np.moveaxis(np.array(Image.open(tmp_path / rows[0]["picture"]), int)[30:-30], 2, 0)
    # The mask is shifted forwards, which is up: extra (vermilion) lies above missed (yellow).
    extra, missed = np.argwhere(red - green > 40), np.argwhere(green - blue > 60)
    assert extra[:, 0].mean() < missed[:, 0].mean() and extra[:, 1].min() > red.shape[1] / 2


def test_the_batch_script_names_a_fault_and_writes_nothing(batch, folder, tmp_path):
    run = batch("review", folder / "results", "--arm", "stedy", "-o", tmp_path / "out")
    assert run.returncode == 2 and "Did you mean 'steady'" in run.stderr and not (tmp_path / "out").exists()
