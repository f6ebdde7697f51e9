"""`staged_files`, through which every result is written."""

import os
from itertools import count
from pathlib import Path

import pytest

from faults.children import in_child, killed_at_change
from palettelab.files import UserError
from palettelab.files.atomic import PARTIAL, is_vacant, recover, resumable, staged_files

NAMES = ("deep/inner.json", "deep/scan.nii", "result.json", "scan.nii", "table.csv")


def write(folder, text):
    with staged_files(folder) as stage:
        (stage / "deep").mkdir()
        for name in NAMES:
            (stage / name).write_text(text)


def test_killed_before_any_change_a_result_is_the_old_one_or_the_new_one(tmp_path):
    outcomes = set()
    for moment in count(1):
        write(folder := tmp_path / str(moment), "old")
        if in_child(killed_at_change(moment), lambda folder=folder: write(folder, "new")).code == 0:
            break
        texts = {name: (folder / name).read_text() for name in NAMES}
        assert texts["result.json"] == "old" or set(texts.values()) == {"new"}
        assert texts["table.csv"] == "old" or texts["scan.nii"] == texts["deep/scan.nii"] == "new"
        recover(folder)
        assert not list(folder.glob(f"{PARTIAL}*/*"))
        [text] = {path.read_text() for path in folder.rglob("*") if path.is_file()}
        outcomes.add((len(set(texts.values())), text))
    assert outcomes == {(1, "old"), (1, "new"), (2, "new")}


def test_each_file_is_on_the_disk_before_it_has_its_name_and_its_folder_after(tmp_path, monkeypatch):
    flushed, fsync = [], os.fsync

    def note(descriptor):
        flushed.append((Path(f"/proc/self/fd/{descriptor}").readlink(), (tmp_path / "result.json").exists()))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", note)
    write(tmp_path, "new")
    assert {path.name for path, named in flushed if not named} >= {Path(name).name for name in NAMES}
    assert {path for path, named in flushed if named} == {tmp_path, tmp_path / "deep"}


def test_another_s_write_in_progress_is_left_alone(tmp_path):
    with staged_files(tmp_path) as stage:
        (stage / "mine").write_text("mine")
        assert is_vacant(tmp_path) and in_child(lambda: write(tmp_path, "theirs")).code == 0
    assert (tmp_path / "mine").read_text() == "mine"


def test_no_input_is_replaced_by_whatever_path_nor_a_folder(tmp_path):
    write(tmp_path / "real", "input")
    (tmp_path / "link").symlink_to(tmp_path / "real")
    for name, cause in (("scan.nii", "replace this input"), ("deep", "is a folder")):
        with (
            pytest.raises(UserError, match=cause),
            staged_files(tmp_path / "link", [tmp_path / "real/deep/../scan.nii"]) as stage,
        ):
            (stage / "a first file").touch()
            (stage / name).write_text("output")
    assert {path.read_text() for path in tmp_path.glob("real/**/*") if path.is_file()} == {"input"}


def test_predict_replaces_no_file_that_it_did_not_make(here, cli):
    Path("predictions/000_T1w_pred.nii.gz").write_bytes(before := b"corrected by hand")
    run = cli("predict", "model", "scans/000_T1w.nii.gz", "-o", "predictions")
    assert run.code == 2 and "000_T1w_pred.nii.gz" in run.err
    assert Path("predictions/000_T1w_pred.nii.gz").read_bytes() == before


@pytest.mark.parametrize("ending, kept", [(KeyboardInterrupt, True), (OSError, True), (UserError, False)])
def test_finished_pieces_outlast_all_but_a_refusal(tmp_path, ending, kept):
    with pytest.raises(ending), resumable(tmp_path / "out", "work") as work:
        (work / "piece").touch()
        raise ending
    assert (work / "piece").exists() == (tmp_path / "out").exists() == kept
