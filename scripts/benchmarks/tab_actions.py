"""What `tabs.py` runs inside Slicer: it presses each tab's buttons."""

import importlib
import json
import re
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import slicer

sys.path.insert(0, str(Path(__file__).parent))

from tab_clock import Clock

from palettelab.review.verdicts import GRADES, Verdict
from PaletteSlicerLib import Batch
from PaletteSlicerLib.Interpreter import Interpreter

LAYOUTS = slicer.vtkMRMLLayoutNode


class Actions:
    def __init__(self, options: dict[str, Any]) -> None:
        self.options, self.notes = options, list[str]()
        self.module = slicer.util.getModuleWidget("PaletteSlicer")
        self.module.client.interpreter = Interpreter(options["python"])
        self.clients = [self.module.client]
        self.clock = Clock(options["cpu"], options["profile"], self._backends)
        self.time, self.results = self.clock.time, Path(options["inputs"], "study")

    def opening(self) -> None:
        del sys.modules["PaletteSlicerLib.PreviewGrid"]
        start = time.thread_time()
        importlib.reload(sys.modules["PaletteSlicer"]).registerLayouts()  # all that Slicer's start does
        self.notes.append(f"Added to Slicer's start-up: {time.thread_time() - start:.3f} s.")
        label = self.module.backendPanel.ui.deviceLabel
        entering = partial(slicer.util.selectModule, "PaletteSlicer")
        self.time("Open the module, until the backend answers", entering, lambda: "Device" in label.text)
        for name in ("Study", "Segment", "Review"):
            self.time(f"Open {name}", partial(self.module.showTab, name))
        self.clients.append(self.module.panel("Segment").adaptation.client)
        for layout in (LAYOUTS.SlicerLayoutThreeOverThreeView, LAYOUTS.SlicerLayoutFourUpView):
            title = "For scale: Slicer's own change to its layout of six slices"
            self.time(title, partial(slicer.app.layoutManager().setLayout, layout))

    def preview(self, folder: Path) -> None:
        panel = self.module.showTab("Preview")
        ui, hasEnded = panel.ui, lambda: not panel.isBusy
        ui.volumeSelector.setCurrentNode(slicer.util.loadVolume(str(folder / "scan.nii.gz")))
        ui.segmentationSelector.setCurrentNode(slicer.util.loadSegmentation(str(folder / "labels.nii.gz")))
        ui.countSpinBox.value = 1
        self.clock.wait()
        self.time("Preview, first", ui.previewButton.click, hasEnded)
        for _ in range(3):
            self.time("Reroll", ui.rerollButton.click, hasEnded)
        assert panel.logic.variants, ui.statusLabel.text
        if "head" in folder.name:
            self._growth("rerolls", partial(self.time, "Reroll", ui.rerollButton.click, hasEnded))

    def segment(self, folder: Path) -> None:
        slicer.util.loadVolume(str(folder / "scan.nii.gz"))
        panel = self.module.showTab("Segment")
        panel.useModel(folder / "model")
        self.clock.wait()
        for row in ("Segment, first", "Segment again"):
            self.time(row, panel.ui.segmentButton.click, lambda: not panel.ui.cancelButton.visible)
        assert panel.logic.result, panel.ui.statusLabel.text
        self.time("Show uncertainty", panel.ui.uncertaintyCheckBox.click)

    def adapt(self, folder: Path) -> None:
        panel = self.module.showTab("Segment")
        panel.useModel(folder / "model")
        ui, scans = panel.adaptation.ui, self._newFolder()
        shutil.copy(folder / "scan.nii.gz", scans)
        ui.adaptSection.collapsed = False
        ui.scansEdit.currentPath, ui.folderEdit.currentPath = str(scans), str(self._newFolder())
        self.clock.wait()
        self.time(
            "Adapt, until it reports progress",
            ui.adaptButton.click,
            lambda: ui.adaptProgressBar.maximum or not panel.adaptation.isBusy,
        )
        assert panel.adaptation.isBusy, ui.adaptLabel.text
        ui.stopButton.click()
        ui.adaptSection.collapsed = True

    def review(self, source: Path, references: Path | None = None) -> None:
        panel = self.module.showTab("Review")
        ui, tools = panel.ui, panel.tools.thread
        shutil.rmtree(source / "reviews", ignore_errors=True)
        ui.raterEdit.text, ui.referencesEdit.currentPath = "Benchmark", str(references or "")
        choosing = partial(setattr, ui.sourceEdit, "currentPath", str(source))
        self.time("Choose what to review", choosing, lambda: not panel.isBusy)
        self.time("Start review", ui.startButton.click, lambda: panel.loaded or ui.statusLabel.text)
        assert panel.loaded, ui.statusLabel.text

        def grade() -> None:
            self.time("Read ahead", lambda: None, lambda: not panel.isBusy)
            self.time("Grade, and next case", ui.gradeA1.click, lambda: panel.loaded)

        if references:
            grade()
            grade()
        else:
            given = Verdict(GRADES[:1])
            panel.sitting.verdicts._save(
                {case.key: given for case in panel.sitting.worklist.cases[self.options["rounds"] + 2 :]}, []
            )
            self._growth("cases", grade)
        self.clock.wait(lambda: not panel.isBusy)
        self.time("Correct…", ui.correctButton.click, lambda: not panel.isBusy)
        self.time("Save correction", ui.saveButton.click, lambda: not panel.isBusy)
        assert "Saved" in ui.statusLabel.text, ui.statusLabel.text
        ui.exportEdit.currentPath, ui.returnedEdit.currentPath = str(self._newFolder() / "sent"), str(source)
        if references:  # one case, at random, so that none is scored
            ui.limitBox.value, ui.orderBox.currentIndex = 1, 3
        self.time("Export for raters", ui.exportButton.click, lambda: not tools.isBusy)
        assert "Send" in ui.statusLabel.text, ui.statusLabel.text
        ui.limitBox.value = ui.orderBox.currentIndex = 0
        self.time("Merge", ui.mergeButton.click, lambda: not tools.isBusy)
        shutil.rmtree(source / "merged-1")

    def study(self) -> None:
        panel = self.module.showTab("Study")
        ui, isAsking = panel.ui, panel.logic.isWaiting
        shutil.rmtree(self.results, ignore_errors=True)
        ui.budgetComboBox.currentText, ui.stepsSpinBox.value, ui.foldsSpinBox.value = "brief", 20, 2
        ui.folderEdit.currentPath = str(self.results)
        ui.cohortEdit.currentPath = f"{self.options['data']}/msd_hippocampus/Dataset004_Hippocampus"
        self.time("Check the cohort", ui.checkButton.click, lambda: not isAsking("check"))
        for button in (ui.estimateButton, ui.startButton):
            self.time(button.text, button.click, lambda: not isAsking("action"))
        assert not ui.noteLabel.text, ui.noteLabel.text
        self.time("Run four trainings of 20 steps", panel.refresh, lambda: not panel.standing.is_active)

    def reading(self) -> None:
        panel = self.module.showTab("Study")
        for row in ("Open results, first", "Open results again"):
            panel.new()
            panel.ui.folderEdit.currentPath = str(self.results)
            panel._typing.stop()
            self.time(row, panel.refresh, lambda: not panel.logic.isWaiting("results"))
            assert panel.results.results, panel.ui.answerLabel.text

    def _growth(self, what: str, once: Callable[[], None]) -> None:
        counts = []
        for _ in range(self.options["rounds"]):
            once()
            memory = (int(Path(f"/proc/{pid}/statm").read_text().split()[1]) // 256 for pid in self._all())
            counts.append(f"{slicer.mrmlScene.GetNumberOfNodes()} nodes, {' + '.join(map(str, memory))} MB")
        early = len(counts) // 5
        self.notes.append(f"After {early + 1} {what}: {counts[early]}. After {len(counts)}: {counts[-1]}.")

    def _backends(self) -> list[int]:
        return [pid for client in self.clients if client._process and (pid := client._process.processId())]

    def _all(self) -> list[int]:
        return [slicer.app.applicationPid(), *self._backends()]

    def _newFolder(self) -> Path:
        return Path(mkdtemp(dir=self.options["scratch"]))


def main() -> None:
    options = json.loads(sys.argv[-1])
    slicer.util.mainWindow().setGeometry(0, 0, 1400, 900)
    actions, tables = Actions(options), ""

    def run(part: str, column: str, work: Callable[[], None]) -> None:
        if re.search(options["pattern"], f"{part} {column}"):
            slicer.mrmlScene.Clear()
            actions.clock.column = column
            work()

    try:
        actions.clock.wait()
        actions.clock.column = "Cold"
        actions.opening()
        tables += actions.clock.table()
        folders = {folder.name[2:]: folder for folder in sorted(Path(options["inputs"]).glob("[0-9] *"))}
        for name, folder in folders.items():
            run("Preview", name, partial(actions.preview, folder))
            run("Segment", name, partial(actions.segment, folder))
            if name in ("Thick slices", "CT"):
                run("Adapt", name, partial(actions.adapt, folder))
            run("Review", name, partial(actions.review, folder / "cases", folder / "references"))
        tables += actions.clock.table()
        run("Study", "260 subjects", actions.study)
        run("Results", "260 subjects", actions.reading)
        run("Review", "260 subjects", partial(actions.review, actions.results))
    finally:
        tables += actions.clock.table() + "\n".join(actions.notes)
        Path(options["scratch"], "tables.md").write_text(tables, encoding="utf-8")


if __name__ == "__main__":
    Batch.run(main)
