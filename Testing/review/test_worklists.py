import json
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK

from image_files import save_segments
from palettelab.files import UserError
from palettelab.files.predictions import COLUMNS
from palettelab.files.tables import read_table, write_table
from palettelab.metrics import score
from palettelab.review import overlays
from palettelab.review.folders import folder_worklist
from palettelab.review.locate import Locator, missing_scans, remember_cohort
from palettelab.review.studies import Selection, Study
from palettelab.review.worklist import read_worklist
from PaletteSlicerLib.ReviewImages import loadCase, readLabels, readScan
from PaletteSlicerLib.ReviewLogic import ReviewRequest, createReview, exportReview, makeWorklist
from phantoms import phantom, save, stored_as
from review.simulated import AFFINE, NAMES, predicted, truth

STEADY = Selection(arm="Steady", contrast="t2w")


def edit_manifest(results, change):
    manifest = json.loads((results / "study.json").read_text())
    change(manifest)
    (results / "study.json").write_text(json.dumps(manifest))


def test_some_of_the_cases_are_a_random_sample_unless_the_worst_are_asked_for(results):
    def keys(**choices):
        return [case.key for case in makeWorklist(ReviewRequest(results, **choices)).cases]

    worst, shuffled = keys(), keys(order="random")
    assert keys(limit=5) == shuffled[:5] and set(shuffled[:5]) != set(worst[:5])
    assert keys(limit=5, order="worst") == worst[:5]


def test_a_study_is_listed_worst_first_with_its_other_contrasts(results):
    worklist = makeWorklist(ReviewRequest(results, selection=STEADY))
    assert [case.subject for case in worklist.cases[:3]] == ["Smith3", "Smith2", "Smith1"]
    assert worklist.label_names == NAMES
    assert [(name, path.name) for name, path in worklist.cases[0].others] == [
        ("T1w", "sub-Smith3_T1w.nii.gz")
    ]
    with pytest.raises(UserError, match=r"no arm 'stedy'\. Did you mean 'steady'"):
        Study(results).worklist(Selection(arm="stedy"))
    with pytest.raises(UserError, match="how certain"):
        worklist.arranged("uncertain")


def test_a_later_seed_is_reviewed_only_when_it_is_chosen(results):
    rows = [row.cells for row in read_table(results / "scores.csv", ["seed"])]
    write_table(results / "scores.csv", list(rows[0]), [*rows, *(row | {"seed": 7} for row in rows)])
    edit_manifest(
        results, lambda m: m["runs"].extend([r | {"seed": 7, "folder": "later"} for r in m["runs"]])
    )
    for seed, made in (("", {("0", "steady"), ("0", "shaky")}), ("7", {("7", "later")})):
        cases = Study(results).worklist(Selection("steady", against="shaky", seed=seed)).cases
        assert len(cases) == 8
        assert {(mask.seed, mask.file.parts[-3]) for case in cases for mask in case.masks} == made


def test_a_study_of_the_first_format_opens():
    worklist = makeWorklist(ReviewRequest(Path(__file__).parents[1] / "stored/format1/results"))
    assert [case.contrast for case in worklist.cases] == ["T2w", "T2w", "T1w", "T1w"]
    assert set(np.unique(loadCase(worklist, worklist.cases[-1]).byOutcome[0].codes)) == {0, overlays.AGREED}


def test_the_same_cases_resume_and_changed_segmentations_do_not(results):
    request = ReviewRequest(results, selection=STEADY, order="random")
    folder = createReview(request)
    assert createReview(request) == folder
    assert [case.key for case in read_worklist(folder).cases] == [c.key for c in makeWorklist(request).cases]
    save(read_worklist(folder).cases[0].masks[0].file, predicted(1, "shaky"), AFFINE)
    assert createReview(request) != folder


def test_regions_mappings_and_the_ignore_label_colour_what_was_scored(results):
    labels = truth(0)
    other = np.select([labels == 7, labels == 3], [1, 2]).astype(np.uint8)
    other[18:, 22:, 18:], other[0, 0, 0] = 4, 5
    save(results.parent / "other.nii.gz", other, AFFINE)

    def change(manifest):
        manifest.update(regions={"whole": [3, 7]}, ignore=9)
        manifest["scans"]["Smith0_T1w"].update(labels="../other.nii.gz", mapping=[[1, 3], [2, 7], [4, 9]])

    edit_manifest(results, change)
    rows = [{**row.cells, "label": "whole"} for row in read_table(results / "scores.csv", ["arm"])]
    write_table(results / "scores.csv", list(rows[0]), rows)
    worklist = Study(results).worklist(Selection(arm="shaky"))
    loaded = loadCase(worklist, worklist.cases[0])
    expected = np.select([labels == 7, labels == 3], [overlays.AGREED, overlays.MISSED])
    expected[18:, 22:, 18:] = 0
    assert np.array_equal(loaded.byOutcome[0].codes.T, expected)


