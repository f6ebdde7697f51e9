"""Cohorts as challenges publish them and people keep them. Only the names matter here."""

import json
from pathlib import Path

import pytest

import palettelab as pl
from palettelab.data.channels import stack_channels
from palettelab.data.layouts import read_cohort


def cohort_of(root, names, **dataset):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    if dataset:
        (root / "dataset.json").write_text(json.dumps(dataset))
    return read_cohort(root)


def rows(cohort):
    assert not cohort.problems
    name = cohort.file_name
    return sorted(
        f"{name(s.image)} {s.subject} {s.contrast} {name(s.labels) if s.labels else '-'}"
        for s in cohort.scans
    )


# Each line is an image, its subject, its contrast and its labels.
FOLDERS = {
    "same names": """
        images/007.nii.gz 007 scan labels/007.nii.gz
        images/amos_0001.nii.gz amos_0001 scan labels/amos_0001.nii.gz
        images/case_1.nii case_1 scan labels/case_1.nrrd
        images/case_10.nii case_10 scan -
        images/lesion_3.nii lesion_3 scan labels/lesion_3.nii""",
    "other words": """
        Images/p1_img.mha p1 scan Masks/P1_mask.mha
        Images/p2.nii p2 scan Masks/p2_liver.seg.nrrd
        Images/img0003.nii img0003 scan Masks/label0003.nii""",
    "contrasts and visits": """
        images/p1_T1.nii p1 T1 labels/p1_seg.nii
        images/p1_T1_ce.nii p1 T1_ce labels/p1_seg.nii
        images/p1_FLAIR.nii p1 FLAIR labels/p1_flair_seg.nii
        images/p2_visit1_T1.nii p2 T1 labels/p2_visit1.nii
        images/p2_visit2_T1.nii p2 T1 -
        images/CT_p3.nii p3 CT labels/p3.nii
        images/sub-04_ses-a_T1.nii 04 T1 labels/sub-04_ses-a_dseg.nii""",
    "visits after contrasts": """
        p1_FLAIR_20240501.nii p1 FLAIR p1_seg_20240501.nii
        p1_T1_20240501.nii p1 T1 p1_seg_20240501.nii
        p1_FLAIR_20250102.nii p1 FLAIR -
        p2_FLAIR_v2.nii p2 FLAIR p2_v2_mask.nii""",
    "unknown contrasts": """
        images/1_fat.nii 1 fat labels/1.nii
        images/1_water.nii 1 water labels/1.nii
        images/2_fat.nii 2 fat labels/2_fat.nii
        images/2_water.nii 2 water -""",
    "a folder for each contrast": """
        images/T1/alice.nii alice T1 labels/alice.nii
        images/T2/alice.nii alice T2 labels/alice.nii
        images/T2/bob.nii bob T2 labels/bob.nii""",
    "channels": """
        imagesTr/la_0000.nii la channel-0 labelsTr/la.nii
        imagesTr/la_0001.nii la channel-1 labelsTr/la.nii""",
    "loose and unlabelled": """
        case_0000.nii case_0000 scan -
        case_0001.nii case_0001 scan -""",
    "loose with labels": """
        volume-1.nii volume-1 scan segmentation-1.nii
        a_T2w.nii a T2w a_T2w_seg.nii""",
    "a folder for each subject": """
        case_00000/imaging.nii.gz case_00000 scan case_00000/segmentation.nii.gz
        patient001/patient001_frame01.nii patient001 scan patient001/patient001_frame01_gt.nii
        patient001/patient001_frame12.nii patient001 scan patient001/patient001_frame12_gt.nii
        train/p7/baseline/t2.nii p7 t2 train/p7/baseline/mask.nii
        train/p7/followup/t2.nii p7 t2 train/p7/followup/mask.nii""",
    "a folder for each site": """
        center1/p01/t1.nii p01 t1 center1/p01/seg.nii
        center1/p02/t1.nii p02 t1 center1/p02/seg.nii
        Site_2/p01/t1.nii p01 t1 Site_2/p01/seg.nii""",
    "one subject": "p1/FLAIR.nii p1 FLAIR p1/lesions.nii",
}


@pytest.mark.parametrize("kind", FOLDERS)
def test_plain_folders(tmp_path, kind):
    lines = sorted(line.strip() for line in FOLDERS[kind].strip().splitlines())
    names = [line.split()[at] for line in lines for at in (0, 3) if line.split()[at] != "-"]
    litter = [str(Path(name).with_name(f"._{Path(name).name}")) for name in names]
    cohort = cohort_of(
        tmp_path, [*names, *litter, "README.txt", "out/a_pred.nii", "o/volumes.csv", "o/b.nii"]
    )
    assert rows(cohort) == lines and not cohort.warnings


