"""Checks of the Segment tab and of set-up, in Slicer's own process. `test_segment.py` reports them."""

import csv
import os
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import qt
import SimpleITK
import slicer
import vtk
from driving import FOLDER, lacking_a_package, open_tab, run_checks, view, volume_names, wait_until

from palettelab.review.blinding import key_file, read_key
from PaletteSlicerLib import Dependencies
from PaletteSlicerLib.Interpreter import Interpreter


def start(model, *scans):
    panel = open_tab("Segment")
    volumes = [slicer.util.loadVolume(str(FOLDER / f"{name}.nii.gz")) for name in scans or ["T1w"]]
    panel.useModel(FOLDER / model)
    return panel, *volumes


def segment(panel):
    assert panel.ui.segmentButton.enabled
    panel.ui.segmentButton.click()
    wait_until(lambda: not panel.ui.cancelButton.visible)
    return panel.logic.result


def predicted(model):
    node = slicer.util.loadLabelVolume(str(FOLDER / "cli" / model / "T1w_pred.nii.gz"), {"show": False})
    return slicer.util.arrayFromVolume(node).copy()


def exported(segmentation, volume):
    """As the Segmentations module exports it."""
    node, ids = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode"), vtk.vtkStringArray()
    segmentation.GetSegmentation().GetSegmentIDs(ids)
    colours = segmentation.GetLabelmapConversionColorTableNode()
    slicer.vtkSlicerSegmentationsModuleLogic.ExportSegmentsToLabelmapNode(
        segmentation, ids, node, volume, slicer.vtkSegmentation.EXTENT_REFERENCE_GEOMETRY, colours
    )
    return slicer.util.arrayFromVolume(node)


def cells(table, column):
    return [table.GetCellText(row, column) for row in range(table.GetNumberOfRows())]


def move(node, *shift):
    matrix = vtk.vtkTransform()
    matrix.Translate(shift)
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    transform.SetMatrixTransformToParent(matrix.GetMatrix())
    node.SetAndObserveTransformNodeID(transform.GetID())
    return transform


def leftovers():
    return set(Path(slicer.app.temporaryPath).glob("PaletteSlicer-*/0.npy"))


def check_labels_names_and_volumes_equal_predicts():
    panel, volume = start("labels")
    result = segment(panel)
    assert result, panel.ui.statusLabel.text
    assert np.array_equal(exported(result.segmentation, volume), predicted("labels"))
    assert set(np.unique(predicted("labels"))) == {0, 1, 2035}
    rows = list(csv.DictReader((FOLDER / "cli/labels/volumes.csv").read_text(encoding="utf-8").splitlines()))
    assert cells(result.table, 0) == ["=ball", "Label 2035"]
    for column, name in ((1, "label"), (2, "volume_ml"), (3, "uncertainty")):
        expected = [float(row[name]) for row in rows]
        np.testing.assert_allclose(np.array(cells(result.table, column), float), expected, atol=1e-3)
    display = result.segmentation.GetDisplayNode()
    assert display.IsDisplayableInView("vtkMRMLSliceNodeRed")
    assert not display.IsDisplayableInView("vtkMRMLSliceNodeReviewA")
    assert panel.ui.tableView.visible and not panel.ui.armComboBox.visible and "torch" not in sys.modules


def check_a_result_hides_earlier_results_and_never_the_users_own_segmentation():
    panel, _ = start("labels")
    own = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Mine")
    own.CreateDefaultDisplayNodes()
    first, second = segment(panel).segmentation, segment(panel).segmentation
    assert [node.GetDisplayVisibility() for node in (own, first, second)] == [1, 0, 1]
    assert "also show: Mine." in panel.ui.statusLabel.text


def check_a_study_segments_as_the_ensemble_of_its_folds():
    panel, volume = start("study")
    assert np.array_equal(exported(segment(panel).segmentation, volume), predicted("study"))
    assert panel.ui.armComboBox.visible and "2 models" in panel.ui.statusLabel.text