@pytest.mark.parametrize("seed", range(5))
def test_colours_and_dice_agree_with_the_scores(seed):
    mask, reference = np.random.default_rng(seed).choice(np.uint16([0, 0, 2, 300]), (2, 6, 7, 8))
    scores = score(mask, reference, (1, 1, 1))
    assert overlays.mean_dice(mask, reference) == pytest.approx(np.mean([one["dice"] for one in scores]))
    for record in scores:
        codes = overlays.by_outcome(mask, reference, [[record["label"]]]).codes
        _, agreed, missed, extra = np.bincount(codes.ravel())
        assert 2 * agreed / (2 * agreed + missed + extra) == pytest.approx(record["dice"])
        assert agreed / (agreed + missed) == pytest.approx(record["sensitivity"])


def test_lesions_start_with_the_references_and_each_centre_is_inside():
    reference, mask = np.zeros((2, 20, 20, 20), np.uint8)
    reference[2, 2:9, 2:9], reference[2, 3:8, 3:8] = 1, 0  # a ring, whose centroid is outside it
    reference[15, 1, 1] = mask[15, 1:3, 1] = mask[8:14, 10:18, 10:18] = 1
    ring, dot, blob = map(tuple, overlays.lesion_centres([mask], reference, 0))
    assert reference[ring] and ring[0] == 2 and dot == (15, 1, 1) and mask[blob] and blob[1] > 9
    assert overlays.lesion_centres([mask * 0], None, 0) == []


def test_moved_scans_are_found_once_and_remembered(results, tmp_path):
    copied = shutil.move(results, tmp_path / "copied")
    cohort = shutil.move(results.parent / "cohort", tmp_path / "renamed")
    assert len(missing_scans(copied)) == 12
    with pytest.raises(UserError, match="scans are not here"):
        remember_cohort(copied, cohort / "sub-Smith0" / "anat")
    assert remember_cohort(copied, cohort) == missing_scans(copied) == []
    stored = "sub-Smith2/anat/sub-Smith2_T1w.nii.gz"
    assert Locator(copied)(f"../cohort/{stored}") == cohort / stored
    assert all(case.reference.is_file() for case in Study(copied).worklist(STEADY).cases)


def test_predictions_come_least_certain_first_and_find_moved_scans(results):
    cohort, folder, rows = results.parent / "cohort", results.parent / "predicted", []
    for number, doubt in enumerate([0.2, 0.7, None]):
        name = f"sub-Smith{number}_T1w"
        save(folder / f"{name}_pred.nii.gz", predicted(number, "steady"), AFFINE)
        image = rf"D:\scans\sub-Smith{number}\anat\{name}.nii.gz"
        row = {"prediction": f"{name}_pred.nii.gz", "image": image, "case_uncertainty": doubt}
        rows += [{**row, "label": value, "label_name": text} for value, text in NAMES.items()]
    write_table(folder / "volumes.csv", COLUMNS, rows)
    with pytest.raises(UserError, match=r"line 3: the scan .* is not there"):
        folder_worklist(folder)
    worklist = makeWorklist(ReviewRequest(folder, cohort))
    assert [case.subject for case in worklist.cases] == ["sub-Smith1", "sub-Smith0", "sub-Smith2"]
    assert worklist.label_names == NAMES and worklist.cases[0].others[0][0] == "T2w"
    scored = makeWorklist(ReviewRequest(folder, cohort, references=cohort))
    assert [case.subject[-1] for case in scored.cases] == list("210") and scored.cases[2].masks[0].dice == 1


@pytest.mark.parametrize(
    ("scans", "masks", "folders"),
    [
        (["{}.nii.gz"], "{}_seg.nii.gz", [""]),
        (["{}_t1.nii", "{}_t2.nii"], "{}-mask.seg.nrrd", [""]),
        (["{}/t1.nii.gz", "{}/t2.nii.gz"], "{}/seg.nii.gz", [""]),
        (["images/{}_0000.nii.gz", "images/{}_0001.nii.gz"], "labels/{}.nii.gz", ["labels", "images"]),
        (["images/{}.mha"], "labels/{}.mha", ["labels", "images"]),
        (["sub-{0}/anat/sub-{0}_T1w.nii.gz"], "derivatives/labels/sub-{0}/anat/sub-{0}_dseg.nii.gz", [""]),
    ],
)
def test_any_folder_is_matched_by_its_names(tmp_path, scans, masks, folders):
    for name in ("p1", "p10"):
        for pattern in (*scans, masks):
            (tmp_path / pattern.format(name)).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / pattern.format(name)).touch()
    cases = folder_worklist(*(tmp_path / folder for folder in folders)).cases
    found = {case.masks[0].file: [case.image, *(path for _, path in case.others)] for case in cases}
    assert found == {
        tmp_path / masks.format(n): [tmp_path / one.format(n) for one in scans] for n in ("p1", "p10")
    }
    assert {case.subject.removeprefix("sub-") for case in cases} == {"p1", "p10"}


