"""Checks of the Study tab, in Slicer's own process. Later ones use the study that earlier ones ran."""

import csv
import os
import shutil
import signal

import numpy as np
import qt
import slicer
from driving import FOLDER, PYTHON, open_tab, run_checks, wait_until

from palettelab.files.job import read_job

STUDY = FOLDER / "my study"


def choose(box, name):
    box.currentIndex = box.findData(name)
    box.activated(box.currentIndex)


def arms(panel):
    return [panel.ui.armsList.item(row) for row in range(panel.ui.armsList.count)]


def new_study(folder, ticked=("baseline", "palette"), steps=3, preset="recipes"):
    panel = open_tab("Study")
    ui = panel.ui
    ui.folderEdit.currentPath, ui.cohortEdit.currentPath = str(folder), str(FOLDER / "cohort")
    wait_until(lambda: "subjects" in ui.findingsLabel.text)
    choose(ui.presetComboBox, preset)
    for item in arms(panel):
        item.setCheckState(qt.Qt.Checked if item.text() in ticked else qt.Qt.Unchecked)
    ui.budgetComboBox.currentText = "brief"
    ui.stepsSpinBox.value, ui.foldsSpinBox.value, ui.jobsSpinBox.value = steps, 2, 1
    return panel, ui


def reopen(folder):
    panel = open_tab("Study")
    panel.ui.folderEdit.currentPath = str(folder)
    wait_until(lambda: panel.folder is not None)
    return panel, panel.ui


def click(panel, button):
    button.click()
    wait_until(lambda: not panel.logic.isWaiting("action"))
    return panel.ui.noteLabel.text


def results(panel):
    wait_until(lambda: not panel.standing.is_active)
    assert panel.standing.state == "done", panel.ui.statusLabel.text
    wait_until(lambda: panel.ui.resultsSection.visible and not panel.logic.isWaiting("results"))
    node = panel.ui.resultsTable.mrmlTableNode()
    assert node, panel.ui.answerLabel.text
    columns, rows = range(node.GetNumberOfColumns()), range(node.GetNumberOfRows())
    return [{node.GetColumnName(column): node.GetCellText(row, column) for column in columns} for row in rows]


def plotted():
    chart = slicer.util.getFirstNodeByClassByName("vtkMRMLPlotChartNode", "Study plot")
    series = map(chart.GetNthPlotSeriesNode, range(chart.GetNumberOfPlotSeriesNodes())) if chart else ()
    lines = {one.GetName(): slicer.util.arrayFromTableColumn(one.GetTableNode(), "y") for one in series}
    for values in lines.values():
        assert chart.GetYAxisRange()[0] < values.min() and values.max() < chart.GetYAxisRange()[1]
    return lines


def is_plot_shown():
    return (widget := slicer.app.layoutManager().plotWidget(0)) and widget.visible


