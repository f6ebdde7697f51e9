"""Times the Preview tab on a 1 mm scan: a reroll, the longest freeze, start-up, and growth over 200 rerolls.

Slicer --no-splash --additional-module-paths PaletteSlicer \\
    --python-script scripts/benchmarks/preview_tab.py -- IMAGE LABELS --python .venv/bin/python
"""

import importlib
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import slicer

from PaletteSlicerLib import Batch


def startUp() -> float:
    """Running the module's file and its layouts again, which is all that Slicer does with it as it starts."""
    del sys.modules["PaletteSlicerLib.PreviewGrid"]
    start = time.perf_counter()
    importlib.reload(sys.modules["PaletteSlicer"]).registerLayouts()
    return time.perf_counter() - start


def timed(begin: Callable[[], None], isBusy: Callable[[], bool]) -> tuple[float, float]:
    """The seconds until the work ends, and the longest for which the window got no turn."""
    turns = [time.perf_counter()]
    begin()
    turns.append(time.perf_counter())
    while isBusy():
        time.sleep(0.002)
        slicer.app.processEvents()
        turns.append(time.perf_counter())
    return turns[-1] - turns[0], max(map(float.__sub__, turns[1:], turns))


def megabytes(process: int | str) -> int:
    """Resident memory, on Linux."""
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) // 256


def report(title: str, runs: list[tuple[float, float]]) -> None:
    seconds, freezes = zip(*runs, strict=True)
    print(f"{title}: median {median(seconds):.2f} s, best {min(seconds):.2f} s", end="; ")
    print(f"longest freeze: median {median(freezes):.3f} s, worst {max(freezes):.3f} s")


def main() -> None:
    parser = Batch.newParser(__doc__)
    parser.add_argument("image")
    parser.add_argument("labels")
    parser.add_argument("--rerolls", type=int, default=200)
    options = Batch.parse(parser)
    print(f"Start-up: {startUp():.3f} s")
    module = slicer.util.getModuleWidget("PaletteSlicer")
    module.client.interpreter = Batch.interpreter(options)
    slicer.util.selectModule("PaletteSlicer")
    panel: Any = module.showTab("Preview")
    panel.ui.volumeSelector.setCurrentNode(slicer.util.loadVolume(options.image))
    panel.ui.segmentationSelector.setCurrentNode(slicer.util.loadSegmentation(options.labels))
    panel.ui.countSpinBox.value = 1
    report("First preview", [timed(panel.ui.previewButton.click, lambda: panel.isBusy)])
    report("Reroll, drawn", [timed(panel.ui.rerollButton.click, lambda: panel.isBusy) for _ in range(10)])
    runs = []
    with slicer.util.RenderBlocker():
        for done in range(1, options.rerolls + 1):
            runs.append(timed(panel.ui.rerollButton.click, lambda: panel.isBusy))
            if done in (10, options.rerolls // 2, options.rerolls):
                ours, worker = megabytes("self"), megabytes(module.client._process.processId())
                nodes = slicer.mrmlScene.GetNumberOfNodes()
                print(f"After {done}: {nodes} nodes, Slicer {ours} MB, backend {worker} MB")
    report("Reroll, drawing aside", runs)


if __name__ == "__main__":
    Batch.run(main)