def check_channels_meet_in_the_world_and_regions_nest_under_the_first_ones_transform():
    panel, second, first = start("nested", "T2w", "T1w")
    assert [selector.currentNode() for selector in panel.inputs.selectors] == [first, second]
    transform = move(first, 500, 0, 0)
    assert not segment(panel) and "covers only 0%" in panel.ui.statusLabel.text
    second.SetOrigin(np.add(second.GetOrigin(), (500, -30, 0)))
    move(second, 0, 30, 0)
    result, expected = segment(panel), predicted("nested")
    assert result.segmentation.GetParentTransformNode() is result.uncertainty.GetParentTransformNode()
    assert result.segmentation.GetParentTransformNode() is transform
    assert np.array_equal(exported(result.segmentation, first), expected)
    whole = result.segmentation.GetSegmentation().GetSegmentIdBySegmentName("whole")
    mask = slicer.util.arrayFromSegmentBinaryLabelmap(result.segmentation, whole, first)
    assert np.array_equal(mask > 0, expected > 0) and len(np.unique(expected)) == 3
    for selector in panel.inputs.selectors:
        selector.setCurrentNode(second)
    assert not segment(panel) and "two channels" in panel.ui.statusLabel.text
    panel.inputs.selectors[1].setCurrentNode(first)
    assert not segment(panel) and "not the T1w scan" in panel.ui.statusLabel.text


def check_scans_fill_the_selectors_as_they_load_and_cases_are_not_mixed():
    panel = open_tab("Segment")
    panel.useModel(FOLDER / "nested")
    nodes = {}
    for name in ("ann_T1w", "bob_T2w", "bob_T1w"):
        nodes[name] = slicer.util.loadVolume(str(FOLDER / "T1w.nii.gz"), {"name": name, "show": False})
    wait_until(lambda: panel.inputs.volumes[0], 10)
    assert panel.inputs.volumes == [nodes["ann_T1w"], None] and not panel.ui.segmentButton.enabled
    press = qt.QKeyEvent(qt.QEvent.KeyPress, qt.Qt.Key_End, qt.Qt.NoModifier)
    slicer.app.sendEvent(panel.inputs.selectors[0].findChild(qt.QComboBox), press)
    assert panel.inputs.volumes == [nodes["bob_T1w"], nodes["bob_T2w"]] and panel.ui.segmentButton.enabled


def check_a_row_leads_into_its_segment_and_uncertainty_lies_over_the_scan():
    panel, volume = start("labels")
    move(volume, 40, 0, -9)
    result, layers = segment(panel), view("Red").mrmlSliceCompositeNode()
    panel.ui.tableView.clicked(panel.ui.tableView.model().index(0, 0))
    planes = np.array(
        [
            slicer.util.arrayFromVTKMatrix(view(name).mrmlSliceNode().GetSliceToRAS())[:3]
            for name in ("Red", "Yellow", "Green")
        ]
    )
    world = np.linalg.solve(planes[:, :, 2], (planes[:, :, 2] * planes[:, :, 3]).sum(1))
    toVoxel = vtk.vtkMatrix4x4()
    volume.GetRASToIJKMatrix(toVoxel)
    i, j, k, _ = toVoxel.MultiplyPoint([*np.subtract(world, (40, 0, -9)), 1])
    np.testing.assert_allclose([i, j, k], np.round([i, j, k]), atol=1e-3)
    assert result.labels[round(k), round(j), round(i)] == 1
    other = slicer.util.addVolumeFromArray(np.zeros((4, 4, 4), np.uint8), name="another patient")
    layers.SetBackgroundVolumeID(other.GetID())
    panel.ui.uncertaintyCheckBox.click()
    assert layers.GetBackgroundVolumeID() == volume.GetID()
    assert layers.GetForegroundVolumeID() == result.uncertainty.GetID()
    assert 0 < slicer.util.arrayFromVolume(result.uncertainty).max() <= 67  # of three outputs
    panel.ui.uncertaintyCheckBox.click()
    assert layers.GetForegroundVolumeID() is None
    for _ in range(2):  # the editor itself shows only a volume that is new to it
        slicer.util.selectModule("PaletteSlicer")
        layers.SetBackgroundVolumeID(other.GetID())
        panel.ui.editButton.click()
        assert layers.GetBackgroundVolumeID() == volume.GetID()
    assert slicer.util.getModuleWidget("SegmentEditor").editor.segmentationNode() is result.segmentation


