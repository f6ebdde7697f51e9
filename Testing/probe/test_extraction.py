"""Extraction from a few small simulated scans, through the runner."""

import pickle
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest

from palettelab.data.cohort import Scan
from palettelab.data.config import Settings, read_config
from palettelab.data.volume import Volume, read, write
from palettelab.files import UserError
from palettelab.files.progress import silent
from palettelab.probe.encoders.choice import EncoderChoice
from palettelab.probe.extract import Extraction
from palettelab.probe.preprocess.settings import Preprocessing
from palettelab.runs.local import run_here
from palettelab.runs.tasks import failures
from random_models import stored

NONE = Preprocessing.model_validate("none")
STRIPE = Preprocessing(n4=False, registration=False, mask="none")
COPY = """import pathlib, shutil, sys
pathlib.Path("calls").open("a").write(sys.argv[3] + "\\n")
shutil.copy(sys.argv[1], sys.argv[2] + "/normalized.nii.gz")
"""


class Entries(Settings):
    encoder: EncoderChoice | None = None
    preprocessing: Preprocessing | None = None


def typed(folder, text):
    (folder / "probe.yaml").write_text(text)
    return read_config(folder / "probe.yaml", Entries)


@pytest.fixture
def scans(tmp_path):
    stored(tmp_path / "model")
    for seed in range(3):
        array = np.pad(np.random.default_rng(seed).normal(100, 9, (12 + seed, 14, 12)).astype(np.float32), 3)
        write(tmp_path / f"{seed}.nii.gz", Volume(array, np.diag([2, 2, 2, 1])))
    return [Scan(f"s{seed}", "T1w", tmp_path / f"{seed}.nii.gz", None) for seed in range(3)]


def planned(folder, scans, settings=NONE, variants=0):
    encoders = {"mine": EncoderChoice(model=folder / "model")}
    return Extraction(scans, encoders, {"way": settings}, folder / "cache", variants)


def finished(folder, extraction):
    run_here(folder, pickle.loads(pickle.dumps(extraction.stages())), ["cpu"], 1, silent)
    return extraction


def work_left(extraction):
    return [sum(len(task.work.items) for task in stage) for stage in extraction.stages()]


def test_features_are_made_once_in_the_scans_order_and_outlive_a_move(tmp_path, scans):
    first = finished(tmp_path, planned(tmp_path, scans, STRIPE, 1))
    features = first.features("mine", "way")
    assert features.dtype == np.float32 and len(np.unique(features, axis=0)) == 3
    assert not np.allclose(first.features("mine", "way", 0), features)
    assert first.sheet("way").startswith(b"\x89PNG") and "approximation" in first.describe()[0]

    moved = replace(scans[0], image=shutil.move(scans[0].image, tmp_path / "elsewhere.nii.gz"))
    again = planned(tmp_path, [scans[2], scans[1], moved], STRIPE, 1)
    assert work_left(again) == [] and np.array_equal(again.features("mine", "way"), features[::-1])
    assert work_left(planned(tmp_path, scans[1:], STRIPE, 2)) == [2]
    shutil.rmtree(tmp_path / "cache" / "scans")
    assert work_left(again) == []


def test_a_changed_scan_or_model_is_extracted_again_and_never_under_its_old_key(tmp_path, scans):
    early = planned(tmp_path, scans)
    write(scans[1].image, Volume(read(scans[1].image).array ** 2, np.diag([2, 2, 2, 1])))
    assert "has changed" in finished(tmp_path, early).missing("mine", "way")[1]
    assert work_left(planned(tmp_path, scans)) == [1]
    stored(tmp_path / "model", seed=1)
    assert work_left(planned(tmp_path, scans)) == [3]


