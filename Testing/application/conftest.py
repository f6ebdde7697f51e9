"""Runs the real Slicer, found on the path, on a virtual screen and with settings of its own."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
BACKEND = os.environ.get("PALETTELAB_BACKEND", sys.executable)  # empty for Slicer's own Python


@pytest.fixture(scope="session")
def slicer(tmp_path_factory):
    for program in ("Slicer", "Xvfb"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not on the path")
    screen = subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-screen", "0", "1400x900x24", "-nolisten", "tcp"],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )
    home = str(tmp_path_factory.mktemp("slicer-home"))
    environment = {**os.environ, "DISPLAY": f":{screen.stdout.readline().strip()}", "XDG_CONFIG_HOME": home}
    environment["SLICER_BACKGROUND_THREAD_PRIORITY"] = "0"  # or all of Slicer yields to any other test

    def run(*arguments):
        command = ["Slicer", "--no-splash", "--ignore-slicerrc", *map(str, arguments)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)

    yield run
    screen.terminate()
    screen.communicate()


def _inside(module):
    return HERE / Path(module.__file__).name.replace("test_", "inside_")


def pytest_generate_tests(metafunc):
    """A test in `test_x.py` that takes `check` is run for each `check_*` of `inside_x.py`."""
    if "check" in metafunc.fixturenames and not metafunc.definition.get_closest_marker("parametrize"):
        source = _inside(metafunc.module).read_text(encoding="utf-8")
        metafunc.parametrize("check", re.findall(r"^def (check_\w+)", source, re.MULTILINE))


@pytest.fixture(scope="module")
def outcomes(request, slicer, folder):
    """What each check of `inside_x.py` raised, if anything, given the `folder` fixture of `test_x.py`."""
    # Slicer does not put a script's folder on the path, and stays open after an exception.
    start = folder / "start_checks.py"
    start.write_text(
        "import runpy, sys, traceback, slicer\n"
        f"sys.path.insert(0, {str(HERE)!r})\n"
        f"try: runpy.run_path({str(_inside(request.module))!r}, run_name='__main__')\n"
        "except Exception: traceback.print_exc(); slicer.util.exit(1)\n",
        encoding="utf-8",
    )
    module = ("--additional-module-paths", ROOT / "PaletteSlicer")
    run = slicer(*module, "--python-script", start, "--", folder, BACKEND)
    assert run.returncode == 0 and "Traceback" not in run.stderr + run.stdout, run.stderr + run.stdout
    return json.loads((folder / "outcomes.json").read_text())


@pytest.fixture(scope="session")
def batch(slicer):
    """`batch("preview", ...)` runs scripts/slicer_preview.py with these arguments."""

    def run(tab, *arguments):
        return slicer(
            "--no-main-window", "--python-script", ROOT / f"scripts/slicer_{tab}.py", "--", *arguments
        )

    return run
