import pytest

from palettelab.data.channels import stack_channels
from palettelab.data.layouts import read_cohort


def listed(tmp_path, *rows):
    (tmp_path / "c.csv").write_text("\n".join(["subject,contrast,image,labels", *rows]))
    return read_cohort(tmp_path / "c.csv")


def test_a_subject_is_one_person_with_or_without_the_bids_prefix(tmp_path):
    cohort = listed(tmp_path, "sub-01,T1w,a.nii,m.nii", "01,T2w,b.nii,m.nii")
    assert {scan.subject for scan in cohort.scans} == {"sub-01"}


@pytest.mark.parametrize(
    ("image", "labels"),
    [
        ("ses-{v}_{c}.nii", ""),
        ("{c}{v}.nii", "mask{v}.nii"),
        ("visit{v}/{c}.nii", "{v}{c}.nii"),
        ("ses-{v}/anat/{c}.nii", "m.nii"),
    ],
)
def test_a_channel_never_comes_from_another_visit(tmp_path, image, labels):
    scans = [(1, "T1w"), (1, "T2w"), (2, "T1w"), (3, "T2w"), (3, "T1w")]
    for chosen in (scans, scans[:3]):
        cohort = listed(tmp_path, *(f"s,{c},{image},{labels}".format(v=v, c=c) for v, c in chosen))
        pairs = [(case.image, *case.channels) for case in stack_channels(cohort, ["T1w", "T2w"])]
        visits = [v for v, c in chosen if c == "T2w"]
        assert pairs == [tuple(tmp_path / image.format(v=v, c=c) for c in ("T1w", "T2w")) for v in visits]
