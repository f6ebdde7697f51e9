"""Checks that run in Slicer's own process. `test_preview.py` starts it, and reports each as a test."""

import json
import sys
from pathlib import Path

import ctk
import numpy as np
import qt
import slicer
import vtk
from driving import FOLDER, PYTHON, open_tab, run_checks, view, wait_until
from driving import volume_names as names

SEEDS, RECIPES, STAGES = range(3)


def open_preview(count=3):
    panel = open_tab("Preview")
    volume = slicer.util.loadVolume(str(FOLDER / "scan.nii.gz"))
    segmentation = slicer.util.loadSegmentation(str(FOLDER / "labels.nii.gz"))
    panel.ui.volumeSelector.setCurrentNode(volume)
    panel.ui.segmentationSelector.setCurrentNode(segmentation)
    panel.ui.countSpinBox.value = count
    panel.ui.parametersGroup.collapsed = False
    wait_until(lambda: panel.recipes.named and panel.recipes.steps)
    return panel, volume, segmentation


def settled(panel):
    wait_until(lambda: not panel.isBusy)
    return panel.logic.variants


def click(panel, button):
    button.click()
    return settled(panel)


def choose(panel, recipe):
    panel.ui.recipeComboBox.currentIndex = panel.ui.recipeComboBox.findText(recipe)


def editor(panel, name):
    wait_until(lambda: panel.recipes.form is not None)
    return slicer.util.findChild(panel.recipes.form, name)


def pick_file(button, path):
    def answer():
        dialog = slicer.app.activeModalWidget()
        slicer.util.findChild(dialog, "fileNameEdit").text = str(path)
        dialog.accept()

    qt.QTimer.singleShot(0, answer)
    button.click()


def voxels(variant, kind="image"):
    return slicer.util.arrayFromVolume(variant.nodes[kind]).copy()


def assert_equals_file(node, name):
    loaded = slicer.util.loadVolume(str(FOLDER / "cli" / name), {"show": False})
    np.testing.assert_allclose(*map(slicer.util.arrayFromVolume, (node, loaded)), atol=1e-5, err_msg=name)
    np.testing.assert_allclose(node.GetOrigin(), loaded.GetOrigin())
    slicer.mrmlScene.RemoveNode(loaded)


def layers(name):
    logic = view(name).sliceLogic()
    shown = logic.GetBackgroundLayer(), logic.GetForegroundLayer(), logic.GetLabelLayer()
    return [node for layer in shown if (node := layer.GetVolumeNode())]


def caption(panel, name):
    return panel.views.captions[name].GetInput()


def check_variants_and_their_ngf_equal_the_command_lines():
    panel, _, segmentation = open_preview()
    segmentation.GetDisplayNode().SetAllSegmentsVisibility(False)
    variants = click(panel, panel.ui.previewButton)
    expected = json.loads((FOLDER / "cli/scan_palette.json").read_text())["variants"]
    for index, (variant, written) in enumerate(zip(variants, expected, strict=True), 1):
        assert_equals_file(variant.nodes["image"], written["image"])
        assert layers(f"PaletteVariant{index}") == [variant.nodes["image"]]
        assert layers(f"PaletteNgf{index}") == [variant.nodes["image"], variant.nodes["ngf_map"]]
        assert caption(panel, f"PaletteNgf{index}") == f"NGF {written['ngf']:.2f}\nchance 0.33"
    assert slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(variants[0].nodes["ngf_map"]).GetVisibility()
    slicer.util.forceRenderAllViews()
    panel.ui.overlaySlider.value = 25
    assert view("PaletteNgf3").mrmlSliceCompositeNode().GetForegroundOpacity() == 0.25 and not panel.isBusy
    assert not {"torch", "pydantic"} & sys.modules.keys()


def check_every_recipe_is_on_offer_with_a_form_for_each_step():
    panel, _, _ = open_preview()
    box, steps = panel.ui.recipeComboBox, panel.ui.stepComboBox
    recipes = json.loads((FOLDER / "recipes.json").read_text())
    assert {box.itemText(row) for row in range(box.count)} == set(recipes)
    panel.recipes.load(FOLDER / "everything.yaml")
    wait_until(lambda: steps.count > 20)
    for index, step in enumerate(panel.recipes.steps):
        steps.currentIndex = index
        assert all(editor(panel, name).toolTip for name in step["values"].keys() - {"path", "arguments"})
    assert not panel.ui.resetButton.enabled


