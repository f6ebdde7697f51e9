"""Checks that run in Slicer's own process. `test_preview.py` starts it, and reports each as a test."""

import json
import sys

import numpy as np
import slicer
import vtk
from driving import FOLDER, PYTHON, open_tab, run_checks, view, wait_until
from driving import volume_names as names


def open_module():
    widget = open_tab("Preview")
    volume = slicer.util.loadVolume(str(FOLDER / "scan.nii.gz"))
    segmentation = slicer.util.loadSegmentation(str(FOLDER / "labels.nii.gz"))
    widget.ui.volumeSelector.setCurrentNode(volume)
    widget.ui.segmentationSelector.setCurrentNode(segmentation)
    return widget, volume, segmentation


def click(widget, button):
    button.click()
    wait_until(lambda: not widget.ui.cancelButton.visible)
    return widget.logic.variants


def voxels(variant):
    return slicer.util.arrayFromVolume(variant.nodes["image"]).copy()


def check_variants_and_their_ngf_equal_the_command_lines():
    widget, _, segmentation = open_module()
    segmentation.GetDisplayNode().SetAllSegmentsVisibility(False)
    variants = click(widget, widget.ui.previewButton)
    expected = json.loads((FOLDER / "cli/scan_palette.json").read_text())["variants"]
    for index, (variant, written) in enumerate(zip(variants, expected, strict=True), 1):
        loaded = slicer.util.loadVolume(str(FOLDER / "cli" / written["image"]), {"show": False})
        np.testing.assert_allclose(voxels(variant), slicer.util.arrayFromVolume(loaded), atol=1e-5)
        np.testing.assert_allclose(variant.nodes["image"].GetOrigin(), loaded.GetOrigin())
        assert (
            view(f"PaletteVariant{index}").sliceLogic().GetBackgroundLayer().GetVolumeNode()
            is variant.nodes["image"]
        )
        assert (
            view(f"PaletteNgf{index}").sliceLogic().GetBackgroundLayer().GetVolumeNode()
            is variant.nodes["ngf_map"]
        )
        assert widget.views.captions[f"PaletteNgf{index}"].GetInput() == f"NGF {written['ngf']:.2f}"
    assert "Device" in widget.ui.statusLabel.text
    assert "torch" not in sys.modules


def check_every_recipe_on_offer_equals_the_command_lines():
    widget, _, _ = open_module()
    widget.ui.countSpinBox.value = 1
    for index in range(1, widget.ui.recipeComboBox.count):
        widget.ui.recipeComboBox.currentIndex = index
        [variant] = click(widget, widget.ui.previewButton)
        written = FOLDER / "cli" / f"scan_{widget.ui.recipeComboBox.currentText}_seed0.nii.gz"
        loaded = slicer.util.loadVolume(str(written), {"show": False})
        np.testing.assert_allclose(
            voxels(variant), slicer.util.arrayFromVolume(loaded), atol=1e-5, err_msg=written.name
        )


def check_views_scroll_together_and_a_reroll_keeps_the_slice():
    widget, _, _ = open_module()
    click(widget, widget.ui.previewButton)
    target = view("PaletteSource").sliceLogic().GetSliceOffset() + 6
    view("PaletteVariant2").sliceController().setSliceOffsetValue(target)
    assert [variant.seed for variant in click(widget, widget.ui.rerollButton)] == [3, 4, 5]
    assert [view(name).sliceLogic().GetSliceOffset() for name in ("PaletteSource", "PaletteNgf3")] == [
        target
    ] * 2
    assert len(names()) == 7


def check_the_newest_request_wins():
    widget, _, _ = open_module()
    widget.ui.previewButton.click()
    widget.ui.rerollButton.click()
    widget.ui.countSpinBox.value = 1
    assert [variant.seed for variant in click(widget, widget.ui.rerollButton)] == [4]
    assert names() == ["scan", "scan palette 4", "scan palette 4 NGF"]


def check_a_renamed_variant_or_one_used_as_the_source_is_kept():
    widget, _, _ = open_module()
    first, second, _ = click(widget, widget.ui.previewButton)
    before = voxels(first), voxels(second)
    first.nodes["image"].SetName("keeper")
    widget.ui.volumeSelector.setCurrentNode(second.nodes["image"])
    click(widget, widget.ui.rerollButton)
    assert np.array_equal((voxels(first), voxels(second)), before)


