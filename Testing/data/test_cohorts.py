import json
import shutil

import numpy as np
import pytest

import palettelab as pl
from palettelab.data.check import check_cohort
from palettelab.data.cohort import Scan
from palettelab.data.label_names import left_right_pairs
from palettelab.data.layouts import read_cohort
from phantoms import bids_cohort, phantom, save, stored_as


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def listed(path):
    return [
        (s.subject, s.contrast, s.image.name, s.labels and s.labels.name) for s in read_cohort(path).scans
    ]


def test_bids_scans_get_their_own_labels_before_shared_ones(tmp_path):
    scans = ("a_T1w", "a_ce-gad_T1w", "a_acq-fast_run-2_T2w")
    touch(
        tmp_path, *(f"sub-a/anat/sub-{name}.nii.gz" for name in scans), "sub-a/func/sub-a_task-rest_bold.nii"
    )
    touch(tmp_path, *(f"sub-007/ses-{n}/anat/sub-007_ses-{n}_T1w.nii" for n in (1, 2)))
    labels = ("a/anat/sub-a_dseg", "a/anat/sub-a_T1w_label-SC_seg", "007/ses-2/anat/sub-007_ses-2_dseg")
    touch(tmp_path, *(f"derivatives/manual/sub-{name}.nii.gz" for name in labels))
    assert [(subject, contrast, labels) for subject, contrast, _, labels in listed(tmp_path)] == [
        ("007", "T1w", None),
        ("007", "T1w", "sub-007_ses-2_dseg.nii.gz"),
        ("a", "T1w", "sub-a_T1w_label-SC_seg.nii.gz"),
        ("a", "acq-fast_T2w", "sub-a_dseg.nii.gz"),
        ("a", "ce-gad_T1w", "sub-a_dseg.nii.gz"),
    ]
    touch(tmp_path, "derivatives/automatic/sub-a/anat/sub-a_dseg.nii.gz")
    assert "several label files" in read_cohort(tmp_path).problems[0]


def test_a_brain_mask_is_not_taken_for_the_labels_beside_it(tmp_path):
    touch(tmp_path, "sub-a/anat/sub-a_T1w.nii", "derivatives/labels/sub-a/anat/sub-a_dseg.nii")
    touch(tmp_path, "derivatives/labels/sub-a/anat/sub-a_T1w_desc-brain_mask.nii")
    assert listed(tmp_path)[0][3] == "sub-a_dseg.nii"


def test_bids_weightings_are_contrasts_where_they_vary_and_strays_are_named(tmp_path):
    names = (
        "part-mag_T2w.nii",
        "part-phase_T2w.nii",
        "echo-1_T1w.nii",
        "defacemask.nii",
        "FLAIR.nrrd",
        "probseg.nii",
    )
    touch(
        tmp_path, *(f"sub-a/anat/sub-a_{name}" for name in names), "derivatives/labels/sub-b/sub-b_dseg.nii"
    )
    touch(tmp_path, "sub-a/anat/t2.nii")
    cohort = read_cohort(tmp_path)
    assert [scan.contrast for scan in cohort.scans] == ["FLAIR", "T1w", "part-mag_T2w", "part-phase_T2w"]
    assert "sub-b_dseg" in cohort.warnings[0] and "t2.nii" in cohort.warnings[1]


def test_nnunet_channels_are_contrasts(tmp_path):
    root = tmp_path / "Dataset001_X"
    touch(
        root,
        "imagesTr/c_01_0000.nii.gz",
        "imagesTr/c_01_0001.nii.gz",
        "labelsTr/c_01.nii.gz",
        "labelsTr/lone.nii.gz",
    )
    dataset = {
        "channel_names": {"0": "T1", "1": "T2"},
        "labels": {"background": 0, "a": 1},
        "file_ending": ".nii.gz",
    }
    (root / "dataset.json").write_text(json.dumps(dataset))
    assert listed(tmp_path) == [("c_01", f"T{n + 1}", f"c_01_000{n}.nii.gz", "c_01.nii.gz") for n in (0, 1)]
    assert read_cohort(root).label_names == {1: "a"}
    assert "lone.nii.gz" in read_cohort(root).problems[0]


@pytest.mark.parametrize(
    "text",
    [
        "subject,contrast,image,labels\n007,T1w,a/1.nii,a/s.nii\nb,T1w,2.nii,\n",
        "\ufeffMy cohort;;\r\n\r\nSubject ID; Contrast ;IMAGE;Mask\r\n"
        "007;T1w;a\\1.nii;a\\s.nii\r\n;;;\r\nb;t1w;2.nii",
        'labels\timage\tcontrast\tparticipant_id\n"a/s.nii"\ta/1.nii\tT1w\t007\n\t2.nii\tT1w\tb\n',
    ],
)
def test_a_table_is_read_however_it_was_saved(tmp_path, text):
    (tmp_path / "c.csv").write_text(text, "utf-8", newline="")
    assert read_cohort(tmp_path / "c.csv").scans == [
        Scan("007", "T1w", tmp_path / "a/1.nii", tmp_path / "a/s.nii"),
        Scan("b", "T1w", tmp_path / "2.nii", None),
    ]


