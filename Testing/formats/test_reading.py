import bz2
import gzip

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

import palettelab as pl
from image_files import ENDINGS, LPS, random_affine, save_as, save_dicom
from palettelab.data.grids import same_grid
from palettelab.data.volume import Volume, count_volumes, read_labels, write
from palettelab.files.images import find_images, image_files, image_stem, volume_path

VOXELS = np.random.default_rng(0).integers(-1000, 3000, (7, 6, 5)).astype(np.int16)


def assert_is(volume, array, affine):
    expected = Volume(array, affine).in_ras()
    assert np.array_equal(volume.in_ras().array, expected.array)
    np.testing.assert_allclose(volume.in_ras().affine, expected.affine, atol=2e-4)


@pytest.mark.parametrize("ending", ENDINGS)
def test_any_grid_is_read_and_written_back_where_other_readers_find_it(tmp_path, ending):
    for seed in range(8):
        affine = random_affine(np.random.default_rng(seed), degrees=20 * (seed % 2))
        volume = pl.read(save_as(tmp_path / f"Übung {seed}", ending, VOXELS, affine))
        assert_is(volume, VOXELS, affine)
        write(out := tmp_path / "out.nii.gz", volume)
        written = nib.load(out)
        assert_is(Volume(written.get_fdata(), written.affine), VOXELS, affine)
        np.testing.assert_allclose(written.get_qform(), written.affine, atol=2e-3)


@pytest.mark.parametrize("seed", range(20))
def test_nifti_and_mgz_equal_nibabels_to_the_last_digit_that_a_run_key_has(tmp_path, seed):
    rng = np.random.default_rng(seed)
    affine, kind = random_affine(rng, 20 * (seed % 2)), (nib.Nifti1Image, nib.Nifti2Image)[seed % 3 == 0]
    header = kind.header_class(endianness=rng.choice(["<", ">"]))
    image = kind(VOXELS, None, header, dtype=rng.choice(["i2", "i4", "f4", "f8"]))
    image.set_qform(affine, 1)
    image.header.set_slope_inter(*((rng.random(), rng.random()) if seed % 4 < 2 else (1, 0)))
    nib.save(image, tmp_path / "a.nii")
    for path in (tmp_path / "a.nii", save_as(tmp_path / "a", ".mgz", VOXELS, affine)):
        ours, theirs = pl.read(path), nib.load(path)
        voxels = np.asarray(theirs.dataobj)
        assert ours.array.tobytes() == voxels.astype(voxels.dtype.newbyteorder("=")).tobytes()
        assert repr(ours.affine.round(3).tolist()) == repr(theirs.affine.round(3).tolist())


