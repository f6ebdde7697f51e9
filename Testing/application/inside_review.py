"""Checks of the Review tab, which run in Slicer's own process with a backend that does not exist."""

import csv
import json
import shutil
import sys
import time

import numpy as np
import qt
import slicer
from driving import FOLDER, open_tab, run_checks, view, volume_names, wait_until

from palettelab.review.studies import Selection

EXPECTED = np.load(FOLDER / "expected.npz")


def settle(panel):
    wait_until(lambda: not panel.isBusy)


def click(panel, button):
    button.click()
    settle(panel)


def review_tab(rater):
    panel = open_tab("Review", str(FOLDER / "no-python"))
    panel.ui.raterEdit.text = rater
    return panel


def open_review(rater, arm="steady", results=FOLDER / "results"):
    panel = review_tab(rater)
    panel.openStudy(results, arm=arm, contrast="T2w")
    settle(panel)
    return panel


def press(panel, keys, target=None):
    """Real key events, which Qt offers to the shortcuts first."""
    qt.QApplication.setActiveWindow(slicer.util.mainWindow())
    target = target or slicer.util.mainWindow()
    target.setFocus()
    for key in keys:
        for kind in (qt.QEvent.KeyPress, qt.QEvent.KeyRelease):
            qt.QApplication.sendEvent(target, qt.QKeyEvent(kind, ord(key.upper()), qt.Qt.NoModifier, key))
        settle(panel)


def on_disk(panel):
    stored = json.loads(panel.sitting.verdicts.path.read_text(encoding="utf-8"))["verdicts"]
    return [stored.get(case.key) for case in panel.sitting.worklist.cases]


def shown(name="ReviewA", layer="Label"):
    return getattr(view(name).sliceLogic(), f"Get{layer}Layer")().GetVolumeNode()


def voxel_at(point):
    return tuple(np.rint(np.linalg.solve(EXPECTED["affine"], (*point, 1))[:3]).astype(int))


def centre(name="ReviewA"):
    return voxel_at(slicer.util.arrayFromVTKMatrix(view(name).mrmlSliceNode().GetSliceToRAS())[:3, 3])


def check_the_users_own_segmentation_stays_off_another_patients_case():
    panel = review_tab("Owner")
    own = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    own.CreateDefaultDisplayNodes()
    panel.openStudy(FOLDER / "results", arm="steady", contrast="T2w")
    settle(panel)
    shownIn = [
        own.GetDisplayNode().IsDisplayableInView(view(n).mrmlSliceNode().GetID()) for n in ("ReviewA", "Red")
    ]
    assert shownIn == [False, True]
    panel.module.showTab("Study")
    assert own.GetDisplayNode().GetNumberOfViewNodeIDs() == 0


def check_the_worst_case_opens_on_its_lesion_with_no_backend():
    panel = open_review("Looker", "shaky")
    assert panel.ui.positionLabel.text == "1 of 4", panel.ui.statusLabel.text
    assert panel.ui.caseLabel.text.startswith("Smith3 · T2w · shaky · Dice")
    truth, mask = EXPECTED["truth"], EXPECTED["shaky"]
    expected = np.select([(mask > 0) & (mask == truth), mask > 0, truth > 0], [1, 3, 2])
    assert np.array_equal(slicer.util.arrayFromVolume(shown()).T, expected)
    assert truth[centre()] == 7 and centre("ReviewOther1") == centre()
    assert shown("ReviewOther1", "Background") not in (None, shown(layer="Background"))
    press(panel, "l")
    assert truth[centre()] == 3 and panel.ui.lesionButton.text.startswith("Lesion 2 of")
    press(panel, "oh")
    assert view("ReviewA").mrmlSliceNode().GetUseLabelOutline()
    assert view("ReviewA").mrmlSliceCompositeNode().GetLabelOpacity() == 0
    panel.ui.compareCheckBox.click()
    assert np.array_equal(slicer.util.arrayFromVolume(shown()).T > 0, mask > 0)
    assert "ball" in panel.ui.legendLabel.text
    assert not {"torch", "nibabel", "pandas", "pydantic", "yaml"} & set(sys.modules)
    assert not panel.module.backendPanel.widget.visible


