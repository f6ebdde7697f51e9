import gzip
import zlib
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import nibabel as nib
import numpy as np
import pytest

import palettelab as pl
from palettelab.data.volume import Volume, write
from palettelab.formats import stored, streams

NOISE = np.random.default_rng(0).integers(50, size=(70, 61, 52), dtype=np.int16)


@pytest.fixture(params=["isal", "the standard library, as in Slicer"])
def any_gzip(request, monkeypatch):
    if request.param != "isal":
        monkeypatch.setattr(streams, "GzipFile", gzip.GzipFile)
        monkeypatch.setattr(stored, "DeflateError", zlib.error)


@pytest.mark.parametrize("axes", list(permutations(range(3))))
def test_any_layout_gets_the_order_of_a_file(axes):
    array = NOISE.transpose(axes)[::-1, :, 1:]
    assert streams.in_file_order(array).flags.f_contiguous
    np.testing.assert_array_equal(streams.in_file_order(array), array)


def test_the_same_voxels_give_the_same_file(tmp_path, any_gzip):
    """Commands know their own earlier output by its bytes."""
    paths = [tmp_path / f"{number}.nii.gz" for number in range(16)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda path: write(path, Volume(NOISE, np.eye(4))), paths))
    assert len({path.read_bytes() for path in paths}) == 1
    np.testing.assert_array_equal(nib.load(paths[0]).dataobj, NOISE)
    np.testing.assert_array_equal(pl.read(paths[0]).array, NOISE)


def test_damage_anywhere_is_named(tmp_path, any_gzip):
    write(path := tmp_path / "a.nii.gz", Volume(NOISE, np.eye(4)))
    whole = path.read_bytes()
    for at in (1, 12, 60, len(whole) // 2, len(whole) - 6, len(whole) - 1):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(pl.UserError, match="damaged"):
                pl.read(path)
