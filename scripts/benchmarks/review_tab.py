"""Times Review's next case, and counts nodes and memory, over 200 cases. Linux only.

Slicer --no-splash --additional-module-paths PaletteSlicer \
    --python-script scripts/benchmarks/review_tab.py -- RESULTS [-n 200]
"""

import argparse
import os
import statistics
import time
from collections import defaultdict
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import qt
import slicer

from palettelab.review.worklist import write_worklist
from PaletteSlicerLib import Batch
from PaletteSlicerLib.ReviewLogic import ReviewRequest, makeWorklist


def prefetch(panel: Any) -> float:
    """Let the next case be read, and return the longest that the window was kept from its events."""
    longest = 0.0
    while panel.thread.isBusy:
        start = time.perf_counter()
        slicer.app.processEvents()
        longest = max(longest, time.perf_counter() - start)
    return longest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a study's results, or a folder of scans and segmentations")
    parser.add_argument("-n", type=int, default=200)
    options = Batch.parse(parser)
    worklist = makeWorklist(ReviewRequest(options.source))
    cases = [
        replace(case, scan=str(at)) for at, case in enumerate(islice(cycle(worklist.cases), options.n + 1))
    ]
    slicer.util.selectModule("PaletteSlicer")
    panel = slicer.util.getModuleWidget("PaletteSlicer").showTab("Review")
    rater = panel.ui.raterEdit.text
    with TemporaryDirectory() as folder:
        write_worklist(Path(folder), replace(worklist, cases=tuple(cases)))
        panel.ui.raterEdit.text = "benchmark"
        panel.openReview(Path(folder))
        prefetch(panel)
        times: dict[str, list[float]] = defaultdict(list)
        for done in range(1, options.n + 1):
            start, used = time.perf_counter(), time.thread_time()
            panel.ui.gradeA1.click()
            times["grade and show"].append(time.perf_counter() - start)
            for name in panel.views.names:
                slicer.app.layoutManager().sliceWidget(name).sliceView().forceRender()
            times["with drawing"].append(time.perf_counter() - start)
            times["with drawing, CPU time of the main thread"].append(time.thread_time() - used)
            times["freeze in prefetch"].append(prefetch(panel))
            if done == 10 or done % 50 == 0:
                memory = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
                print(f"{done} cases: {slicer.mrmlScene.GetNumberOfNodes()} nodes, {memory / 1e6:.0f} MB")
        panel.closeReview()
    qt.QSettings().setValue("PaletteSlicer/Rater", rater)
    for name, seconds in times.items():
        print(f"{name}: median {statistics.median(seconds):.3f} s, longest {max(seconds):.3f} s")


if __name__ == "__main__":
    Batch.run(main)