def rows(path, **wanted):
    with path.open(encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def check_a_cohorts_findings_are_shown_and_its_errors_stop_a_study():
    panel, ui = new_study(FOLDER / "never")
    assert ui.findingsLabel.text == "4 subjects: T1w (4), T2w (4). Labels: 1 ball. No errors."
    ui.cohortEdit.currentPath = str(FOLDER / "broken")
    wait_until(lambda: ui.findingsText.visible)
    assert "sub-001_T2w.nii.gz" in ui.findingsText.plainText
    assert "sub-001_T2w.nii.gz" in click(panel, ui.startButton)
    assert not (FOLDER / "never").exists()


def check_a_mistake_gives_one_message_and_writes_nothing():
    panel, ui = new_study(FOLDER / "never")
    ui.foldsSpinBox.value = 5
    assert click(panel, ui.startButton) == "5 folds need as many subjects with T1w, not 4."
    assert not (FOLDER / "never").exists()
    ui.folderEdit.currentPath = str(FOLDER / "broken")
    assert "already holds files" in click(panel, ui.startButton)
    for item in arms(panel):
        item.setCheckState(qt.Qt.Unchecked)
    assert "Tick at least one" in click(panel, ui.startButton)


def check_a_preset_brings_its_arms_and_the_choices_are_saved_with_the_scene():
    panel, ui = new_study(FOLDER / "never", ("baseline", "noise-fill", "palette"), steps=9, preset="ladder")
    assert {item.text() for item in arms(panel)} == {
        "baseline",
        "kmeans",
        "kmeans-labels",
        "noise-fill",
        "palette",
    }
    ui.contrastComboBox.currentIndex = 1
    chosen = panel.setup.choices()
    assert (chosen.contrast, chosen.arms) == ("T2w", ["baseline", "noise-fill", "palette"])
    slicer.util.saveScene(str(FOLDER / "scene.mrml"))
    slicer.mrmlScene.Clear()
    assert not ui.cohortEdit.currentPath and not ui.armsList.count
    slicer.util.loadScene(str(FOLDER / "scene.mrml"))
    wait_until(lambda: panel.setup.findings)
    assert panel.setup.choices() == chosen and ui.folderEdit.currentPath == str(FOLDER / "never")


def check_a_study_is_estimated_run_and_shown_as_its_files_have_it():
    panel, ui = new_study(STUDY)
    assert click(panel, ui.estimateButton).startswith("4 runs, 1 at a time") and not STUDY.exists()
    assert click(panel, ui.startButton) == "" and ui.cancelButton.visible and not ui.startButton.visible
    shown = results(panel)
    assert len(shown) == 4 and "Trained on T1w" in ui.answerLabel.text
    for metric, title, scale in (("dice", "Dice", 100), ("hd95", "HD95", 1)):
        choose(ui.metricComboBox, metric)
        for row in results(panel):
            case = {"arm": row["Arm"], "contrast": row["Contrast"]}
            scores = sorted(scale * float(one[metric]) for one in rows(STUDY / "scores.csv", **case))
            assert abs(float(row[title]) - np.mean(scores)) < 0.051
            if row["Contrast"] == "T2w":
                np.testing.assert_allclose(plotted()[row["Arm"]], scores[::-1])
            for test in rows(STUDY / "comparisons.csv", **case, label="all", metric=metric):
                assert row["Difference"] == f"{scale * float(test['delta']):+.1f}"
    choose(ui.plotComboBox, "loss")
    losses = [float(rows(path)[0]["loss"]) for path in STUDY.glob("runs/*/model/training.csv")]
    np.testing.assert_allclose(np.mean(list(plotted().values())), np.mean(losses))
    wait_until(is_plot_shown, 10)


def check_a_click_on_a_result_opens_its_cases_and_an_arm_goes_to_segment():
    panel, ui = reopen(STUDY)
    row = [(one["Arm"], one["Contrast"]) for one in results(panel)].index(("palette", "T2w"))
    review = panel.module.panel("Review")
    review.ui.raterEdit.text = "Researcher"
    review.ui.raterEdit.editingFinished()
    ui.resultsTable.clicked(ui.resultsTable.model().index(row, 2))
    wait_until(lambda: review.sitting)
    behind = rows(STUDY / "scores.csv", arm="palette", contrast="T2w")
    dice = {one["scan"]: float(one["dice"]) for one in behind}
    listed = [case.scan for case in review.sitting.worklist.cases]
    assert review.widget.visible and sorted(listed) == sorted(dice)
    assert [dice[scan] for scan in listed] == sorted(dice.values())
    panel.module.showTab("Study")
    wait_until(is_plot_shown, 10)
    [action] = [action for action in ui.segmentButton.menu().actions() if action.text == "palette"]
    action.trigger()
    segment = panel.module.panel("Segment")
    assert segment.widget.visible and "palette" in segment.ui.armComboBox.currentText


def check_curves_grow_and_a_reattached_study_is_cancelled_and_resumed():
    folder = FOLDER / "long"
    panel, ui = new_study(folder, ["none"], steps=10**6)
    click(panel, ui.startButton)
    wait_until(plotted)
    first = read_job(folder)["pid"]
    panel, ui = reopen(folder)
    wait_until(plotted)
    assert "Running" in ui.statusLabel.text and "running" in ui.runsText.plainText
    ui.cancelButton.click()
    wait_until(lambda: ui.startButton.visible and not is_alive(first))
    assert ui.startButton.text == "Resume" and "Stopped" in ui.statusLabel.text

    click(panel, ui.startButton)
    wait_until(lambda: read_job(folder)["pid"] not in (first, os.getpid()))
    os.kill(read_job(folder)["pid"], signal.SIGKILL)
    wait_until(lambda: ui.startButton.visible)
    assert "Stopped" in ui.statusLabel.text


def check_the_study_file_is_edited_in_a_dialog():
    def type_in():
        dialog = slicer.app.activeModalWidget()
        dialog.setTextValue(dialog.textValue().replace("folds: 2", "fold: 2"))
        dialog.accept()

    panel, ui = reopen(FOLDER / "long")
    qt.QTimer.singleShot(0, type_in)
    ui.editButton.click()
    assert "Did you mean 'folds'?" in click(panel, ui.startButton)


def check_a_recipe_from_preview_is_exported_for_a_cluster():
    recipe = FOLDER / "mine.yaml"
    recipe.write_text("steps: [{gamma: {p: 0.625}}]")
    panel, ui = reopen(STUDY)
    ui.cohortEdit.currentPath = str(FOLDER / "cohort")
    panel.useRecipe(recipe)
    wait_until(lambda: panel.setup.findings)
    assert [item.text() for item in arms(panel) if item.checkState()] == ["baseline", "mine"]
    assert not ui.resultsSection.visible and not plotted()
    panel.exportTo(FOLDER / "cluster", "../cohort")
    wait_until(lambda: not panel.logic.isWaiting("action"))
    assert ui.noteLabel.text.endswith("palettelab study study.yaml -o . --site site.yaml")
    text = (FOLDER / "cluster/study.yaml").read_text()
    assert "cohort: ../cohort" in text and "0.625" in text and str(FOLDER) not in text


def check_the_texture_study_runs_from_here():
    panel, ui = new_study(FOLDER / "texture", ["palette", "gin"], preset="texture")
    ui.variantsSpinBox.value = 1
    assert click(panel, ui.startButton) == ""
    for row in results(panel):
        where = {"contrast": row["Contrast"]} if row["Contrast"] != "pooled" else {}
        measured = rows(FOLDER / "texture/texture.csv", recipe=row["Arm"], blur="False", **where)
        assert abs(float(row["NGF without blur"]) - np.mean([float(one["ngf"]) for one in measured])) < 6e-4
    assert list(plotted()) == ["palette", "gin"] and not ui.startButton.visible


def check_an_old_study_opens_and_damage_never_shows_an_earlier_result():
    panel, ui = reopen(FOLDER / "stored")
    assert len(results(panel)) == 2 and not ui.startButton.visible
    damaged = shutil.copytree(FOLDER / "stored/results", FOLDER / "damaged")
    (damaged / "scores.csv").write_text("nothing")
    ui.folderEdit.currentPath = str(damaged)
    wait_until(lambda: "scores.csv" in ui.answerLabel.text)
    assert not ui.resultsTable.visible


def check_a_backend_that_cannot_start_gives_one_message():
    panel, ui = reopen(STUDY)
    results(panel)
    panel.module.backendPanel.ui.pythonPathEdit.currentPath = shutil.which("false")
    assert "backend" in click(panel, ui.startButton)
    panel.logic._launch({"folder": str(STUDY)})  # as if it broke just after the study was checked
    wait_until(lambda: "could not be started" in ui.statusLabel.text)
    panel.module.backendPanel.ui.pythonPathEdit.currentPath = PYTHON
    assert click(panel, ui.estimateButton) == "Every run is done."


run_checks(globals())