def check_labels_are_matched_in_the_world_and_variants_inherit_the_transform():
    widget, volume, segmentation = open_module()
    still = [voxels(variant) for variant in click(widget, widget.ui.previewButton)]
    shift = vtk.vtkTransform()
    shift.Translate(500, 0, 0)
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    transform.SetMatrixTransformToParent(shift.GetMatrix())
    volume.SetAndObserveTransformNodeID(transform.GetID())
    assert not click(widget, widget.ui.previewButton)
    assert "outside" in widget.ui.statusLabel.text
    segmentation.SetAndObserveTransformNodeID(transform.GetID())
    moved = click(widget, widget.ui.previewButton)
    assert np.array_equal([voxels(variant) for variant in moved], still)
    assert moved[0].nodes["ngf_map"].GetParentTransformNode() is transform


def check_empty_and_surface_only_segmentations_work():
    widget, _, _ = open_module()
    segmentation = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    segmentation.GetSegmentation().AddEmptySegment()
    widget.ui.segmentationSelector.setCurrentNode(segmentation)
    plain = [voxels(variant) for variant in click(widget, widget.ui.previewButton)]
    assert len(plain) == 3, widget.ui.statusLabel.text
    ball = vtk.vtkSphereSource()
    ball.SetCenter(-25, 30, 24)
    ball.SetRadius(10)
    ball.Update()
    surface = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    surface.GetSegmentation().SetSourceRepresentationName("Closed surface")
    surface.AddSegmentFromClosedSurfaceRepresentation(ball.GetOutput(), "ball")
    widget.ui.segmentationSelector.setCurrentNode(surface)
    labelled = [voxels(variant) for variant in click(widget, widget.ui.previewButton)]
    assert len(labelled) == 3 and not np.array_equal(labelled, plain), widget.ui.statusLabel.text


def check_a_failed_backend_is_shown_and_never_the_old_variants():
    widget, _, _ = open_module()
    click(widget, widget.ui.previewButton)
    widget.backendPanel.ui.pythonPathEdit.currentPath = str(FOLDER / "no-python")
    click(widget, widget.ui.rerollButton)
    assert "could not be started" in widget.ui.statusLabel.text
    assert names() == ["scan"]
    widget.backendPanel.ui.pythonPathEdit.currentPath = PYTHON
    assert len(click(widget, widget.ui.previewButton)) == 3


def check_settings_are_saved_with_the_scene_and_closing_it_cancels():
    widget, _, segmentation = open_module()
    widget.ui.seedSpinBox.value, widget.ui.countSpinBox.value = 41, 2
    click(widget, widget.ui.previewButton)
    assert slicer.util.saveScene(str(FOLDER / "scene.mrb"))
    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
    assert segmentation.GetDisplayNode().GetNumberOfViewNodeIDs() == 0
    widget.ui.rerollButton.click()
    slicer.mrmlScene.Clear()
    assert (widget.ui.cancelButton.visible, widget.ui.previewButton.enabled, names()) == (False, False, [])
    slicer.util.loadScene(str(FOLDER / "scene.mrb"))
    assert [variant.seed for variant in click(widget, widget.ui.previewButton)] == [41, 42]
    assert len(names()) == 5


def check_clearing_the_path_ends_the_request_and_returns_to_slicers_python():
    widget, _, _ = open_module()
    widget.ui.previewButton.click()
    widget.backendPanel.ui.pythonPathEdit.currentPath = ""
    assert "PythonSlicer" in widget.module.client.interpreter.executable
    assert not widget.ui.cancelButton.visible


def check_installing_pins_what_slicer_ships_with():
    from PaletteSlicerLib.Dependencies import pipArguments

    assert str(FOLDER / "pins.txt") in pipArguments(FOLDER / "pins.txt")
    assert f"numpy=={np.__version__}" in (FOLDER / "pins.txt").read_text().splitlines()


if __name__ == "__main__":
    run_checks(globals())
