import json
import os
import shlex
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from PIL import Image

ROOT = Path(__file__).parents[2]
SELF_TEST = """
import sys, slicer
from PaletteSlicerLib import Batch

def main():
    slicer.util.getModuleWidget("PaletteSlicer").backendPanel.ui.pythonPathEdit.currentPath = sys.argv[-1]
    slicer.selfTests["PaletteSlicer"](msec=1)
    print("From", sys.modules["palettelab"].__file__)
    print(slicer.mrmlScene.GetNumberOfNodesByClass("vtkMRMLScalarVolumeNode"), "volumes")

Batch.run(main)
"""


def test_the_catalog_entry_and_icon_are_as_the_index_asks():
    entry = json.loads((ROOT / "Resources/PaletteSlicer.json").read_text())
    assert {"$schema", "category", "scm_url"} <= set(entry)
    with Image.open(ROOT / "Resources/PaletteSlicer.png") as icon:
        assert (icon.format, icon.size) == ("PNG", (128, 128))


def test_set_up_installs_what_the_demo_needs():
    assert "nilearn" in (ROOT / "PaletteSlicer/palettelab/requirements.txt").read_text()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The module's folder in the unpacked package."""
    if not (build := os.environ.get("PALETTELAB_SLICER_BUILD")):
        pytest.skip("no build tree of Slicer; set PALETTELAB_SLICER_BUILD")
    folder = tmp_path_factory.mktemp("package")
    options = [f"-DSlicer_DIR={build}", "-DCMAKE_BUILD_TYPE=Release", "-DEXTENSION_HOMEPAGE=none"]
    options += shlex.split(os.environ.get("PALETTELAB_CMAKE_ARGS", ""))
    for arguments in (["-S", ROOT, "-B", folder, *options], ["--build", folder, "--target", "package"]):
        run = subprocess.run(["cmake", *arguments], capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
    [package] = folder.glob("*PaletteSlicer*.tar.gz")
    with tarfile.open(package) as archive:
        archive.extractall(folder / "installed", filter="data")
    [module] = (folder / "installed").rglob("PaletteSlicer.py")
    return module.parent


def test_the_package_holds_every_file_of_the_module(installed):
    def files(root):
        found = (
            path
            for name in ("PaletteSlicerLib", "palettelab", "Resources")
            for path in (root / name).rglob("*")
        )
        return {path.relative_to(root) for path in found if path.is_file() and path.suffix != ".pyc"}

    assert files(installed) == files(ROOT / "PaletteSlicer")


def test_the_installed_tree_passes_its_self_test(slicer, installed, tmp_path):
    if "PaletteSlicer" in os.environ.get("PYTHONPATH", ""):
        pytest.skip("PYTHONPATH puts the source before the installed tree")
    (script := tmp_path / "run.py").write_text(SELF_TEST)
    run = slicer("--additional-module-paths", installed, "--python-script", script, "--", sys.executable)
    assert run.returncode == 0 and f"From {installed}" in run.stdout, run.stdout + run.stderr
    assert "5 volumes" in run.stdout  # the ball, and two variants with their maps


def test_an_installed_batch_script_finds_the_module(slicer, installed, tmp_path):
    [script] = installed.parents[2].rglob("slicer_segment.py")
    start = ("--no-main-window", "--additional-module-paths", installed, "--python-script", script)
    run = slicer(*start, "--", tmp_path, "scan.nii.gz", "-o", tmp_path)
    assert run.returncode == 2 and "neither a model" in run.stderr, run.stdout + run.stderr
