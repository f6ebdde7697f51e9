import nibabel as nib
import numpy as np
import pytest
import torch

import palettelab as pl
from palettelab.data.grids import labels_onto, same_grid
from palettelab.data.volume import read_labels, write
from palettelab.tensors.primitives import finite, from_array
from phantoms import phantom, save, stored_as


@pytest.mark.parametrize("codes", ["RAS", "LPS", "PIL", "SRA"])
def test_ras_order_equals_nibabels_and_goes_back(tmp_path, codes):
    path = stored_as(
        save(tmp_path / "a.nii", phantom()[0], np.diag([1.0, 2, 3, 1])), tmp_path / "b.nii.gz", codes
    )
    volume, expected = pl.read(path), nib.as_closest_canonical(nib.load(path))
    assert np.array_equal(from_array(volume.in_ras().array), expected.get_fdata())
    assert np.array_equal(volume.in_ras().affine, expected.affine)
    assert np.array_equal(volume.with_ras_array(volume.in_ras().array).array, volume.array)
    assert same_grid(volume, pl.read(tmp_path / "a.nii"))


@pytest.mark.parametrize(("sform_code", "origin"), [(1, 50), (2, 10), (0, 10)])
def test_disagreeing_forms_are_read_as_slicer_does_and_written_unchanged(tmp_path, sform_code, origin):
    image = nib.Nifti1Image(np.arange(60, dtype=np.int16).reshape(3, 4, 5), None)
    image.set_qform(nib.affines.from_matvec(np.eye(3), [10, 0, 0]), 1)
    image.set_sform(nib.affines.from_matvec(np.eye(3), [50, 0, 0]), sform_code)
    image.header.set_slope_inter(0.5, 1)
    nib.save(image, tmp_path / "in.nii.gz")
    volume = pl.read(tmp_path / "in.nii.gz")
    assert (volume.affine[0, 3], volume.array.max()) == (origin, 30.5)

    write(tmp_path / "out.nii.gz", volume.with_ras_array(np.full((3, 4, 5), 7, np.uint8)))
    written = nib.load(tmp_path / "out.nii.gz")
    assert written.get_data_dtype() == np.uint8 and (written.get_fdata() == 7).all()
    for field in ("qform_code", "sform_code", "srow_x", "qoffset_x"):
        assert np.array_equal(written.header[field], image.header[field])


def test_labels_on_another_grid_are_aligned_in_the_world(tmp_path):
    image, labels = phantom()
    target = pl.read(save(tmp_path / "image.nii", image))
    finer = labels[4:, 2:, :].repeat(2, 0)
    affine = nib.affines.from_matvec(np.diag([1.0, 2, 2]), [7.5, 4, 0])
    cropped = stored_as(save(tmp_path / "crop.nii", finer, affine), tmp_path / "flipped.nii", "LPS")
    assert np.array_equal(labels_onto(read_labels(cropped), target).array, labels)
    affine[0, 3] = 400
    with pytest.raises(pl.UserError, match=r"far\.nii: 100% of its labelled voxels lie outside .*image\.nii"):
        labels_onto(read_labels(save(tmp_path / "far.nii", finer, affine)), target)


@pytest.mark.parametrize("ending", [".nii", ".nii.gz"])
def test_a_file_cut_anywhere_is_named_as_damaged(tmp_path, ending):
    path = save(tmp_path / f"scan{ending}", phantom()[0])
    whole = path.read_bytes()
    for length in (0, 3, 200, 352, len(whole) // 2, len(whole) - 2):
        path.write_bytes(whole[:length])
        with pytest.raises(pl.UserError, match=f"scan{ending}: .*damaged"):
            pl.read(path)


def test_a_flipped_bit_in_a_compressed_file_is_caught(tmp_path):
    path = save(tmp_path / "scan.nii.gz", phantom()[0])
    damaged = bytearray(path.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(pl.UserError, match="damaged"):
        pl.read(path)


def test_series_and_huge_volumes_are_refused_from_the_header(tmp_path):
    with pytest.raises(pl.UserError, match="series"):
        pl.read(save(tmp_path / "bold.nii", np.zeros((4, 4, 4, 3), np.uint8)))
    header = nib.Nifti1Header()
    header.set_data_shape((30000, 30000, 30000))
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(pl.UserError, match="limit"):
        pl.read(tmp_path / "huge.nii")


def test_nan_voxels_become_background():
    assert finite(torch.tensor([[np.nan, 3], [np.inf, 5]])).tolist() == [[3, 3], [3, 5]]


def test_public_nifti_files_open_where_nibabel_puts_them(public_data):
    paths = [*(public_data / "formats/sct").glob("*.nii.gz"), public_data / "formats/nibabel/anatomical.nii"]
    for path in paths:
        volume, image = pl.read(path), nib.load(path)
        np.testing.assert_allclose(volume.array, image.get_fdata().reshape(volume.array.shape))
        np.testing.assert_allclose(volume.affine, image.affine, atol=0.02)