def check_keys_grade_and_undo_but_not_while_typing_and_a_review_resumes():
    panel = open_review("Grader")
    press(panel, "n1 up", panel.ui.commentEdit)
    assert (panel.ui.positionLabel.text, panel.ui.commentEdit.text) == ("1 of 4", "n1 up")
    time.sleep(0.2)
    press(panel, "325")
    assert [one and one["grades"] for one in on_disk(panel)] == [
        ["major edits"],
        ["minor edits"],
        ["bad image"],
        None,
    ]
    assert on_disk(panel)[0]["comment"] == "n1 up" and on_disk(panel)[1]["comment"] == ""
    assert on_disk(panel)[0]["seconds"] >= 0.2
    press(panel, "u")
    assert panel.ui.positionLabel.text == "3 of 4" and on_disk(panel)[2] is None
    panel = open_review("grader")
    assert panel.ui.positionLabel.text == "3 of 4"
    press(panel, "pp")
    assert panel.ui.gradeA3.checked and panel.ui.commentEdit.text == "n1 up"
    press(panel, "nn11")
    assert "All cases are graded" in panel.ui.statusLabel.text


def check_a_double_click_grades_one_case():
    panel = open_review("Clicker")
    for kind in ("Press", "Release", "DblClick", "Release"):
        kind, left = getattr(qt.QEvent, f"MouseButton{kind}"), qt.Qt.LeftButton
        event = qt.QMouseEvent(kind, qt.QPointF(8, 8), left, left, qt.Qt.NoModifier)
        qt.QApplication.sendEvent(panel.ui.gradeA1, event)
        settle(panel)
    assert [bool(one) for one in on_disk(panel)] == [True, False, False, False]


def check_grading_a_pair_again_leaves_the_next_case_alone():
    panel = review_tab("Doubter")
    panel.ui.sourceEdit.currentPath = str(FOLDER / "results")
    panel.tools.start(Selection(arm="steady", against="shaky", contrast="T2w"))
    settle(panel)
    press(panel, "13ap42bp")
    first, second = on_disk(panel)[:2]
    assert (first["grades"], first["preference"], second) == (["unacceptable", "minor edits"], "B", None)
    panel.ui.gradeA3.click()
    panel.ui.gradeB1.click()
    assert on_disk(panel)[0]["grades"] == ["major edits", "acceptable"] and on_disk(panel)[1] is None


def check_the_window_is_kept_and_no_node_is_added():
    panel = open_review("Windower")
    shown(layer="Background").GetDisplayNode().SetWindowLevel(70, 110)
    nodes = slicer.mrmlScene.GetNumberOfNodes()
    view("ReviewA").mrmlSliceCompositeNode().SetForegroundVolumeID(shown().GetID())
    press(panel, "nnnp")
    assert not shown(layer="Foreground")
    display = shown(layer="Background").GetDisplayNode()
    assert (display.GetWindow(), display.GetLevel()) == (70, 110)
    assert shown("ReviewOther1", "Background").GetDisplayNode().GetWindow() != 70
    assert slicer.mrmlScene.GetNumberOfNodes() == nodes
    panel.ui.windowButton.click()
    assert display.GetWindow() > 150


