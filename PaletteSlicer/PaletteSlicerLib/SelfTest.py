"""What Slicer's Self Tests module, and Reload and Test, run. It needs no download and no file."""

from functools import partial
from typing import Any

import numpy as np
import slicer

from PaletteSlicerLib import Batch
from PaletteSlicerLib.PreviewLogic import PreviewLogic, PreviewRequest


def run(test: Any, tabs: list[str]) -> None:
    """Like every self-test in Slicer, it empties the scene."""
    slicer.mrmlScene.Clear()
    slicer.util.selectModule("PaletteSlicer")
    module = slicer.util.getModuleWidget("PaletteSlicer")
    for name in reversed(tabs):
        test.assertTrue(
            module.showTab(name).widget.isVisibleTo(module.ui.tabs), f"The {name} tab is not shown"
        )
    if not module.backendPanel.refresh():
        test.delayDisplay("Every tab opens. The backend is not set up, so it was not tested.")
        return
    test.delayDisplay("Making variants of a textured ball")
    k, j, i = np.ogrid[-1:1:32j, -1:1:32j, -1:1:32j]
    ball = i**2 + j**2 + k**2 < 0.8
    volume = slicer.util.addVolumeFromArray(ball * (100 + 40 * np.sin(7 * i) * np.cos(5 * j + 3 * k)))
    logic = PreviewLogic(module.client)
    done = Batch.waitFor(partial(logic.start, PreviewRequest(volume, count=2, blur=False)))
    first, second = (slicer.util.arrayFromVolume(variant.nodes["image"]) for variant in logic.variants)
    test.assertEqual(first.shape, ball.shape)
    test.assertFalse(np.allclose(first, second), "Two seeds gave one variant")
    for variant in logic.variants:
        test.assertGreater(variant.ngf, done["summary"]["ngf_chance"], "A variant lost the ball's texture")
    test.delayDisplay(f"Test passed on the {done['device']}")
