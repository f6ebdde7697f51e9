"""Runs the real Slicer, found on the path, on a virtual screen and with settings of its own."""

import os
import shutil
import subprocess

import pytest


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

    def run(*arguments):
        command = ["Slicer", "--no-splash", "--ignore-slicerrc", *map(str, arguments)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)

    yield run
    screen.terminate()
    screen.communicate()