def check_cancel_and_closing_the_scene_stop_the_work_and_leave_nothing():
    before = leftovers()
    for stop in ("cancel", "close"):
        panel, _ = start("slow")
        panel.ui.segmentButton.click()
        wait_until(lambda bar=panel.ui.progressBar: bar.maximum == 100)
        assert leftovers() - before
        panel.ui.cancelButton.click() if stop == "cancel" else slicer.mrmlScene.Clear()
        assert not panel.ui.cancelButton.visible and not leftovers() - before
    panel, _ = start("labels")
    assert segment(panel) and volume_names() == ["T1w", "T1w labels uncertainty"]


def check_a_failure_hides_the_last_result_and_the_next_click_works():
    panel, volume = start("labels")
    earlier = segment(panel)
    panel.ui.segmentButton.click()
    panel.module.client.stop()
    assert "stopped" in panel.ui.statusLabel.text and not panel.ui.tableView.visible
    assert not earlier.segmentation.GetDisplayVisibility()
    assert segment(panel).segmentation.GetName() != earlier.segmentation.GetName()
    panel.ui.segmentButton.click()
    slicer.mrmlScene.RemoveNode(volume)
    wait_until(lambda: not panel.ui.cancelButton.visible)
    assert "was removed" in panel.ui.statusLabel.text
    panel.useModel(FOLDER / "cli")
    assert "neither a model" in panel.ui.modelLabel.text and not panel.ui.segmentButton.enabled


def check_settings_and_the_result_are_saved_with_the_scene():
    panel, second, first = start("nested", "T2w", "T1w")
    first.SetName("one"), second.SetName("two")
    panel.ui.uncertaintyCheckBox.checked = True
    volumes = cells(segment(panel).table, 2)
    assert slicer.util.saveScene(str(FOLDER / "scene.mrb"))
    slicer.mrmlScene.Clear()
    assert not panel.ui.modelPathEdit.currentPath and not panel.ui.tableView.visible
    slicer.util.loadScene(str(FOLDER / "scene.mrb"))
    assert [selector.currentNode().GetName() for selector in panel.inputs.selectors] == ["one", "two"]
    assert panel.ui.uncertaintyCheckBox.checked and cells(panel.ui.tableView.mrmlTableNode(), 2) == volumes
    restored = exported(panel.parameters.segmentation, panel.inputs.selectors[0].currentNode())
    assert np.array_equal(restored, predicted("nested"))


def check_adapting_outlasts_a_preview_and_opens_as_a_blinded_review():
    panel, _ = start("labels")
    adaptation, folder, review = panel.adaptation, FOLDER / "adaptation", panel.module.panel("Review")
    ui, review.ui.raterEdit.text = adaptation.ui, "Ann"
    ui.adaptSection.collapsed = False
    ui.scansEdit.currentPath, ui.folderEdit.currentPath = str(FOLDER / "mine"), str(folder)
    ui.adaptButton.click()
    preview = panel.module.showTab("Preview")
    preview.ui.countSpinBox.value = 1
    preview.ui.previewButton.click()
    wait_until(lambda: preview.logic.isBusy)
    panel.module.showTab("Segment")
    wait_until(lambda: not adaptation.isBusy)
    assert "Adapt" in ui.adaptLabel.text and review.widget.visible, ui.adaptLabel.text
    wait_until(lambda: review.loaded)
    worklist = review.sitting.worklist
    assert [[mask.arm for mask in case.masks] for case in worklist.cases] == [["", ""]] * 2
    true = read_key(key_file(review.sitting.folder)).cases[0]
    assert sorted(mask.arm for mask in true.masks) == ["adapted", "original"]
    for shown, mask in zip(review.loaded.masks, true.masks, strict=True):
        assert mask.file.parent == folder / mask.arm
        assert np.array_equal(shown, SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(mask.file)))
    panel.module.showTab("Segment")
    ui.useButton.click()
    assert panel.model.folder == folder / "adapted-model" and segment(panel)
    assert all(process.state() == qt.QProcess.NotRunning for process in adaptation.client._ending)