@pytest.mark.parametrize(
    "visits", ["MR1 MR2", "MR_d0129 MR_d2430", "bl m12", "baseline fu1", "20240501 20250102", "tp1 tp2"]
)
def test_a_persons_visits_are_one_subject_with_their_own_labels_and_channels(tmp_path, visits):
    cases = [f"{subject}_{visit}" for subject in ("OAS2_0001", "002_S_0413") for visit in visits.split()]
    names = [f"{case}_{end}.nii" for case in cases for end in ("T1", "FLAIR", "seg")]
    cohort = cohort_of(tmp_path, names)
    assert {scan.subject for scan in cohort.scans} == {"OAS2_0001", "002_S_0413"} and not cohort.warnings
    stacked = stack_channels(cohort, ["T1", "FLAIR"])
    assert sorted(path.name for s in stacked for path in (s.image, *s.channels, s.labels)) == sorted(names)
    assert all(s.channels[0].name[:-9] == s.image.name[:-6] == s.labels.name[:-7] for s in stacked)


def test_a_contrast_that_a_visit_lacks_is_not_taken_from_another(tmp_path):
    names = ["p1_visit1_T1", "p1_visit2_FLAIR", "p2_visit1_run1_T1", "p2_visit1_run2_FLAIR"]
    cohort = cohort_of(tmp_path, [f"{name}.nii" for name in names])
    assert [case.subject for case in stack_channels(cohort, ["T1", "FLAIR"])] == ["p2"]


@pytest.mark.parametrize(
    ("names", "doubted"),
    [
        ("p1_scan1 p1_scan2 p2_scan1 p2_scan2", "p1_scan1 and p1_scan2"),
        ("p1 p1_2 p2", "p1 and p1_2"),
        ("site1_01 site1_02 site1_03 site2_01", ""),
        ("case_1 case_2 m12 20240501 case_20240502", ""),
    ],
)
def test_names_that_may_be_visits_stay_subjects_and_are_pointed_out(tmp_path, names, doubted):
    cohort = cohort_of(tmp_path, [f"{name}.nii" for name in names.split()])
    assert {scan.subject for scan in cohort.scans} == set(names.split())
    assert [doubted in warning for warning in cohort.warnings] == [True] * bool(doubted)


def test_what_a_plain_folder_leaves_in_doubt_is_named(tmp_path):
    names = ["images/1.nii", "images/2.nii", "labels/1_liver.nii", "labels/1_spleen.nii", "labels/3.nii"]
    cohort = cohort_of(tmp_path, [*names, "images/002.nii"])
    assert "1.nii: several label files fit" in cohort.problems[0]
    assert "3.nii: fits no scan" in cohort.warnings[1] and "002 and 2" in cohort.warnings[2]
    assert not cohort_of(tmp_path / "knees", ["images/1_left.nii", "labels/1_right.nii"]).labelled
    (tmp_path / "list.csv").write_text("subject,contrast,image\nx,CT,images/1.nii")
    assert rows(read_cohort(tmp_path)) == ["images/1.nii x CT -"]
    with pytest.raises(pl.UserError, match="holds no image"):
        cohort_of(tmp_path / "empty", ["notes.txt"])


@pytest.mark.parametrize(
    ("cases", "subjects", "enhancing"),
    [
        (["HGG/Brats18_2013_10_1", "LGG/Brats18_TCIA10_130_1"], ["Brats18_2013_10", "Brats18_TCIA10_130"], 4),
        (["HGG/BraTS19_CBICA_AAB_1", "HGG/BraTS19_CBICA_AAB_2"], ["BraTS19_CBICA_AAB"], 4),
        (["Data2020/BraTS20_Training_001"], ["BraTS20_Training_001"], 4),
        (["BraTS2021_00000", "BraTS2021_00002"], ["BraTS2021_00000", "BraTS2021_00002"], 4),
        (["BraTS-GLI-00008-000", "BraTS-GLI-00008-001"], ["BraTS-GLI-00008"], 3),
    ],
)
def test_brats_visits_are_one_subject_with_their_own_labels_and_channels(
    tmp_path, cases, subjects, enhancing
):
    gap, contrasts = ("_", "flair t1 t1ce t2") if enhancing == 4 else ("-", "t1c t1n t2f t2w")
    names = [f"{c}/{Path(c).name}{gap}{end}.nii.gz" for c in cases for end in (*contrasts.split(), "seg")]
    cohort = cohort_of(tmp_path, names)
    assert sorted({scan.subject for scan in cohort.scans}) == subjects
    assert cohort.label_names[enhancing] == "enhancing tumour" and not cohort.problems + cohort.warnings
    stacked = stack_channels(cohort, contrasts.split())
    assert [{p.parent for p in (s.image, s.labels, *s.channels)} for s in stacked] == [
        {tmp_path / case} for case in cases
    ]


def test_a_contrast_that_a_brats_visit_lacks_is_not_taken_from_another(tmp_path):
    ends = ("8-000-t1c", "8-001-t2f", "9-000-t1c", "9-000-t2f")
    cohort = cohort_of(tmp_path, [f"BraTS-GLI-0000{end}.nii" for end in ends])
    assert [case.subject for case in stack_channels(cohort, ["t1c", "t2f"])] == ["BraTS-GLI-00009"]


def test_the_misnamed_labels_of_brats_2020_are_found(tmp_path):
    names = ["BraTS20_Training_355_t1.nii", "W39_1998.09.19_Segm.nii"]
    [scan] = cohort_of(tmp_path, [f"BraTS20_Training_355/{name}" for name in names]).scans
    assert [scan.image.name, scan.labels.name] == names


