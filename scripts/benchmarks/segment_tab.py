"""Times the Segment tab: a segmentation, the longest freeze meanwhile, and how soon Cancel frees the backend.

Slicer --no-splash --additional-module-paths PaletteSlicer \\
    --python-script scripts/benchmarks/segment_tab.py -- MODEL IMAGE --python .venv/bin/python
"""

import runpy
from functools import partial
from pathlib import Path

import slicer

from PaletteSlicerLib import Batch


def main() -> None:
    shared = runpy.run_path(str(Path(__file__).with_name("preview_tab.py")))
    timed, report = shared["timed"], shared["report"]
    parser = Batch.newParser(__doc__)
    parser.add_argument("model")
    parser.add_argument("images", nargs="+")
    options = Batch.parse(parser)
    module = slicer.util.getModuleWidget("PaletteSlicer")
    module.client.interpreter = Batch.interpreter(options)
    slicer.util.selectModule("PaletteSlicer")
    for image in options.images:
        slicer.util.loadVolume(image)
    panel = module.showTab("Segment")
    panel.useModel(options.model)
    ui = panel.ui
    report("First segmentation", [timed(ui.segmentButton.click, lambda: ui.cancelButton.visible)])
    with slicer.util.RenderBlocker():
        runs = [timed(ui.segmentButton.click, lambda: ui.cancelButton.visible) for _ in range(3)]
        report("Segmentation, drawing aside", runs)
        timed(ui.segmentButton.click, lambda: ui.cancelButton.visible and ui.progressBar.value < 1)
        ui.cancelButton.click()
        answered = partial(Batch.waitFor, partial(module.client.request, {"command": "device"}))
        print(f"From Cancel to the next answer: {timed(answered, lambda: False)[0]:.2f} s")


if __name__ == "__main__":
    Batch.run(main)