def test_two_spellings_of_a_subject_are_one_person(tmp_path):
    (tmp_path / "c.csv").write_text(
        "subject,contrast,image\nM\u00fc 1,a,1.nii\nmu\u0308\xa01,b,2.nii", "utf-8"
    )
    assert {scan.subject for scan in read_cohort(tmp_path / "c.csv").scans} == {"M\u00fc 1"}


def test_check_lists_every_problem_at_once(tmp_path):
    root = bids_cohort(tmp_path, subjects=6)
    labels = sorted(root.glob("derivatives/labels/sub-*/anat/*"))
    (root / "sub-000/anat/sub-000_T1w.nii.gz").write_bytes(b"junk")
    save(labels[1], phantom()[0])
    save(labels[2], phantom()[1], np.diag([-2.0, 2, 2, 1]))
    stored_as(root / "sub-003/anat/sub-003_T2w.nii.gz", root / "sub-004/anat/sub-004_T2w.nii.gz", "LPI")
    save(root / "sub-005/anat/sub-005_T1w.nii.gz", np.ones((26, 30, 24), np.uint8))
    labels[3].unlink()
    checked = check_cohort(root)
    causes = [
        "000_T1w.*damaged",
        "001_dseg.*whole numbers",
        "002_dseg.*outside",
        "005_T1w.*same value",
        "004_T2w.*same scan",
    ]
    for cause in causes:
        with pytest.raises(pl.UserError, match=cause):
            checked.require_sound()
    assert sum("has no labels" in warning for warning in checked.warnings) == 2


@pytest.mark.parametrize(
    ("names", "pairs"),
    [
        (["liver", "right_kidney", "left_kidney"], [(3, 2)]),
        (["Caudate_L", "Caudate_R", "LeftLung", "RightLung"], [(1, 2), (3, 4)]),
        (["L1", "L2", "lesion"], []),
        (["left ventricle", "aorta"], None),
    ],
)
def test_sided_labels_are_paired_or_never_mirrored(names, pairs):
    assert left_right_pairs(range(1, len(names) + 1), dict(enumerate(names, 1))) == pairs


def test_several_unnamed_labels_are_never_mirrored():
    assert (left_right_pairs([1], {}), left_right_pairs([1, 2], {})) == ([], None)


def test_a_moved_cohort_has_the_same_digests(cohort, tmp_path):
    digests = [
        [i.content_digest for i in check_cohort(c).inspections]
        for c in (cohort, shutil.copytree(cohort, tmp_path / "c"))
    ]
    assert digests[0] == digests[1] and len(set(digests[0])) == 8


@pytest.mark.parametrize(
    ("name", "contrasts"),
    [
        ("lumbar_vertebrae", {"T2w": 17, "acq-water_PDw": 30}),
        ("sarcoma_ct_mr_pet", {"CT": 36, "T1w": 36, "pet": 36}),
        ("tcga_lgg", {"FLAIR": 36, "T1w": 36, "ce-gad_T1w": 36}),
        ("chaos_t2", {"T2SPIR": 20}),
    ],
)
def test_public_cohorts_are_sound(public_data, name, contrasts):
    summary = check_cohort(public_data / name).summary()
    # The sarcomas' three modalities were not registered anew, and a few draw a warning.
    warnings = [text for text in summary["warnings"] if "sarcoma" not in name or "misregistered" not in text]
    assert (summary["contrasts"], summary["errors"], warnings) == (contrasts, [], [])


def test_check_warns_of_a_mask_shared_by_misregistered_scans(tmp_path):
    root = bids_cohort(tmp_path, subjects=2)
    assert not check_cohort(root).warnings
    save(root / "sub-001/anat/sub-001_T2w.nii.gz", np.roll(phantom(1, contrast="T2w")[0], 4, axis=1))
    [warning] = check_cohort(root).warnings
    assert "sub-001_dseg" in warning and "misregistered" in warning


def test_a_decathlon_folder_has_the_voxels_of_its_split_copy(cohort, tmp_path):
    training = []
    for scan in read_cohort(cohort).only(["T1w"]).scans:
        name = f"{scan.subject}.nii.gz"
        channels = [pl.read(str(scan.image).replace("T1w.nii", f"{c}.nii")).array for c in ("T1w", "T2w")]
        save(tmp_path / "imagesTr" / name, np.stack(channels, axis=-1))
        (tmp_path / "imagesTr" / f"._{name}").write_bytes(b"resource fork")
        training.append({"image": f"./imagesTr/{name}", "label": str(scan.labels)})
    dataset = {"modality": {"0": "T1w", "1": "T2w"}, "labels": {"2035": "ball"}, "training": training}
    (tmp_path / "dataset.json").write_text(json.dumps(dataset))
    ours, theirs = check_cohort(tmp_path), check_cohort(cohort)
    assert ours.summary() == theirs.summary()
    for contrast in ("T2w", "T2w+T1w"):
        assert [i.content_digest for i in ours.cases(contrast)] == [
            i.content_digest for i in theirs.cases(contrast)
        ]
