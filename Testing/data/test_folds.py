"""Seeded properties of folds and held-out sets, and folds that users bring."""

import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import palettelab as pl
from palettelab.data.cohort import Cohort, Scan
from palettelab.data.folds import assign_folds, set_aside, set_aside_again
from palettelab.data.splits import Fold, read_splits
from palettelab.files.tables import pair_subjects

seeded = pytest.mark.parametrize("seed", range(25))


def some_scans(rng, prefix="s"):
    """Subjects with missing contrasts and up to three visits. The first eight have the contrast b."""
    return [
        Scan(f"{prefix}{n:03}", contrast, Path(f"{prefix}{n}{contrast}{visit}"), None)
        for n in range(rng.integers(8, 60))
        for contrast in "abc"
        if rng.random() < 0.6 or (n < 8 and contrast == "b")
        for visit in range(rng.integers(1, 4))
    ]


def subjects(scans):
    return {scan.subject for scan in scans}


@seeded
def test_folds_share_out_subjects_evenly_whatever_their_order_visits_and_other_contrasts(seed):
    rng = np.random.default_rng(seed)
    scans, count = some_scans(rng), int(rng.integers(2, 9))
    folds = assign_folds(scans, "b", count)
    assert set(folds) == subjects(scans)
    assert folds == assign_folds([scans[at] for at in rng.permutation(len(scans))], "b", count)
    assert folds == assign_folds({(s.subject, s.contrast): s for s in scans}.values(), "b", count)
    trained = [scan for scan in scans if scan.contrast == "b"]
    assert assign_folds(trained, "b", count).items() <= folds.items()
    for group in (scans, trained):
        sizes = Counter(folds[subject] for subject in subjects(group))
        assert set(sizes) == set(range(count)) and max(sizes.values()) - min(sizes.values()) <= 1


@seeded
def test_a_share_has_its_size_and_as_the_cohort_grows_nobody_changes_sides(seed):
    rng = np.random.default_rng(seed)
    scans, share = some_scans(rng), rng.uniform(0.05, 0.6)
    held = set_aside(scans, share, "test")
    assert held == set_aside(scans[::-1], share, "test") == set_aside_again(scans, share, set(), ())
    for wave in "tuv":
        assert len(held) == max(1, round(share * len(subjects(scans)))) and held <= subjects(scans)
        kept, used = held, subjects(scans) - held
        assert set_aside_again(scans, share, kept, used) == kept
        scans = scans + some_scans(rng, wave)
        held = set_aside_again(scans, share, kept, used)
        assert kept <= held and not held & used
    assert set_aside_again(scans, share / 2, held, subjects(scans) - held) == held
    larger = set_aside_again(scans, 0.9, held, subjects(scans) - held)
    assert held < larger and len(larger) == round(0.9 * len(subjects(scans)))


def splits(tmp_path, content, scans):
    (tmp_path / "splits.json").write_text(json.dumps(content))
    return read_splits(tmp_path / "splits.json", Cohort(tmp_path, scans))


@seeded
def test_folds_by_case_are_taken_exactly_when_no_subject_is_divided(tmp_path, seed):
    from sklearn.model_selection import GroupKFold

    rng = np.random.default_rng(seed)
    scans = some_scans(rng)
    cases, owners = np.array([[scan.image.name, scan.subject] for scan in scans]).T
    sides = list(GroupKFold(int(rng.integers(2, 6))).split(cases, groups=owners))
    content = [{"train": cases[a].tolist(), "val": cases[b].tolist()} for a, b in sides]
    assert splits(tmp_path, content, scans) == [Fold(set(owners[a]), set(owners[b])) for a, b in sides]
    moved = rng.choice([at for at, owner in enumerate(owners) if sum(owners == owner) > 1])
    fold = content[rng.integers(len(content))]
    for names in fold.values():
        names[:] = sorted(set(names) ^ {cases[moved]})
    with pytest.raises(pl.UserError, match=f"subject {owners[moved]} in both train and val, as"):
        splits(tmp_path, content, scans)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([{"train": ["001", "002"], "val": ["sub-002"]}], "fold 0 has the subject 002 in both"),
        ([{"train": [1], "val": [2]}, {"Train": [1], "Val": [3, 2]}], "folds 0 and 1 overlap"),
        ([{"train": ["001"], "val": ["004"]}], "'004' is neither a subject nor a case"),
        ([{"train": ["001"], "val": ["scan"]}], "'scan' is a case of several subjects"),
        ([{"train": ["001"], "val": []}], "expected a list of folds"),
        ({"train": ["001"], "val": ["002"]}, "expected a list of folds"),
    ],
)
def test_unsound_splits_are_refused(tmp_path, content, cause):
    scans = [Scan(f"00{n}", "CT", Path(f"p{n}/scan.nii"), None) for n in (1, 2, 3)]
    with pytest.raises(pl.UserError, match=f"splits.json: .*{re.escape(cause)}"):
        splits(tmp_path, content, scans)


def test_a_subject_without_its_zeros_is_known_only_where_that_is_beyond_doubt():
    assert pair_subjects(["7", "SUB-a"], ["007", "A"]) == {"7": "007", "SUB-a": "A"}
    assert pair_subjects(["7", "07", "sub-007"], ["007", "7"]) == {"7": "7", "sub-007": "007"}
    assert pair_subjects(["7", "007"], ["007"]) == {"007": "007"}
