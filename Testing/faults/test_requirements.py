"""What can be known of an install without making one. scripts/check-installs does the rest."""

from pathlib import Path

import pytest
from packaging.requirements import Requirement

import palettelab

LINES = Path(palettelab.__file__).with_name("requirements.txt").read_text("utf-8").splitlines()
ALLOWED = {one.name: one.specifier for one in (Requirement(line) for line in LINES if line[:1].isalpha())}


@pytest.mark.parametrize("numpy, scipy", [("2.0.2", "1.13.1"), ("2.4.6", "1.17.1")])
def test_what_each_slicer_ships_with_is_allowed(numpy, scipy):
    assert numpy in ALLOWED["numpy"] and scipy in ALLOWED["scipy"]


def test_only_the_slow_release_of_torch_is_left_out():
    assert list(ALLOWED["torch"].filter(["2.8.0", "2.9.0", "2.9.1", "2.10.0"])) == ["2.8.0", "2.10.0"]