@pytest.mark.parametrize(("qform", "sform"), [(0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (2, 1), (2, 4)])
@pytest.mark.parametrize("change", [np.eye(4), np.diag([2, 1, 3, 1]), np.eye(4) + 0.2 * np.eye(4, k=2)])
def test_disagreeing_rescaled_and_sheared_forms_lie_where_itk_puts_them(tmp_path, qform, sform, change):
    rng, image = np.random.default_rng(1), nib.Nifti1Image(VOXELS, None)
    image.set_qform(own := random_affine(rng), qform)
    image.set_sform(stated := nib.affines.from_matvec(-own[:3, :3], [5, 6, 7]) @ change, sform)
    nib.save(image, path := tmp_path / "a.nii")
    if change[0, 2] and not qform:  # which ITK cannot read
        return np.testing.assert_allclose(pl.read(path).affine, stated, atol=1e-4)
    itk = sitk.ReadImage(str(path))
    expected = LPS[:3, :3] @ itk.TransformIndexToPhysicalPoint((6, 5, 4))
    np.testing.assert_allclose((pl.read(path).affine @ (6, 5, 4, 1))[:3], expected, atol=1e-3)


@pytest.mark.parametrize("ending", [ending for ending in ENDINGS if ending != "-dicom"])
def test_a_volume_of_a_4d_file_is_chosen_by_its_number(tmp_path, ending):
    affine = random_affine(np.random.default_rng(0))
    path = save_as(tmp_path / "a", ending, np.stack([VOXELS, VOXELS + 1, VOXELS + 2], -1), affine)
    assert count_volumes(path) == 3 and image_stem(volume_path(path, 1)).endswith("_0001")
    assert_is(pl.read(f"{path}@1"), VOXELS + 1, affine)
    with pytest.raises(pl.UserError, match=f"{path.name}@0 to {path.name}@2"):
        pl.read(path)
    with pytest.raises(pl.UserError, match="from 0 to 2"):
        pl.read(f"{path}@3")


def test_itks_own_fourth_axis_and_flat_images(tmp_path):
    frames = [sitk.GetImageFromArray(VOXELS.T + step) for step in range(2)]
    for ending in (".nrrd", ".mha"):
        sitk.WriteImage(sitk.JoinSeries(frames), str(tmp_path / f"series{ending}"))
        assert_is(pl.read(tmp_path / f"series{ending}@1"), VOXELS + 1, LPS)
        sitk.WriteImage(frames[0][:, :, 0], str(tmp_path / f"flat{ending}"))
        assert_is(pl.read(tmp_path / f"flat{ending}"), VOXELS[..., :1], LPS)


def test_a_nrrd_in_bzip2_and_ras(tmp_path):
    header = (
        b"NRRD0004\ntype: short\ndimension: 3\nspace: right-anterior-superior\nsizes: 7 6 5\nendian: big\n"
        b"space directions: (1,0,0) (0,2,0) (0,0,3)\nspace origin: (0,0,0)\nencoding: bzip2\n\n"
    )
    (tmp_path / "a.nrrd").write_bytes(header + bz2.compress(VOXELS.astype(">i2").tobytes("F")))
    assert_is(pl.read(tmp_path / "a.nrrd"), VOXELS, np.diag([1.0, 2, 3, 1]))


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_file_cut_anywhere_is_named(tmp_path, ending):
    path = save_as(tmp_path / "scan", ending, np.tile(VOXELS, (4, 4, 1)), np.eye(4))
    for file in image_files(path)[-2:]:
        whole = file.read_bytes()
        for length in (0, 3, 100, len(whole) // 2, len(whole) - 20):
            file.write_bytes(whole[:length])
            with pytest.raises(pl.UserError, match=r"scan.*: .*(damaged|cut short|not there)"):
                pl.read(path)
        if file.suffix not in (".nhdr", ".mhd"):
            with pytest.raises(pl.UserError, match="cut short"):
                pl.read(path)
        file.write_bytes(whole)


@pytest.mark.parametrize("ending", [".nii.gz", ".mgz", ".nrrd", ".mha", ".mhd"])
def test_a_flipped_bit_under_a_checksum_is_caught(tmp_path, ending):
    path = save_as(tmp_path / "scan", ending, np.tile(VOXELS, (2, 1, 1)), np.eye(4))
    damaged = bytearray((file := image_files(path)[-1]).read_bytes())
    damaged[-150] ^= 1
    file.write_bytes(damaged)
    with pytest.raises(pl.UserError, match="damaged"):
        pl.read(path)


def test_a_detached_header_is_listed_once_and_misses_its_data(tmp_path):
    paths = [save_as(tmp_path / "a.b", ending, VOXELS, np.eye(4)) for ending in ("-dicom", ".mhd", ".nhdr")]
    assert find_images(tmp_path) == paths
    assert list(map(image_stem, paths)) == ["a.b-dicom", "a.b", "a.b"]
    (tmp_path / "a.b.raw").unlink()
    with pytest.raises(pl.UserError, match=r"a\.b\.raw, which is not there"):
        pl.read(paths[2])


def test_what_follows_the_voxels_is_not_all_inflated(tmp_path):
    path = save_as(tmp_path / "a", ".nii.gz", VOXELS, np.eye(4))
    path.write_bytes(path.read_bytes() + gzip.compress(bytes(2**24)) * 5 + b"never reached")
    assert np.array_equal(pl.read(path).array, VOXELS)


def test_a_tilted_gantry_shears_the_grid_and_outputs_keep_it(tmp_path):
    affine = np.diag([1.0, 1, 3, 1])
    affine[1, 2] = 1
    volume = pl.read(save_as(tmp_path / "ct", "-dicom", VOXELS, affine))
    assert_is(volume, VOXELS, affine)
    write(tmp_path / "out.nii", volume)
    assert same_grid(pl.read(tmp_path / "out.nii"), volume)


def test_dicom_is_rescaled_and_needs_no_ending(tmp_path):
    for file in save_dicom(tmp_path, VOXELS * 2, np.eye(4), **{"0028|1052": "-1024", "0028|1053": "2"}):
        file.rename(file.with_suffix(""))
    (tmp_path / "notes.txt").write_text("simulated")
    assert_is(pl.read(tmp_path), VOXELS * 2, np.eye(4))


def test_dicom_with_a_gap_or_several_series_or_echoes_says_what_to_do(tmp_path):
    files = save_dicom(tmp_path, VOXELS, np.eye(4))
    scout = {"0008|0008": "ORIGINAL\\PRIMARY\\LOCALIZER"}
    save_dicom(tmp_path, VOXELS[..., :1], np.eye(4)[:, [0, 2, 1, 3]], first=50, **scout)
    assert_is(pl.read(tmp_path), VOXELS, np.eye(4))
    other = save_dicom(tmp_path, VOXELS + 1, np.eye(4), series=2)
    with pytest.raises(pl.UserError, match=r"2 series.*2-0\.dcm \(5 files\)"):
        pl.read(tmp_path)
    assert_is(pl.read(other[3]), VOXELS + 1, np.eye(4))
    echo = save_dicom(tmp_path, VOXELS + 2, np.eye(4), series=2, first=5)
    assert_is(pl.read(f"{other[0]}@1"), VOXELS + 2, np.eye(4))
    for lost, kept, cause in ((files[2], files[0], "from 1 to 2 mm apart"), (echo[2], echo[0], "missing")):
        lost.unlink()
        with pytest.raises(pl.UserError, match=cause):
            pl.read(kept)


def test_float_scaled_and_nan_labels_keep_their_values(tmp_path):
    labels = np.where(VOXELS > 0, 2035, 0).astype(np.uint16)
    scaled = nib.Nifti1Image(labels.astype(np.float32), np.eye(4), dtype=np.int16)  # nibabel picks a slope
    nib.save(scaled, tmp_path / "scaled.nii")
    nan = save_as(tmp_path / "nan", ".nrrd", np.where(labels, labels - 1e-3, np.nan), np.eye(4))
    for path in (tmp_path / "scaled.nii", nan):
        assert np.array_equal(read_labels(path).array, labels)


def test_public_files_agree_with_their_other_forms(public_data):
    root = public_data / "formats"
    balls = [pl.read(path) for path in find_images(root / "pynrrd")]
    assert np.array_equal(balls[0].array, balls[1].array) and same_grid(*balls)
    series = root / "ibsi_dicom"
    assert same_grid(pl.read(series / "STS_002_MR_T1"), pl.read(series / "STS_002_MR_T1_mask.nii.gz"))
    with pytest.raises(pl.UserError, match="not a scan"):
        pl.read(series / "STS_002_RTSTRUCT.dcm")
    for path in [*find_images(root / "nibabel"), *find_images(root / "dipy")]:
        theirs, last = nib.load(path), count_volumes(path) - 1
        expected = theirs.get_fdata().reshape(*theirs.shape[:3], -1)[..., last]
        assert_is(pl.read(volume_path(path, last)), expected, theirs.affine)