def check_recipes_are_compared_in_columns_and_stages_are_shown():
    panel, _, _ = open_preview()
    panel.ui.showComboBox.currentIndex = RECIPES
    box = panel.ui.othersComboBox

    def tick(name, state):
        box.setCheckState(box.checkableModel().index(box.findText(name), 0), state)

    tick("synthseg-em", qt.Qt.Unchecked)
    tick("auglab+palette", qt.Qt.Checked)
    variants = click(panel, panel.ui.previewButton)
    shown = [caption(panel, f"PaletteVariant{index}") for index in (1, 2, 3, 4)]
    assert shown == ["palette", "auglab+palette", "noise-fill", "gin"]
    for recipe, variant in zip(shown, variants, strict=True):
        assert_equals_file(variant.nodes["image"], f"scan_{recipe}_seed0.nii.gz")
    for name in ("srcsm", "kmeans", "baseline"):
        tick(name, qt.Qt.Checked)
    assert not settled(panel) and "Untick 1" in panel.ui.statusLabel.text
    panel.ui.showComboBox.currentIndex = STAGES
    settled(panel)
    places = {"Variant1": "clusters", "Variant2": "cells", "Variant3": "fill", "Ngf1": "label_remap"}
    for place, stage in places.items():
        [node] = layers(f"Palette{place}")
        assert_equals_file(node, f"stages/scan_palette_seed0_{stage}.nii.gz")
    choose(panel, "gin")
    assert not settled(panel) and "has no stages" in panel.ui.statusLabel.text
    assert names() == ["scan"]


def check_an_edit_redraws_and_is_saved_loaded_and_trained_with():
    panel, _, _ = open_preview(count=1)
    click(panel, panel.ui.previewButton)
    low, high = editor(panel, "clusters").findChildren(qt.QSpinBox)
    editor(panel, "split_p").value = 0.25
    low.value = 7
    assert high.value == 7
    sigmas = editor(panel, "blur_sigmas")
    for text in ("1 wide", "[0.5; 1]"):
        assert "Mean" in panel.ui.statusLabel.text or "not 'wide'" in panel.ui.statusLabel.text
        sigmas.selectAll()
        sigmas.insert(text)
        sigmas.editingFinished()
        assert bool(settled(panel)) == (text != "1 wide")
    assert_equals_file(panel.logic.variants[0].nodes["image"], "scan_by-hand_seed0.nii.gz")
    pick_file(panel.ui.saveRecipeButton, FOLDER / "mine")
    wait_until(lambda: panel.ui.recipeComboBox.currentText == "mine.yaml")
    assert (FOLDER / "mine.yaml").read_text() == (FOLDER / "by-hand-in-full.yaml").read_text()
    choose(panel, "palette")
    editor(panel, "split_p").value = 0
    assert_equals_file(click(panel, panel.ui.resetButton)[0].nodes["image"], "scan_palette_seed0.nii.gz")
    pick_file(panel.ui.loadRecipeButton, FOLDER / "typo.yaml")
    wait_until(lambda: "Did you mean" in panel.ui.statusLabel.text)
    pick_file(panel.ui.loadRecipeButton, FOLDER / "mine.yaml")
    wait_until(lambda: panel.isBusy)
    assert_equals_file(settled(panel)[0].nodes["image"], "scan_by-hand_seed0.nii.gz")
    editor(panel, "label_p").value = 1
    pick_file(panel.ui.trainButton, FOLDER / "trained.yaml")
    wait_until(lambda: panel.module.panel("Study").widget.visible)
    assert list(panel.module.panel("Study").parameters.arms) == ["baseline", str(FOLDER / "trained.yaml")]
    assert "label_p: 1.0" in (FOLDER / "trained.yaml").read_text()


def check_views_scroll_together_and_rerolls_keep_the_slice_and_the_node_count():
    panel, volume, _ = open_preview()
    click(panel, panel.ui.previewButton)
    nodes = slicer.mrmlScene.GetNumberOfNodes()
    target = view("PaletteSource").sliceLogic().GetSliceOffset() + 6
    view("PaletteVariant2").sliceController().setSliceOffsetValue(target)
    assert [variant.seed for variant in click(panel, panel.ui.rerollButton)] == [3, 4, 5]
    assert {view(name).sliceLogic().GetSliceOffset() for name in ("PaletteSource", "PaletteNgf3")} == {target}
    panel.ui.countSpinBox.value = 4
    settled(panel)
    assert view("PaletteNgf4").sliceLogic().GetSliceOffset() == target
    panel.ui.countSpinBox.value = 3
    for show in (STAGES, SEEDS):
        panel.ui.showComboBox.currentIndex = show
        settled(panel)
    assert slicer.mrmlScene.GetNumberOfNodes() == nodes
    slicer.mrmlScene.RemoveNode(panel.logic.variants[0].nodes["image"])
    assert layers("PaletteSource") == [volume] and layers("PaletteVariant3") == [
        panel.logic.variants[2].nodes["image"]
    ]