def test_the_decathlon_lists_its_cases_and_a_4d_image_is_its_channels(tmp_path):
    description = {
        "modality": {"0": "T2", "1": "ADC"},
        "labels": {"0": "background", "1": "PZ", "2": "TZ"},
        "training": [{"image": "./imagesTr/prostate_00.nii.gz", "label": "./labelsTr/prostate_00.nii.gz"}],
        "test": ["./imagesTs/prostate_08.nii.gz"],
    }
    names = [f"imagesTr/{name}.nii.gz" for name in ("prostate_00", "._prostate_00", "prostate_01")]
    cohort = cohort_of(tmp_path / "Task05", names, **description)
    assert rows(read_cohort(tmp_path)) == [
        "imagesTr/prostate_00.nii.gz@0 prostate_00 T2 labelsTr/prostate_00.nii.gz",
        "imagesTr/prostate_00.nii.gz@1 prostate_00 ADC labelsTr/prostate_00.nii.gz",
    ]
    assert cohort.label_names == {1: "PZ", 2: "TZ"}
    assert len(cohort.warnings) == 1 and "prostate_01.nii.gz: left out" in cohort.warnings[0]
    split = [f"imagesTr/prostate_00_000{n}.nii.gz" for n in (0, 1)]
    first_nnunet = cohort_of(tmp_path / "v1", split, **description)
    assert [row.split()[:3] for row in rows(first_nnunet)] == [
        [split[0], "prostate_00", "T2"],
        [split[1], "prostate_00", "ADC"],
    ]
    with pytest.raises(pl.UserError, match="holds several datasets"):
        read_cohort(tmp_path)


def test_a_list_may_give_a_file_for_each_channel(tmp_path):
    images, channels = ["p1/a.nii", "p1\\b.nii"], {"0": "A", "1": "B"}
    for listing in (
        {"modality": channels, "training": [{"image": images, "label": "p1/s.nii"}]},
        {"channel_names": channels, "dataset": {"p1": {"images": images, "label": "p1/s.nii"}}},
    ):
        assert rows(cohort_of(tmp_path, [], **listing)) == [
            "p1/a.nii p1 A p1/s.nii",
            "p1/b.nii p1 B p1/s.nii",
        ]


def test_nnunet_cases_that_are_named_as_visits_share_a_subject(tmp_path):
    cases = [
        "BraTS-GLI-00008-000",
        "BraTS-GLI-00008-001",
        "BraTS-GLI-00009-000",
        "sub-1_ses-a",
        "sub-1_ses-b",
    ]
    names = [*(f"imagesTr/{case}_0000.nrrd" for case in cases), "imagesTs/new_0000.nrrd"]
    labels = {"background": 0, "a": 1.0, "Ignore": "2"}
    cohort = cohort_of(tmp_path, names, Channel_Names={"0": "T1"}, labels=labels)
    assert [scan.subject for scan in cohort.scans] == [*["BraTS-GLI-00008"] * 2, cases[2], *["sub-1"] * 2]
    assert (cohort.label_names, cohort.ignore, cohort.labelled) == ({1: "a"}, 2, [])
    assert rows(read_cohort(tmp_path / "imagesTs")) == ["new_0000.nrrd new T1 -"]


def test_bids_visits_and_runs_keep_to_their_own_labels(tmp_path):
    scans = ["ses-1_run-01_T1w", "ses-1_run-02_T1w", "ses-1_FLAIR", "ses-2_T1w", "ses-3_FLAIR"]
    labels = ["ses-1_run-1_T1w_dseg", "ses-1_dseg", "ses-2_dseg"]
    names = [f"sub-007/{name[:5]}/anat/sub-007_{name}.nii" for name in scans]
    names += [f"derivatives/labels/sub-007/{name[:5]}/anat/sub-007_{name}.nii" for name in labels]
    cohort = cohort_of(tmp_path, [*names, "sub-007_ses-4/sub-007_T1w.nii"])
    assert {scan.subject for scan in cohort.scans} == {"007"} and not cohort.problems + cohort.warnings
    found = {scan.image.name[8:-4]: scan.labels and scan.labels.name[8:-4] for scan in cohort.scans}
    assert [found[name] for name in scans] == [labels[0], labels[1], labels[1], labels[2], None]
    moved = cohort_of(tmp_path, ["sub-008/anat/sub-007_ses-5_T1w.nii"])
    assert "folder of another subject" in moved.problems[0]


def test_a_dicom_series_is_one_scan(tmp_path):
    series = [f"{folder}/{n}.dcm" for folder in ("p1/t1_mprage", "p1/FLAIR sag", "p2/CT") for n in (1, 2)]
    assert rows(cohort_of(tmp_path, [*series, "p2/Segmentation.seg.nrrd"])) == [
        "p1/FLAIR sag p1 FLAIR -",
        "p1/t1_mprage p1 t1-mprage -",
        "p2/CT p2 CT p2/Segmentation.seg.nrrd",
    ]
    with pytest.raises(pl.UserError, match="this is one image"):
        read_cohort(tmp_path / "p2/CT")