def test_storage_order_does_not_matter(tmp_path, scans):
    volume = read(scans[0].image)
    turn = np.array([[0, -1, 0, 17], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    write(scans[1].image, Volume(volume.array[::-1].transpose(2, 0, 1), volume.affine @ turn))
    features = finished(tmp_path, planned(tmp_path, scans[:2])).features("mine", "way")
    assert np.array_equal(features[0], features[1])


@pytest.mark.parametrize("settings", [NONE, STRIPE])
def test_damaged_absent_and_repeated_scans_are_named_and_the_rest_go_on(tmp_path, scans, settings):
    scans[1].image.write_bytes(b"not an image")
    scans += [replace(scans[0], subject="twin"), replace(scans[0], image=tmp_path / "gone.nii")]
    extraction = finished(tmp_path, planned(tmp_path, scans, settings))
    reasons = extraction.missing("mine", "way")
    assert "damaged" in reasons[1] and "same scan" in reasons[3] and "no such file" in reasons[4]
    assert np.isnan(extraction.features("mine", "way")).all(1).tolist() == [False, True, False, True, True]


def test_work_that_never_ran_is_an_error_and_not_a_smaller_cohort(tmp_path, scans):
    with pytest.raises(UserError, match="did not finish"):
        planned(tmp_path, scans).features("mine", "way")


def test_a_command_runs_once_a_scan_beside_the_file_and_without_a_shell(tmp_path, scans):
    (tmp_path / "tool.py").write_text(COPY)
    words = f"'{sys.executable}', tool.py, {{image}}, {{output}}, '$HOME; *'"
    text = f"preprocessing: {{read: turboprep, command: [{words}]}}"
    for _ in range(2):
        extraction = finished(tmp_path, planned(tmp_path, scans, typed(tmp_path, text).preprocessing))
    assert (tmp_path / "calls").read_text().splitlines() == ["$HOME; *"] * 3
    plain = finished(tmp_path, planned(tmp_path, scans))
    assert np.array_equal(extraction.features("mine", "way"), plain.features("mine", "way"))


def test_a_command_that_fails_or_is_absent_says_so(tmp_path, scans):
    failing = Preprocessing(
        read="cat12", command=[sys.executable, "-c", "print('no licence'); exit(3)", "{image}"]
    )
    encoders = {"mine": EncoderChoice(model=tmp_path / "model", preprocessing="way")}
    extraction = finished(tmp_path, Extraction(scans[:1], encoders, {"way": failing}, tmp_path / "cache"))
    with pytest.raises(UserError, match=r"exit code 3.*command\.log"):
        extraction.features("mine", "way")
    assert [log.read_text().strip() for log in tmp_path.rglob("command.log")] == ["no licence"]
    finished(
        tmp_path, planned(tmp_path, scans[:1], Preprocessing(read="turboprep", command=["./tool", "{image}"]))
    )
    assert "./tool: no such program" in next(iter(failures(tmp_path).values()))


def test_outputs_are_read_as_they_are(tmp_path, scans):
    for scan in scans[:2]:
        (tmp_path / "out" / scan.subject).mkdir(parents=True)
        shutil.copy(scan.image, tmp_path / "out" / scan.subject / "normalized.nii.gz")
    settings = typed(tmp_path, "preprocessing: {read: TurboPrep, folder: out}").preprocessing
    theirs, plain = (finished(tmp_path, planned(tmp_path, scans, one)) for one in (settings, NONE))
    assert np.array_equal(theirs.features("mine", "way")[:2], plain.features("mine", "way")[:2])
    assert "for s2" in theirs.missing("mine", "way")[2]


def test_anatcl_is_refused_anything_but_grey_matter(tmp_path, scans):
    encoders = {"anatcl": EncoderChoice(encoder="anatcl-local", checkpoint="weights")}
    with pytest.raises(UserError, match="read: cat12"):
        Extraction(scans, encoders, {"way": NONE}, tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("encoder: BrainIAC", "needs a checkpoint.*github.com/AIM-KannLab"),
        ("encoder: cnn3", "Did you mean 'cnn3d'"),
        ("encoder: {encoder: cnn3d, checkpoint: a.pt}", "takes no checkpoint"),
        ("preprocessing: turboprep", "give either the folder"),
        ("preprocessing: {read: cat12, folder: a, n4: no}", "n4 is for the built-in steps"),
        ("preprocessing: {read: cat12, command: run it}", "list of arguments"),
        ("preprocessing: {read: cat12, command: [run]}", "needs {image}"),
        ("preprocessing: {mask: brain.nii}", "a path with {subject}"),
    ],
)
def test_mistakes_in_an_entry_are_named(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        typed(tmp_path, text)


def test_paths_are_beside_the_file(tmp_path):
    text = (
        "encoder: {encoder: 3D Neuro SimCLR, checkpoint: 'w\\a,b.tar'}\npreprocessing: {mask: 'm/{scan}.nii'}"
    )
    entries = typed(tmp_path, text)
    assert entries.encoder.checkpoint == (str(tmp_path / "w" / "a,b.tar"),)
    assert entries.preprocessing.mask == tmp_path / "m" / "{scan}.nii"