def check_the_newest_request_wins_whichever_tab_makes_it():
    panel, _, _ = open_preview()
    panel.ui.previewButton.click()
    panel.ui.rerollButton.click()
    panel.ui.countSpinBox.value = 1
    assert [variant.seed for variant in click(panel, panel.ui.rerollButton)] == [4]
    assert names() == ["scan", "scan palette 4", "scan palette 4 NGF"]
    replies = []
    panel.ui.rerollButton.click()
    panel.module.client.request({"command": "recipes"}, replies.append)
    assert not panel.ui.cancelButton.visible and names() == ["scan"]
    panel.ui.cancelButton.click()
    wait_until(lambda: replies)
    assert replies[0]["event"] == "done"


def check_the_scan_is_sent_again_only_when_it_changes_or_the_backend_restarts():
    panel, volume, segmentation = open_preview(count=1)

    def again():
        panel.ui.previewButton.click()
        sent = any(Path(folder.name, "source.npy").exists() for folder in panel.logic._folders)
        return sent, voxels(settled(panel)[0]).tobytes()

    _, first = again()
    assert again() == (False, first)
    panel.module.client.stop()
    assert again()[1] == first
    segment = segmentation.GetSegmentation().GetNthSegmentID(0)
    mask = np.roll(slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, segment, volume), 4, axis=1)
    slicer.util.updateSegmentBinaryLabelmapFromArray(mask, segmentation, segment, volume)
    sent, second = again()
    assert sent and second != first
    slicer.util.arrayFromVolume(volume)[:10] = 0
    slicer.util.arrayFromVolumeModified(volume)
    assert again()[1] != second


def check_a_variant_that_is_kept_renamed_or_used_as_the_source_stays():
    panel, _, _ = open_preview()
    variants = click(panel, panel.ui.previewButton)
    before = list(map(voxels, variants))
    panel.ui.keepComboBox.currentIndex = 2
    panel.ui.keepButton.click()
    variants[0].nodes["image"].SetName("keeper")
    panel.ui.volumeSelector.setCurrentNode(variants[1].nodes["image"])
    click(panel, panel.ui.rerollButton)
    assert np.array_equal(list(map(voxels, variants)), before)
    assert {"keeper", "scan palette 1", "scan palette 2 kept"} < set(names())


def check_labels_are_matched_in_the_world_and_variants_inherit_the_transform():
    panel, volume, segmentation = open_preview(count=2)
    still = [voxels(variant) for variant in click(panel, panel.ui.previewButton)]
    shift = vtk.vtkTransform()
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    volume.SetAndObserveTransformNodeID(transform.GetID())
    assert click(panel, panel.ui.previewButton)
    shift.Translate(500, 0, 0)
    transform.SetMatrixTransformToParent(shift.GetMatrix())
    assert not click(panel, panel.ui.previewButton)
    assert "outside" in panel.ui.statusLabel.text
    segmentation.SetAndObserveTransformNodeID(transform.GetID())
    moved = click(panel, panel.ui.previewButton)
    assert np.array_equal([voxels(variant) for variant in moved], still)
    assert moved[0].nodes["ngf_map"].GetParentTransformNode() is transform


def check_another_volume_on_the_same_grid_never_gets_the_last_ones_labels():
    panel, volume, segmentation = open_preview()
    other = slicer.util.loadVolume(str(FOLDER / "scan.nii.gz"))
    for chosen, expected in ((other, None), (volume, segmentation)):
        panel.ui.volumeSelector.setCurrentNode(chosen)
        assert panel.parameters.segmentation is panel.ui.segmentationSelector.currentNode() is expected
    slicer.mrmlScene.RemoveNode(volume)
    assert panel.parameters.segmentation is None


def check_a_preview_follows_the_users_choice_of_segmentation():
    panel, _, _ = open_preview(count=1)
    labelled = voxels(click(panel, panel.ui.previewButton)[0])
    box = panel.ui.segmentationSelector.findChild("QComboBox")
    box.setCurrentIndex(0)
    box.activated(0)
    assert panel.parameters.segmentation is None
    assert not np.array_equal(voxels(settled(panel)[0]), labelled)


def check_layers_come_out_as_slicer_exports_them():
    from PaletteSlicerLib.Segmentations import layersOn, voxelsOf

    _, volume, segmentation = open_preview()
    volume.SetSpacing(1.3, 2.7, 1.9)
    given = dict(zip(segmentation.GetSegmentation().GetSegmentIDs(), (300, 2), strict=True))
    ids, values, merged = vtk.vtkStringArray(), vtk.vtkIntArray(), slicer.vtkOrientedImageData()
    for segmentId, value in given.items():
        ids.InsertNextValue(segmentId)
        values.InsertNextValue(value)
    slicer.vtkSlicerSegmentationsModuleLogic.GenerateMergedLabelmapInReferenceGeometry(
        segmentation, volume, ids, slicer.vtkSegmentation.EXTENT_REFERENCE_GEOMETRY, merged, values
    )
    [labels] = layersOn(volume, segmentation, given)
    assert np.array_equal(labels, voxelsOf(merged)) and set(np.unique(labels)) == {0, 2, 300}


