"""The longest freeze of the window while the Study tab checks, estimates, runs and shows a study.

Slicer --additional-module-paths PaletteSlicer --python-script scripts/benchmarks/study_tab.py -- COHORT
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import slicer

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "PaletteSlicer"))

from palettelab.files import UserError
from PaletteSlicerLib import Batch


def measure(name: str, act: Callable[[], object], ended: Callable[[], object]) -> None:
    start = time.perf_counter()
    act()
    freezes = [time.perf_counter() - start]
    while not ended():
        time.sleep(0.01)
        before = time.perf_counter()
        slicer.app.processEvents()
        freezes.append(time.perf_counter() - before)
    longest = ", ".join(f"{seconds:.3f}" for seconds in sorted(freezes, reverse=True)[:3])
    print(f"{name}: {time.perf_counter() - start:.1f} s; the longest freezes were {longest} s")


def main() -> None:
    parser = Batch.newParser(__doc__)
    parser.add_argument("cohort")
    parser.add_argument("--steps", type=int, default=100)
    options = Batch.parse(parser)
    module = slicer.util.getModuleWidget("PaletteSlicer")
    module.client.interpreter = Batch.interpreter(options)
    panel = module.showTab("Study")
    slicer.util.selectModule("PaletteSlicer")
    slicer.app.processEvents()
    ui = panel.ui
    ui.budgetComboBox.currentText, ui.stepsSpinBox.value, ui.foldsSpinBox.value = "brief", options.steps, 2
    with TemporaryDirectory() as folder:
        ui.folderEdit.currentPath, ui.cohortEdit.currentPath = folder, options.cohort
        measure("Check", ui.checkButton.click, lambda: not panel.logic.isWaiting("check"))
        for button in (ui.estimateButton, ui.startButton):
            measure(button.text, button.click, lambda: not panel.logic.isWaiting("action"))
        if ui.noteLabel.text:
            raise UserError(ui.noteLabel.text)
        measure("Run", panel.refresh, lambda: not panel.standing.is_active)
        measure("Results", panel.refresh, lambda: not panel.logic.isWaiting("results"))


if __name__ == "__main__":
    Batch.run(main)
