"""Runs inside Slicer: where it puts each image, against where the commands do."""

import json
from pathlib import Path

import numpy as np
import pydicom
import slicer
import vtk
import vtkITK
import vtkTeem
from driving import FOLDER, run_checks
from vtk.util.numpy_support import vtk_to_numpy

from palettelab.files.images import find_images, is_segmentation, volume_path
from palettelab.formats import open_image, read_image
from palettelab.formats.segments import segment_colour
from PaletteSlicerLib.SceneBridge import exportSegmentation
from PaletteSlicerLib.SceneFiles import loadVolume

PUBLIC = Path(json.loads((FOLDER / "public.json").read_text()))
# Add Data cannot load these as a scalar volume, so each has a check of its own.
APART = {
    "S0_10slices.nii.gz",
    "example_nifti2.nii.gz",
    "test.mgz",
    "BallBinary30x30x30_bz2.nrrd",
    "STS_002_MR_T1",
}


def matrix(getter):
    getter(found := vtk.vtkMatrix4x4())
    return slicer.util.arrayFromVTKMatrix(found)


def voxels(image, component=0):
    values = vtk_to_numpy(image.GetPointData().GetScalars())
    return values.reshape(*image.GetDimensions()[::-1], -1)[..., component].T


def assert_same(ours, array, affine, name):
    """Every voxel of Slicer's lies on one of ours, within a hundredth of a voxel, and has its value."""
    places = np.linalg.solve(ours.affine, affine)[:3] @ [
        *np.indices(array.shape).reshape(3, -1),
        np.ones(array.size),
    ]
    assert array.size == ours.array.size and places.min() > -0.5, name
    np.testing.assert_allclose(places, places.round(), atol=0.01, rtol=0, err_msg=str(name))
    found = ours.array[tuple(places.round().astype(int))]
    np.testing.assert_allclose(found, array.ravel(), rtol=1e-6, atol=1e-4, err_msg=str(name))


def segments_in_slicer(path, volume):
    node = slicer.util.loadSegmentation(str(path))
    segments = node.GetSegmentation()
    return node, {
        segments.GetSegment(one).GetName(): (
            segments.GetSegment(one),
            slicer.util.arrayFromSegmentBinaryLabelmap(node, one, volume).T > 0,
        )
        for one in segments.GetSegmentIDs()
    }


def check_volumes_lie_where_add_data_puts_them():
    paths = [*find_images(PUBLIC, recursive=True), *find_images(FOLDER / "simulated")]
    paths = [path for path in paths if path.name not in APART and not is_segmentation(path)]
    assert len(paths) == 20 + 11
    for path in paths:
        # Add Data's reader, which crashes as it reverses the one left-handed file of 64-bit integers.
        node, storage = slicer.vtkMRMLScalarVolumeNode(), slicer.vtkMRMLVolumeArchetypeStorageNode()
        storage.SetFileName(str(path))
        storage.SetSingleFile(True)
        storage.SetForceRightHandedIJKCoordinateSystem(path.name != "t2s_seg-deepseg.nii.gz")
        assert storage.ReadData(node), path
        ours, affine = read_image(volume_path(path, 0)), matrix(node.GetIJKToRASMatrix)
        if open_image(path).count > 1:  # Add Data drops a 4-D NIfTI's directions, which the next check has
            affine[:3, :3] = ours.affine[:3, :3]
        assert_same(ours, voxels(node.GetImageData()), affine, path)


