"""For the `inside_*.py` files, which run in Slicer's own process and end in `run_checks(globals())`."""

import json
import os
import sys
import time
import traceback
from pathlib import Path
from unittest.mock import patch

import slicer

from PaletteSlicerLib import Dependencies

FOLDER, PYTHON = Path(sys.argv[-2]), sys.argv[-1]


def open_tab(name, python=PYTHON):
    """The tab's panel, in an empty scene."""
    slicer.mrmlScene.Clear()
    module = slicer.util.getModuleWidget("PaletteSlicer")
    module.backendPanel.ui.pythonPathEdit.currentPath = python
    module.showTab(name)
    slicer.util.selectModule("PaletteSlicer")
    return module.panel(name)


def lacking_a_package():
    """Within this, Slicer's Python is not set up, whatever has been installed in it."""
    (FOLDER / "requirements.txt").write_text("torch>=999\n")
    return patch.object(Dependencies, "REQUIREMENTS", FOLDER / "requirements.txt")


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the wait never ended"
        slicer.app.processEvents()
        time.sleep(0.005)


def view(name):
    return slicer.app.layoutManager().sliceWidget(name)


def volume_names():
    return sorted(node.GetName() for node in slicer.util.getNodesByClass("vtkMRMLVolumeNode"))


def run_checks(namespace):
    """Run each `check_*`, or those whose name holds $PALETTELAB_CHECK, and leave the outcomes in a file."""
    outcomes = {}
    for name, check in list(namespace.items()):
        if name.startswith("check_") and os.environ.get("PALETTELAB_CHECK", "") in name:
            try:
                outcomes[name] = check()
            except Exception:
                outcomes[name] = traceback.format_exc()
    (FOLDER / "outcomes.json").write_text(json.dumps(outcomes))
    slicer.util.exit(0)
