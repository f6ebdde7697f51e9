import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import palettelab as pl
from image_files import ENDINGS, random_affine, save_as, save_dicom
from palettelab.data.alignment import misregistration
from palettelab.data.grids import same_grid
from palettelab.data.volume import Volume, write
from palettelab.files.predictions import COLUMNS, staged_predictions
from palettelab.review.folders import folder_worklist
from palettelab.segment import predictor
from PaletteSlicerLib.ReviewImages import loadCase
from phantoms import phantom, save, stored_as
from random_models import stored, untrained

IMAGE, LABELS = phantom()[0].astype(np.int16), phantom()[1]
GRID = np.diag([2.0, 2, 2, 1])


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_every_format_and_storage_order_gives_one_prediction_and_review(cli):
    rng, scans = np.random.default_rng(0), []
    original = save(Path("original.nii"), IMAGE, random_affine(rng))
    for at, ending in enumerate(ENDINGS):
        codes = "".join(rng.permutation([rng.choice(list(pair)) for pair in ("RL", "AP", "SI")]))
        turned = nib.load(stored_as(original, Path("turned.nii"), codes), mmap=False)
        scans.append(save_as(Path(f"scans/{at}"), ending, np.asarray(turned.dataobj), turned.affine))
    run = cli("predict", stored(Path("model")), original, *scans, "-o", "out")
    expected, *found = map(pl.read, run.out.splitlines())
    assert len(np.unique(expected.array)) > 1
    for scan, prediction in zip(map(pl.read, scans), found, strict=True):
        assert np.array_equal(prediction.in_ras().array, expected.in_ras().array)
        np.testing.assert_allclose(prediction.affine, scan.affine, atol=1e-4)
    worklist = folder_worklist(Path("out"))
    for case, prediction in zip(worklist.cases, [expected, *found], strict=True):
        assert np.array_equal(loadCase(worklist, case).masks[0].T, prediction.array)


@pytest.mark.parametrize(
    ("regions", "names"),
    [
        ({}, ["=ball", "Label 4", "Label 2035"]),
        ({"whole": (1, 4, 2035), "core": (1, 4), "rim": (4,)}, ["whole", "core", "rim"]),
        ({"both": (1, 4), "one": (1,), "other": (4,)}, ["both", "one", "other"]),
    ],
)
def test_a_segmentation_file_has_the_niftis_values_and_scores(cli, regions, names):
    model, scan = stored(Path("model"), labels=(1, 4, 2035), regions=regions), save(Path("a.nii"), IMAGE)
    true = save(Path("true.nii"), LABELS * (1 + 3 * (IMAGE > 190)).astype(np.uint8))
    scores = []
    for ending in ("nii.gz", "seg.nrrd"):
        assert cli("predict", model, scan, "--probabilities", "--format", ending, "-o", ending).code == 0
        rows = json.loads(cli("evaluate", f"{ending}/a_pred.{ending}", true, "--json").out)
        scores.append([(row["label"], row["dice"], row["auroc"]) for row in rows])
    plain, named = pl.read("nii.gz/a_pred.nii.gz"), pl.read("seg.nrrd/a_pred.seg.nrrd")
    assert plain.array.any() and np.array_equal(named.array, plain.array) and scores[0] == scores[1]
    assert [segment.name for segment in named.segments] == names
    for segment in named.segments if regions else ():
        assert np.array_equal(
            np.isin(named.array, segment.members), np.isin(plain.array, regions[segment.name])
        )
    worklist = folder_worklist(Path("seg.nrrd"))
    assert np.array_equal(loadCase(worklist, worklist.cases[0]).masks[0].T, plain.array)


def test_a_4d_file_is_a_models_channels_only_if_their_numbers_agree(cli):
    model, other = stored(Path("model"), contrast="T1w+T2w"), phantom(contrast="T2w")[0].astype(np.int16)
    both = save(Path("both.nii.gz"), np.stack([IMAGE, other], -1))
    three = save(Path("three.nii.gz"), np.stack([other, other, IMAGE], -1))
    inputs = (
        [save(Path("T1w.nii"), IMAGE), save(Path("T2w.nii"), other)],
        [both],
        [f"{three}@2", f"{three}@0"],
    )
    first, *others = (pl.read(cli("predict", model, *one, "-o", "out").out.strip()).array for one in inputs)
    np.testing.assert_equal(others, [first, first])
    assert "FILE@0" in cli("predict", model, three, "-o", "out").err
    assert "both.nii.gz@0 to" in cli("predict", stored(Path("single")), both, "-o", "other").err
    worklist = folder_worklist(Path("out"))
    np.testing.assert_equal(
        [scan.array.T for _, scan in loadCase(worklist, worklist.cases[1]).scans], [IMAGE, other]
    )