def check_adapting_is_cancelled_and_never_writes_among_other_files():
    adaptation = start("labels")[0].adaptation
    ui = adaptation.ui
    ui.adaptSection.collapsed, ui.scansEdit.currentPath = False, str(FOLDER / "mine")
    assert not ui.adaptButton.enabled and not ui.reviewButton.visible
    ui.folderEdit.currentPath = str(FOLDER / "never")
    ui.adaptButton.click()
    ui.stopButton.click()
    assert "Stopped" in ui.adaptLabel.text and ui.adaptButton.visible
    ui.folderEdit.currentPath = str(FOLDER / "cli")
    ui.adaptButton.click()
    wait_until(lambda: not adaptation.isBusy)
    assert "already holds files" in ui.adaptLabel.text and not (FOLDER / "never").exists()


def check_the_device_is_shown_and_the_sample_data_is_a_demo_case_in_preview():
    module = open_tab("Segment").module
    backend = module.backendPanel.ui
    wait_until(lambda: backend.deviceLabel.text.startswith("Device: "))
    [sample] = slicer.modules.sampleDataSources["PaletteSlicer"]
    sample.customDownloader(sample)
    wait_until(lambda: backend.demoCaseButton.enabled)
    preview = module.panel("Preview")
    assert preview.widget.visible, backend.demoLabel.text
    assert preview.ui.volumeSelector.currentNode().GetName() == "Demo FLAIR"
    segments = preview.ui.segmentationSelector.currentNode().GetSegmentation()
    assert segments.GetSegment(segments.GetSegmentIdBySegmentName("lesion")).GetLabelValue() == 3


def check_the_demo_cohort_is_saved_and_handed_to_the_study_tab():
    module, folder = open_tab("Segment").module, FOLDER / "demo"
    module.backendPanel.saveDemoCohort(folder)
    wait_until(lambda: module.backendPanel.ui.demoCohortButton.enabled)
    assert len(list(folder.glob("sub-*/anat/*.nii.gz"))) == 30, module.backendPanel.ui.demoLabel.text
    assert module.panel("Study").widget.visible and module.panel("Study").parameters.cohort == str(folder)


def check_installing_asks_first_and_a_failure_is_shown():
    os.environ.update(PIP_NO_INDEX="1", PIP_DRY_RUN="1")
    with lacking_a_package():
        backend = open_tab("Segment", python="").module.backendPanel
        for answer in (qt.QMessageBox.Cancel, qt.QMessageBox.Ok):
            qt.QTimer.singleShot(0, lambda it=answer: slicer.app.activeModalWidget().button(it).click())
            backend.ui.installButton.click()
            assert backend.isInstalling == (answer == qt.QMessageBox.Ok)
        wait_until(lambda: not backend.isInstalling)
    assert "failed" in backend.ui.backendStatusLabel.text and "torch>=999" in backend.ui.installLog.plainText


def check_an_outside_python_gets_none_of_slicers_variables():
    with patch.dict(os.environ, SET_SINCE_START="yes"):
        own, outside = (Interpreter(path).process([]).processEnvironment() for path in ("", "python3"))
    for name in ("SET_SINCE_START", "PYTHONHOME"):
        assert own.contains(name) and not outside.contains(name), name


def check_a_mac_is_asked_for_another_python():
    with lacking_a_package(), patch.object(Dependencies, "CAN_INSTALL", False):
        backend = open_tab("Segment", python="").module.backendPanel
        assert not backend.refresh() and "On a Mac" in backend.ui.backendStatusLabel.text
        assert not backend.ui.installButton.visible


if __name__ == "__main__":
    run_checks(globals())