def _touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    ("names", "contrasts"),
    [
        (["{}_pre.nii", "{}_post.nii", "{}_seg.nii"], ["scan", "scan 2"]),
        ([f"{visit}/{{}}_{end}.nii" for visit in "ab" for end in ("t1", "t2", "seg")], ["t1", "t2"]),
        ([f"{visit}/{{}}{end}.nii" for visit in "ab" for end in ("", "_seg")], ["scan"]),
        (["{}/pre.nii", "{}/post.nii", "{}/seg.nii"], ["post", "pre"]),
    ],
)
def test_a_patients_name_is_never_a_contrast_which_an_export_would_keep(tmp_path, names, contrasts):
    _touch(tmp_path, *(name.format(patient) for name in names for patient in ("Doe", "Roe")))
    for case in folder_worklist(tmp_path).cases:
        assert [case.contrast, *(name for name, _ in case.others)] == contrasts


def test_the_segment_tabs_saved_results_find_their_scans_and_not_their_maps(tmp_path):
    scans = {"p palette": "p", "p palette_1": "p", "p 2 my model": "p 2", "p b palette": "p b"}
    for name, scan in scans.items():
        _touch(tmp_path, f"{name}.seg.nrrd", f"{name} uncertainty.nrrd", f"{scan}.nrrd")
    cases = folder_worklist(tmp_path).cases
    assert {case.scan: (case.image.stem, case.others) for case in cases} == {
        f"{name}.seg": (scan, ()) for name, scan in scans.items()
    }
    _touch(tmp_path, "p 3.seg.nrrd")
    with pytest.raises(UserError, match=r"p 3\.seg\.nrrd: no scan"):
        folder_worklist(tmp_path)


def test_dice_matches_segments_by_name_as_the_colours_do(tmp_path):
    labels = truth(0)
    save(tmp_path / "masks/p.nii.gz", labels, AFFINE)
    (tmp_path / "drawn").mkdir()
    for path, (one, two) in {"masks/p.seg.nrrd": (1, 2), "drawn/p.seg.nrrd": (2, 1)}.items():
        save_segments(tmp_path / path, AFFINE, {"ball": (one, labels == 7), "speck": (two, labels == 3)})
    [case] = makeWorklist(ReviewRequest(tmp_path / "masks", references=tmp_path / "drawn")).cases
    assert case.masks[0].dice == 1


def test_segments_drawn_in_another_order_get_one_value_in_the_review(tmp_path):
    labels = truth(0)
    for name, (one, two) in {"p": (1, 2), "q": (2, 1)}.items():
        save(tmp_path / f"{name}.nii.gz", labels, AFFINE)
        segments = {"ball": (one, labels == 7), "speck": (two, labels == 3)}
        save_segments(tmp_path / f"{name}.seg.nrrd", AFFINE, segments)
    exportReview(ReviewRequest(tmp_path), tmp_path / "reviews/sent")
    for worklist in map(read_worklist, (createReview(ReviewRequest(tmp_path)), tmp_path / "reviews/sent")):
        assert worklist.label_names == {1: "ball", 2: "speck"}
        for case in worklist.cases:
            assert np.array_equal(loadCase(worklist, case).masks[0].T, (labels == 7) + 2 * (labels == 3))


def test_a_segmentation_without_a_scan_is_named(tmp_path):
    for name in ("a.nii", "a_seg.nii", "b_seg.nii"):
        (tmp_path / name).touch()
    with pytest.raises(UserError, match=r"b_seg\.nii: no scan"):
        folder_worklist(tmp_path)


def test_labels_are_matched_in_the_world_and_bad_files_are_named(tmp_path):
    image, labels = phantom()
    scan = readScan(save(tmp_path / "scan.nii.gz", image, AFFINE))
    assert np.allclose(scan.ijkToRas, AFFINE)
    turned = stored_as(save(tmp_path / "labels.nii", labels, AFFINE), tmp_path / "turned.nii.gz", "SPR")
    SimpleITK.WriteImage(SimpleITK.ReadImage(turned), tmp_path / "turned.nrrd")
    assert np.array_equal(readLabels(tmp_path / "turned.nrrd", scan).T, labels)
    far = save(tmp_path / "far.nii.gz", labels, nib.affines.from_matvec(np.eye(3), [900, 0, 0]))
    with pytest.raises(UserError, match="outside the scan"):
        readLabels(far, scan)
    with pytest.raises(UserError, match="not whole numbers"):
        readLabels(tmp_path / "scan.nii.gz", scan)
    for path in (tmp_path / "scan.nii.gz", tmp_path / "labels.nii"):
        path.write_bytes(path.read_bytes()[:9000])
        with pytest.raises(UserError, match=f"{path.name}: the file is damaged"):
            readScan(path)