def check_marks_land_under_the_mouse():
    slicer.util.setDataProbeVisible(False)  # its text narrows the view, and so moves the view's middle
    panel = open_review("Marker")
    interactor = view("ReviewA").sliceView().interactor()
    columns, rows = view("ReviewA").mrmlSliceNode().GetDimensions()[:2]
    interactor.SetEventPosition(columns // 2, rows // 2)  # no event runs from here to the marks
    interactor.InvokeEvent("MouseMoveEvent")
    panel.ui.falseButton.click()
    for event in ("LeftButtonPressEvent", "LeftButtonReleaseEvent", "MouseMoveEvent"):
        interactor.InvokeEvent(event)
    press(panel, "m")
    marks = [(mark["kind"], voxel_at(mark["point"])) for mark in on_disk(panel)[0]["marks"]]
    assert marks == [("false", centre()), ("missed", centre())], marks
    press(panel, "u")
    assert slicer.util.getNode("Review marks A").GetNumberOfControlPoints() == 1


def check_a_correction_keeps_values_and_hidden_segments_and_the_editors_keys():
    panel = open_review("Painter", "shaky")
    click(panel, panel.ui.correctButton)
    assert panel.ui.correctionFrame.visible, panel.ui.statusLabel.text
    editor, node = panel.correction.editor.widget, panel.correction.editor.segmentation
    assert not node.GetDisplayNode().IsDisplayableInView("vtkMRMLSliceNodeRed")
    assert node.GetDisplayNode().IsDisplayableInView("vtkMRMLSliceNodeReviewA")
    press(panel, "1")
    assert editor.activeEffect().name == "Paint" and not panel.sitting.verdicts.given
    effect = editor.activeEffect()
    brush = effect.defaultModifierLabelmap()
    for voxel in np.argwhere(EXPECTED["truth"] == 3):
        brush.SetScalarComponentFromFloat(*map(int, voxel), 0, 1)
    effect.modifySelectedSegmentByLabelmap(
        brush, slicer.qSlicerSegmentEditorAbstractEffect.ModificationModeAdd
    )
    scan, tree = editor.sourceVolumeNode(), slicer.mrmlScene.GetSubjectHierarchyNode()
    assert tree.GetItemByDataNode(scan) and tree.GetItemByDataNode(node)
    node.GetDisplayNode().SetAllSegmentsVisibility(False)
    node.GetSegmentation().GetSegment("label-7").SetName("renamed")
    stray = node.GetSegmentation().AddEmptySegment("", "stray")
    click(panel, panel.ui.saveButton)
    assert "'stray' is none of" in panel.ui.statusLabel.text and panel.ui.correctionFrame.visible
    node.RemoveSegment(stray)
    click(panel, panel.ui.saveButton)
    assert "corrected" in panel.ui.caseLabel.text, panel.ui.statusLabel.text
    click(panel, panel.ui.correctButton)
    assert np.array_equal(panel.correction.editor.labels().T == 3, EXPECTED["truth"] == 3)
    panel.ui.discardButton.click()
    press(panel, "3")
    assert on_disk(panel)[0]["grades"] == ["major edits"]
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    assert scan.GetScene() and not tree.GetItemByDataNode(scan)


def check_a_blinded_export_is_graded_and_merged():
    panel = review_tab("Blind")
    ui, sent = panel.ui, FOLDER / "returned" / "sent"
    ui.sourceEdit.currentPath, ui.exportEdit.currentPath = str(FOLDER / "results"), str(sent)
    settle(panel)
    for box, text in ((ui.armBox, "steady"), (ui.againstBox, "shaky"), (ui.contrastBox, "T1w")):
        box.setCurrentIndex(box.findText(text))
    ui.exportButton.click()
    settle(panel)
    assert "sent.key.json" in ui.statusLabel.text, ui.statusLabel.text
    ui.folderEdit.currentPath = str(sent)
    settle(panel)
    for _ in range(4):
        texts = [ui.caseLabel.text, ui.legendLabel.text, *volume_names()]
        texts += [caption.GetInput() for caption in panel.views.captions.values()]
        assert not any(secret in text for text in texts for secret in ("steady", "shaky", "Smith", "Dice"))
        a, b = (
            slicer.util.arrayFromVolume(shown(name))[18:, 22:, 18:].sum() for name in ("ReviewA", "ReviewB")
        )
        press(panel, "14a" if a < b else "41b")
    ui.returnedEdit.currentPath = str(sent.parent)
    ui.mergeButton.click()
    settle(panel)
    with (sent.parent / "merged-1/acceptance.csv").open() as file:
        assert {row["arm"]: row["acceptance"] for row in csv.DictReader(file)} == {
            "steady": "1.0",
            "shaky": "0.0",
        }
    assert "steady on T1w: 100% accepted" in ui.statusLabel.text
    ui.startButton.click()
    settle(panel)
    assert ui.caseLabel.text.startswith("case-001") and panel.sitting.folder != sent


def check_a_damaged_case_shows_one_message_and_never_the_last_one():
    for name in ("cohort", "results"):
        shutil.copytree(FOLDER / name, FOLDER / "damaged" / name)
    path = FOLDER / "damaged/cohort/sub-Smith2/anat/sub-Smith2_T2w.nii.gz"
    path.write_bytes(path.read_bytes()[:9000])
    panel = open_review("Unlucky", results=FOLDER / "damaged/results")
    press(panel, "n1")
    assert path.name in panel.ui.statusLabel.text and not shown() and not shown(layer="Background")
    assert not panel.sitting.verdicts.given
    press(panel, "5")
    assert panel.ui.positionLabel.text == "3 of 4" and shown() and not panel.ui.statusLabel.text


def check_it_asks_for_a_name_and_once_for_moved_scans():
    moved = shutil.copytree(FOLDER / "results", FOLDER / "elsewhere/results")
    panel = review_tab("")

    def answer():
        dialog = qt.QApplication.activeModalWidget()
        dialog.selectFile(str(FOLDER / "cohort"))
        dialog.done(qt.QDialog.Accepted)

    qt.QTimer.singleShot(0, answer)
    panel.openStudy(moved)
    settle(panel)
    assert "your name" in panel.ui.statusLabel.text and panel.widget.focusWidget() == panel.ui.raterEdit
    panel.ui.raterEdit.text = "Late"
    panel.ui.raterEdit.editingFinished()
    settle(panel)
    assert panel.ui.positionLabel.text == "1 of 16" and shown()
    assert open_review("Late", results=moved).loaded


def check_leaving_takes_the_keys_away_and_a_saved_scene_resumes():
    panel = open_review("Leaver")
    press(panel, "1o")
    assert slicer.util.saveScene(str(FOLDER / "review.mrml"))
    assert "Review scan" not in (FOLDER / "review.mrml").read_text(encoding="utf-8")
    panel.module.showTab("Preview")
    press(panel, "1")
    assert on_disk(panel)[1] is None and volume_names() == [] and slicer.app.layoutManager().layout < 7400
    panel.module.showTab("Review")
    settle(panel)
    click(panel, panel.ui.correctButton)
    assert slicer.util.saveScene(str(FOLDER / "correcting.mrb"))
    assert panel.correction.editor.segmentation.GetDisplayNode().IsDisplayableInView(
        "vtkMRMLSliceNodeReviewA"
    )
    slicer.mrmlScene.Clear()
    slicer.util.loadScene(str(FOLDER / "correcting.mrb"))
    settle(panel)
    [unfinished] = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")  # it may be of another case
    assert shown() and not unfinished.GetDisplayNode().IsDisplayableInView("vtkMRMLSliceNodeReviewA")
    click(panel, panel.ui.correctButton)
    slicer.mrmlScene.Clear()
    assert not panel.ui.caseFrame.visible and not panel.isCorrecting
    slicer.util.loadScene(str(FOLDER / "review.mrml"))
    settle(panel)
    assert panel.ui.positionLabel.text == "2 of 4" and panel.ui.outlineCheckBox.checked and shown()


if __name__ == "__main__":
    run_checks(globals())
