import json

import numpy as np
import pytest
import SimpleITK as sitk

import palettelab as pl
from image_files import box, random_affine, save_as, save_segments
from palettelab.data.cohort import Cohort, Scan
from palettelab.data.label_names import add_segment_names
from palettelab.data.volume import Volume, read_labels, write
from palettelab.formats.segments import Segment, label_names
from palettelab.review.folders import folder_worklist
from palettelab.segment.evaluate import evaluate
from palettelab.segment.evaluate_folder import evaluate_folder
from PaletteSlicerLib.ReviewImages import loadCase

GRID = np.diag([2.0, 1, 3, 1])


def masks_of(volume):
    return {segment.name: np.isin(volume.array, segment.members) for segment in volume.segments}


@pytest.mark.parametrize("seed", range(10))
def test_any_overlap_is_read_and_written_without_loss(tmp_path, seed):
    rng, layers = np.random.default_rng(seed), []
    for layer in range(rng.integers(1, 5)):
        cuts, values = np.sort(rng.integers(0, 13, 4)), rng.choice([1, 2, 3, 2035], 2, replace=False)
        layers.append({f"ä {layer}.{at}": (int(values[at]), box(*cuts[2 * at :][:2])) for at in range(2)})
    volume = read_labels(save_segments(tmp_path / "a.seg.nrrd", affine := random_affine(rng), *layers))
    write(tmp_path / "b.seg.nrrd", volume)
    for found in (volume, read_labels(tmp_path / "b.seg.nrrd")):
        assert [one.value for one in found.segments[:2]] == [value for value, _ in layers[0].values()]
        np.testing.assert_equal(masks_of(found), {n: mask for one in layers for n, (_, mask) in one.items()})
        np.testing.assert_allclose(found.affine, affine)
        assert {segment.colour for segment in found.segments} == {(1, 0, 0.5)}


def test_an_inner_segment_keeps_its_value_and_a_crossing_is_named(tmp_path):
    layers = {"core": (4, box(3, 5)), "vessel": (7, box(7, 11))}, {"whole": (2, box(1, 9))}
    volume = read_labels(save_segments(tmp_path / "a.seg.nrrd", GRID, *layers))
    assert volume.array[:, 4, 4].tolist() == [0, 2, 2, 4, 4, 2, 2, 8, 8, 7, 7, 0]
    assert label_names(volume.segments) == {2: "whole", 4: "core", 7: "vessel", 8: "vessel + whole"}


def test_names_stay_text(tmp_path):
    names = ["a\\n:=b", "x\nSegment0_LabelValue:=9", "肝臓"]
    segments = tuple(Segment(name, value) for value, name in enumerate(names, 1))
    write(path := tmp_path / "a.seg.nrrd", Volume(box(1, 3).view(np.uint8), GRID, segments=segments))
    assert label_names(pl.read(path).segments) == {1: names[0], 2: names[1].replace("\n", " "), 3: names[2]}


def test_a_cropped_or_empty_segmentation_gets_back_its_scans_grid(tmp_path):
    numbers = ";".join(map(str, [*GRID.ravel(), 0, 11, 0, 9, 0, 7]))
    fields = {"Segmentation_ConversionParameters": f"Reference image geometry|{numbers};|text&"}
    moved = GRID.copy()
    moved[:3, 3] = 6, 2, 6
    cropped = save_segments(tmp_path / "a.seg.nrrd", moved, {"a": (5, box(3, 6)[3:6, 2:8, 2:6])}, **fields)
    empty = save_segments(tmp_path / "b.seg.nrrd", np.eye(4), {"a": (5, np.zeros((1, 1, 1)))}, **fields)
    for path, expected in ((cropped, 5 * box(3, 6)), (empty, box(0, 0))):
        np.testing.assert_equal((read_labels(path).array, read_labels(path).affine), (expected, GRID))


def dice(cli, *arguments):
    run = cli("evaluate", *arguments, "--json")
    return {row["label_name"] or row["label"]: row["dice"] for row in json.loads(run.out)}


def test_segments_are_scored_and_reviewed_by_name_whatever_their_values(tmp_path, cli):
    ours = save_segments(tmp_path / "pred/1.seg.nrrd", GRID, {"rib": (1, box(6, 10)), "lung": (2, box(0, 4))})
    true = save_segments(tmp_path / "true/1.seg.nrrd", GRID, {"lung": (1, box(0, 4)), "rib": (2, box(6, 12))})
    assert dice(cli, ours, true) == dice(cli, ours.parent, true.parent) == {"lung": 1, "rib": 0.8}
    scan = save_as(tmp_path / "scans/1", "-dicom", 100 * box(0, 9), GRID).rename(tmp_path / "scans/1")
    worklist = folder_worklist(ours.parent, scan.parent, true.parent)
    assert worklist.label_names == {1: "rib", 2: "lung"}
    outcomes = loadCase(worklist, worklist.cases[0]).byOutcome[0].codes
    assert outcomes[4, 4].tolist() == [1, 1, 1, 1, 0, 0, 1, 1, 1, 1, 2, 2]