def check_the_other_files_lie_where_slicers_other_readers_put_them():
    names = ("example_nifti2.nii.gz", "example4d.nii.gz", "functional.nii")
    for path in (PUBLIC / "dipy/S0_10slices.nii.gz", *(PUBLIC / "nibabel" / name for name in names)):
        reader = vtk.vtkNIFTIImageReader()
        reader.SetFileName(str(path))
        reader.TimeAsVectorOn()
        reader.Update()
        image, last = reader.GetOutput(), open_image(path).count - 1
        affine = slicer.util.arrayFromVTKMatrix(reader.GetSFormMatrix()) @ np.diag([*image.GetSpacing(), 1])
        array = voxels(image, last) * (reader.GetRescaleSlope() or 1.0) + reader.GetRescaleIntercept()
        assert_same(read_image(volume_path(path, last)), array, affine, path)
    mgz, teem = vtkITK.vtkITKArchetypeImageSeriesVectorReaderFile(), vtkTeem.vtkTeemNRRDReader()
    mgz.SetArchetype(str(PUBLIC / "nibabel/test.mgz"))
    mgz.SetOutputScalarTypeToNative()
    mgz.SetDesiredCoordinateOrientationToNative()
    teem.SetFileName(str(PUBLIC / "pynrrd/BallBinary30x30x30_bz2.nrrd"))
    for reader, name, index in ((mgz, mgz.GetArchetype(), 1), (teem, teem.GetFileName(), 0)):
        reader.SetUseNativeOriginOn()
        reader.Update()
        affine = np.linalg.inv(slicer.util.arrayFromVTKMatrix(reader.GetRasToIjkMatrix()))
        assert_same(
            read_image(volume_path(Path(name), index)), voxels(reader.GetOutput(), index), affine, name
        )


def check_dicom_has_pydicoms_voxels_on_the_grid_that_slicer_gives_its_mask():
    series = PUBLIC / "ibsi_dicom/STS_002_MR_T1"
    slices = sorted(map(pydicom.dcmread, series.iterdir()), key=lambda one: one.ImagePositionPatient[2])
    mask = slicer.util.loadVolume(f"{series}_mask.nii.gz", {"show": False})
    ours = read_image(series)
    assert_same(ours, np.stack([one.pixel_array for one in slices]).T, matrix(mask.GetIJKToRASMatrix), series)
    for index, one in enumerate(slices):
        np.testing.assert_allclose(
            ours.affine[:3] @ (0, 0, index, 1) * (-1, -1, 1), one.ImagePositionPatient, atol=0.01
        )


def check_public_segmentations_have_slicers_names_colours_and_masks():
    volume = loadVolume(PUBLIC / "slicerio/CTChest4.nrrd")
    for path in PUBLIC.glob("slicerio/*.seg.nrrd"):
        ours, (node, theirs) = read_image(path), segments_in_slicer(path, volume)
        assert [segment.name for segment in ours.segments] == list(theirs) and len(theirs) >= 7
        for segment, (their, mask) in zip(ours.segments, theirs.values(), strict=True):
            np.testing.assert_allclose(segment.colour, their.GetColor())
            assert np.array_equal(np.isin(ours.array, segment.members), mask), segment.name
        sent = exportSegmentation(node, volume, FOLDER / "sent.npy")
        assert np.array_equal(np.load(sent["file"]), ours.array)


def check_predictions_open_with_their_names_values_colours_and_overlaps_and_save_back():
    """On a left-handed scan, whose third axis Slicer reverses."""
    volume = slicer.util.loadVolume(str(FOLDER / "scan.nrrd"))
    for name, values in (("labels", [1, 4, 2035]), ("regions", [2035, 1, 4])):
        path, expected = FOLDER / name / "scan_pred.seg.nrrd", np.load(FOLDER / f"{name}.npz")
        node, found = segments_in_slicer(path, volume)
        assert list(found) == list(expected) and sum(mask.any() for mask in expected.values()) > 1
        for index, (key, (segment, mask)) in enumerate(found.items()):
            assert (
                np.array_equal(mask[..., ::-1], expected[key]) and segment.GetLabelValue() == values[index]
            ), key
            np.testing.assert_allclose(segment.GetColor(), segment_colour(index), atol=1e-5)
        for crop in (False, True):
            node.GetStorageNode().SetCropToMinimumExtent(crop)
            node.GetStorageNode().SetFileName(str(saved := FOLDER / "saved.seg.nrrd"))
            assert node.GetStorageNode().WriteData(node)
            again = read_image(saved)
            assert_same(read_image(path), again.array, again.affine, (name, crop))
        sent = exportSegmentation(node, volume, FOLDER / "sent.npy")
        assert np.array_equal(np.load(sent["file"])[..., ::-1], read_image(path).array)


run_checks(globals())
