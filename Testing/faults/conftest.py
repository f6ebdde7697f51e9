import shutil
import sys
from pathlib import Path

import pytest

collect_ignore_glob = [] if sys.platform == "linux" else ["*.py"]


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The working folder, with tiny simulated scans, a model, a study and a review."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "stored/release-0.2", tmp_path / "Übung"))
    return Path.cwd()
