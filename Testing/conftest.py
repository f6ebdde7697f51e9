import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from one_node_slurm import one_node_slurm, why_not
from palettelab.cli import main
from palettelab.tensors import primitives
from phantoms import bids_cohort


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("PALETTELAB_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no public test data in {folder}; set PALETTELAB_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """Four subjects in two contrasts, with the sparse label 2035. Tests must not change it."""
    return bids_cohort(tmp_path_factory.mktemp("cohort"), label=2035)


@pytest.fixture(scope="session")
def slurm():
    if reason := why_not():
        pytest.skip(reason)
    with one_node_slurm() as cluster:
        yield cluster


@pytest.fixture
def thin_slabs(monkeypatch):
    """Small images then take the route of large ones."""
    monkeypatch.setattr(primitives, "SLAB_VOXELS", 500)


@pytest.fixture
def no_drawing(monkeypatch):
    monkeypatch.setattr("palettelab.report.plots.as_svg", lambda figure: b"<svg/>")


@pytest.fixture
def saving_at_every_step(monkeypatch):
    monkeypatch.setattr("palettelab.segment.trainer.SECONDS_PER_SAVE", 0)
    monkeypatch.setattr("palettelab.segment.trainer.SHARE_FOR_SAVING", 1e9)
    monkeypatch.setattr("palettelab.study.run.SECONDS_PER_SAVE", 0)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The working folder: a copy of release 0.2's tiny simulated scans, model, study and review."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "stored/release-0.2", tmp_path / "Übung"))
    return Path.cwd()


@pytest.fixture
def cli(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["palettelab", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stopped.value.code, out=out, err=err)

    return run