def test_outputs_replace_only_earlier_results_for_the_same_scan(cli):
    scan, namesake = save(Path("a/T1w.nii.gz"), IMAGE), save(Path("b/T1w.nii.gz"), phantom(1)[0])
    model = stored(Path("model"))
    for command in (
        "augment {} -n 1 -o out",
        f"predict {model} {{}} --probabilities -o out",
        "ngf {0} {0} --map out/map.nii.gz",
    ):
        assert [cli(*command.format(scan).split()).code for _ in range(2)] == [0, 0]
        before, run = contents("out"), cli(*command.format(namesake).split())
        assert run.code == 2 and "would replace" in run.err and contents("out") == before
    assert cli("augment", scan, "--labels", save(Path("mask.nii"), LABELS), "-n", 1, "-o", "out").code == 0
    assert "as T1w_pred.nii.gz" in cli("predict", model, scan, "--format", "seg.nrrd", "-o", "out").err

    by_hand = save(Path("other/T1w_pred.nii.gz"), LABELS)
    assert (
        cli("predict", model, scan, "-o", "other").code == cli("ngf", scan, scan, "--map", by_hand).code == 2
    )
    assert np.array_equal(pl.read(by_hand).array, LABELS)


@pytest.mark.parametrize("ending", ["nii.gz", "seg.nrrd"])
def test_a_prediction_that_was_corrected_by_hand_is_not_replaced(cli, ending):
    scan, other, model = save(Path("a.nii"), IMAGE), save(Path("b.nii"), IMAGE), stored(Path("model"))
    options, mask = ("--format", ending, "-o", "out"), Path(f"out/a_pred.{ending}")
    assert cli("predict", model, scan, *options).code == 0
    predicted = pl.read(mask)
    predicted.array[0, 0, 0] = not predicted.array[0, 0, 0]
    write(mask, predicted)
    assert cli("predict", model, other, *options).code == 0
    before, run = contents("out"), cli("predict", model, scan, *options)
    assert run.code == 2 and f"{mask}: has been changed" in run.err and contents("out") == before
    mask.rename("corrected")
    assert cli("predict", model, scan, *options).code == 0


def test_a_masks_copy_for_slicer_is_not_removed_once_it_is_corrected():
    images, copy = {"a_pred.nii.gz": save(Path("a.nii"), IMAGE)}, Path("slicer/a_pred.seg.nrrd")
    with staged_predictions(Path("out"), images, []) as (stage, rows):
        (stage / "slicer").mkdir()
        (stage / copy).write_text("predicted")
        rows.append(dict.fromkeys(COLUMNS, "") | {"prediction": "a_pred.nii.gz"})
        rows[0]["image"] = str(Path("a.nii").resolve())
    with pytest.raises(pl.UserError, match="has been changed"), staged_predictions(Path("out"), images, []):
        ("out" / copy).write_text("corrected meanwhile")
    assert ("out" / copy).read_text() == "corrected meanwhile"


def test_a_header_past_the_limit_is_refused_before_torch_is_imported():
    header = nib.Nifti2Header()
    header.set_data_shape((2**40, 2**40, 2))
    Path("a.nii").write_bytes(header.binaryblock)
    Path("a.nrrd").write_text("NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2048 2048 257\nencoding: gzip\n\n")
    Path("a.mha").write_text(
        "NDims = 3\nDimSize = 9999 9999 99\nElementType = MET_CHAR\nElementDataFile = LOCAL\n"
    )
    Path("cohort.csv").write_text("subject,contrast,image\n1,CT,a.mha\n")
    [file] = save_dicom(Path("series"), np.zeros((2048, 2048, 1)), GRID)
    for number in range(256):
        file.with_stem(str(number)).hardlink_to(file)
    stored(Path("model"))
    save(Path("metres.nii"), IMAGE, np.diag([2000, 2000, 2000, 1]))
    commands = [
        "predict model metres.nii -o out",
        "augment a.nii -o out",
        "ngf series a.nii",
        "predict model cohort.csv -o out",
        "evaluate a.nrrd a.nrrd",
    ]
    script = (
        "import sys; from palettelab.cli import main\n"
        f"for command in {commands}:\n"
        "    sys.argv[1:] = command.split()\n"
        "    try: main()\n"
        "    except SystemExit as stop: print(stop.code, 'torch' in sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8")
    assert run.stdout == "2 False\n" * 5 and "limit of 536,870,912" in run.stderr
    assert run.stderr.count("past the limit of 1,073,741,824") == 4


def test_a_prediction_that_cannot_fit_into_memory_is_refused_first():
    model = untrained(labels=range(1, 2000))
    scan = Volume(np.broadcast_to(np.int16(1), (1024,) * 3), np.diag([0.01, 0.01, 0.01, 1]), "large.nii")
    with pytest.raises(pl.UserError, match=r"large\.nii: .* 4296\.0 GB.* Leave out the probabilities"):
        predictor.segment([model], [scan], probabilities=True)


def test_scans_that_share_a_mask_are_warned_of_only_when_out_of_place():
    first, labels = Volume(IMAGE, GRID, "T1w"), Volume(LABELS, GRID, "mask")
    second = Volume(phantom(contrast="T2w")[0], GRID, "T2w")
    finer = Volume(
        second.array.repeat(2, 0)[::-1], nib.affines.from_matvec(np.diag([-1, 2, 2]), [50.5, 0, 0])
    )
    assert not same_grid(finer, first)
    assert misregistration(first, second, labels) is misregistration(first, finer, labels) is None
    moved = replace(second, affine=nib.affines.from_matvec(2 * np.eye(3), [0, 8, 0]))
    assert "T2w fits T1w better moved by about 8 mm" in misregistration(first, moved, labels)
    assert "front and back swapped" in misregistration(
        first, replace(second, array=second.array[:, ::-1]), labels
    )