def test_overlapping_segments_are_each_scored_whole(tmp_path, cli):
    ours = save_segments(tmp_path / "pred/1.seg.nrrd", GRID, {"b": (1, box(4, 10))}, {"a": (1, box(0, 6))})
    for true, expected in (
        ([{"a": (1, box(0, 8))}, {"b": (1, box(4, 8))}], {"a": 12 / 14, "b": 0.8}),
        ([{"a": (1, box(0, 8))}, {"b": (1, box(6, 10))}], {"a": 12 / 14, "b": 0.8}),
    ):
        path = save_segments(tmp_path / "true/1.seg.nrrd", GRID, *true)
        assert dice(cli, ours, path) == dice(cli, ours.parent, path.parent) == pytest.approx(expected)
    path = save_segments(path, GRID, {"a": (1, box(0, 4)), "b": (2, box(4, 10))})
    assert dice(cli, ours, path) == dice(cli, ours.parent, path.parent) == pytest.approx({"a": 0.8, "b": 1})


def test_a_predicted_region_is_scored_against_the_labels_that_make_it_up(tmp_path, cli):
    ours = save_segments(tmp_path / "a.seg.nrrd", GRID, {"whole": (1, box(0, 8))}, {"core": (2, box(2, 4))})
    true = save_segments(
        tmp_path / "b.seg.nrrd", GRID, {"rim": (1, box(0, 8) ^ box(2, 4)), "core": (2, box(2, 4))}
    )
    assert dice(cli, ours, true, "--region", "both=1,2", "--region", "inner=2") == {"both": 1, "inner": 1}


def cohort_of(folder, *files):
    paths = [save_segments(folder / f"{at}.seg.nrrd", GRID, *layers) for at, layers in enumerate(files)]
    cohort = Cohort(folder, [Scan(path.name, "CT", path, path) for path in paths])
    add_segment_names(cohort)
    return cohort


def test_a_cohort_takes_names_and_regions_and_refuses_files_that_disagree(tmp_path):
    whole, core = {"whole": (1, box(1, 9))}, {"core": (2, box(3, 5))}
    cohort = cohort_of(tmp_path, [whole, core], [{"Whole": whole["whole"]}])
    assert (cohort.label_names, cohort.problems) == ({1: "whole", 2: "core"}, [])
    assert cohort.regions == {"whole": (1, 2), "core": (2,)}
    assert not cohort.warnings
    assert "not trained on" in cohort_of(tmp_path, [whole, {"core": (2, box(8, 11))}]).warnings[0]
    for other, cause in (
        ([{"core": (1, box(3, 5))}], "the label 1 is 'core', but 'whole' in"),
        ([{"core": (3, box(3, 5))}], "'core' is the label 3, but 2 in"),
        ([whole | {"core": (2, box(9, 11))}], "'core' lies outside 'whole'"),
    ):
        [problem] = cohort_of(tmp_path, [whole, core], other).problems
        assert cause in problem


def test_the_public_overlapping_file_equals_its_layers(public_data):
    path = public_data / "formats/slicerio/SegmentationOverlapping.seg.nrrd"
    layers, masks = sitk.GetArrayFromImage(sitk.ReadImage(str(path))).T, masks_of(read_labels(path))
    assert np.array_equal(masks["overlapping sphere"], layers[1] == 1)
    assert np.array_equal(masks["right lung"], layers[0] == 5) and (layers[0] * layers[1]).any()


def test_two_single_segments_are_paired_whatever_their_names(tmp_path, caplog):
    for folder in ("ours", "true"):
        (tmp_path / folder).mkdir()
    ours = save_segments(tmp_path / "ours/a.seg.nrrd", GRID, {"lesion": (3, box(2, 6))})
    true = save_segments(tmp_path / "true/a.seg.nrrd", GRID, {"Segment_1": (1, box(2, 6))})
    for rows in (evaluate(ours, true), evaluate_folder(ours.parent, true.parent)):
        assert [(row["label"], row["label_name"], row["dice"]) for row in rows] == [(1, "Segment_1", 1)]
    assert "'lesion', is scored as 'Segment_1'" in caplog.text

    # Where the cohort knows the name as another structure, finding it there is a mistake.
    save_segments(tmp_path / "true/b.seg.nrrd", GRID, {"lesion": (3, box(1, 4))})
    rows = evaluate_folder(ours.parent, true.parent, missing="skip")
    assert [row["outcome"] for row in rows] == ["missed", "false-positive"]


def test_files_with_no_label_in_common_are_told_so(tmp_path, caplog):
    write(ours := tmp_path / "a.nii", Volume(box(2, 6).astype(np.uint8) * 255, GRID))
    true = save_segments(tmp_path / "b.seg.nrrd", GRID, {"liver": (1, box(2, 6))})
    assert [row["dice"] for row in evaluate(ours, true)] == [0, None]
    assert f"{ours} has the labels 255, and {true} has 1 liver. They have none in common" in caplog.text