def check_empty_and_surface_only_segmentations_work():
    panel, _, _ = open_preview()
    segmentation = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    segmentation.GetSegmentation().AddEmptySegment()
    panel.ui.segmentationSelector.setCurrentNode(segmentation)
    plain = [voxels(variant) for variant in click(panel, panel.ui.previewButton)]
    assert len(plain) == 3, panel.ui.statusLabel.text
    ball = vtk.vtkSphereSource()
    ball.SetCenter(-25, 30, 24)
    ball.SetRadius(10)
    ball.Update()
    surface = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    surface.GetSegmentation().SetSourceRepresentationName("Closed surface")
    surface.AddSegmentFromClosedSurfaceRepresentation(ball.GetOutput(), "ball")
    panel.ui.segmentationSelector.setCurrentNode(surface)
    labelled = [voxels(variant) for variant in click(panel, panel.ui.previewButton)]
    assert len(labelled) == 3 and not np.array_equal(labelled, plain), panel.ui.statusLabel.text


def check_settings_are_saved_with_the_scene_and_closing_it_cancels():
    panel, _, segmentation = open_preview(count=2)
    panel.ui.seedSpinBox.value = 41
    choose(panel, "flat-fill")
    editor(panel, "split_p").value = 0.25
    before = voxels(click(panel, panel.ui.previewButton)[1])
    assert slicer.util.saveScene(str(FOLDER / "scene.mrb"))
    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
    assert segmentation.GetDisplayNode().GetNumberOfViewNodeIDs() == 0
    click(panel, panel.ui.previewButton)
    panel.ui.rerollButton.click()
    [folder] = panel.logic._folders
    slicer.mrmlScene.Clear()
    assert (panel.ui.cancelButton.visible, panel.ui.previewButton.enabled, names()) == (False, False, [])
    assert not Path(folder.name).exists()
    slicer.util.loadScene(str(FOLDER / "scene.mrb"))
    assert not panel.isBusy and editor(panel, "split_p").value == 0.25
    variants = click(panel, panel.ui.previewButton)
    assert [variant.seed for variant in variants] == [41, 42] and np.array_equal(voxels(variants[1]), before)
    assert len(names()) == 5
    display = panel.parameters.segmentation.GetDisplayNode()
    shown = [display.IsDisplayableInView(f"vtkMRMLSliceNodePalette{name}") for name in ("Labels", "Variant1")]
    assert shown == [True, False]


def check_the_views_really_draw():
    panel, _, _ = open_preview(count=1)
    click(panel, panel.ui.previewButton)
    widget = view("PaletteVariant1").sliceView()
    slicer.app.resumeRender()
    widget.forceRender()
    picture = ctk.ctkWidgetsUtils.grabWidget(widget)
    slicer.app.pauseRender()
    assert len({picture.pixel(x, picture.height() // 2) for x in range(picture.width())}) > 10


def check_a_scene_of_the_first_release_keeps_its_settings():
    panel = open_tab("Preview")
    slicer.util.loadScene(str(Path(__file__).parents[1] / "stored/preview.mrml"))
    ui = panel.ui
    assert (ui.recipeComboBox.currentText, ui.countSpinBox.value, ui.seedSpinBox.value) == ("gin", 2, 41)
    assert (ui.blurCheckBox.checked, ui.asTrainedCheckBox.checked) == (False, True)


def check_a_failed_backend_is_shown_and_never_the_old_variants():
    panel, _, _ = open_preview(count=1)
    path = panel.module.backendPanel.ui.pythonPathEdit
    click(panel, panel.ui.previewButton)
    panel.ui.previewButton.click()
    path.currentPath = ""
    assert "PythonSlicer" in panel.module.client.interpreter.executable and not panel.ui.cancelButton.visible
    path.currentPath = str(FOLDER / "no-python")
    click(panel, panel.ui.rerollButton)
    assert "could not be started" in panel.ui.statusLabel.text
    assert names() == ["scan"] and not caption(panel, "PaletteNgf1")
    choose(panel, "gin")
    wait_until(lambda: "could not be started" in panel.ui.stepLabel.text and not panel.isBusy)
    path.currentPath = PYTHON
    assert editor(panel, "layers").value == 4
    assert click(panel, panel.ui.previewButton)


def check_installing_pins_what_slicer_ships_with():
    from PaletteSlicerLib.Dependencies import pipArguments

    assert str(FOLDER / "pins.txt") in pipArguments(FOLDER / "pins.txt")
    assert f"numpy=={np.__version__}" in (FOLDER / "pins.txt").read_text().splitlines()


if __name__ == "__main__":
    with slicer.util.RenderBlocker():  # without a graphics card, drawing takes most of the time
        run_checks(globals())
