import pytest

from review.simulated import simulated_study


@pytest.fixture
def results(tmp_path):
    return simulated_study(tmp_path / "Übung")
