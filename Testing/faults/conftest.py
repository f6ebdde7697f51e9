import shutil
import sys
from pathlib import Path

import pytest
import torch

collect_ignore_glob = [] if sys.platform == "linux" else ["*.py"]


@pytest.fixture(autouse=True)
def one_thread():
    """A pool of threads does not survive a fork."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The working folder, with tiny simulated scans, a model, a study and a review."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "stored/release-0.2", tmp_path / "Übung"))
    return Path.cwd()
