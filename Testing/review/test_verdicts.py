import gzip
import random
import shutil
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import SimpleITK
from scipy.stats import binomtest
from sklearn.metrics import cohen_kappa_score

from palettelab.data.layouts import read_cohort
from palettelab.files import UserError
from palettelab.files.tables import read_table
from palettelab.review.agreement import kappa, share
from palettelab.review.blinding import read_key
from palettelab.review.merge import merge
from palettelab.review.studies import Selection
from palettelab.review.verdicts import GRADES, Mark, Verdict, Verdicts
from palettelab.review.worklist import Case, Mask, Worklist, read_worklist, write_worklist
from PaletteSlicerLib.ReviewImages import loadCase, readScan
from PaletteSlicerLib.ReviewLogic import ReviewRequest, Sitting, createReview, exportReview, makeWorklist
from phantoms import save
from review.simulated import AFFINE, NAMES, predicted, simulated_study, truth

PAIRED = Selection(arm="steady", against="shaky")


def test_every_change_is_on_disk_and_can_be_undone_in_a_later_sitting(results):
    folder = createReview(ReviewRequest(results))
    cases, chance, states = read_worklist(folder).cases, random.Random(0), [{}]
    for step in range(25):
        verdicts = Verdicts(folder, chance.choice(["Dr. Ö/../x", " dr. ö/../X"]))
        verdict = Verdict((chance.choice(GRADES),), "", f"={step}", (Mark("false", 0, (1.0, 2.0, 3.0)),))
        verdicts.record(chance.choice(cases[:4]), verdict)
        states.append(verdicts.given)
    assert Sitting(folder, "Dr. Ö/../x").index == 4 and Sitting(folder, "Dr Ö x").index == 0
    while states:
        verdicts = Verdicts(folder, "Dr. Ö/../x")
        assert verdicts.given == states.pop() and bool(verdicts.undo()) == bool(states)
    verdicts.path.write_text(verdicts.path.read_text().replace('"history"', '"story"'))
    with pytest.raises(UserError, match="damaged"):
        Verdicts(folder, "Dr. Ö/../x")


def test_an_export_gives_away_neither_patient_nor_arm(results, tmp_path):
    key = exportReview(ReviewRequest(results, selection=PAIRED), tmp_path / "out")
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    for path in files:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for secret in ("Smith", "steady", "shaky", "runs", "Übung", "1961"):
            assert secret.encode() not in content + path.name.encode(), (path, secret)
    assert len({path.stat().st_mtime for path in files}) == 1 and key.parent == tmp_path
    coded, true = read_worklist(shutil.move(tmp_path / "out", tmp_path / "sent")), read_key(key)
    masks = [mask for case in coded.cases for mask in case.masks]
    assert len({mask.file.stat().st_size for mask in masks}) == 1
    assert len({gzip.decompress(mask.file.read_bytes())[:352] for mask in masks}) == 1
    assert all(mask == Mask(mask.file) for mask in masks)
    assert sum(case.masks[0].arm == "steady" for case in true.cases) == 4
    for shown, case in zip(coded.cases, true.cases, strict=True):
        assert np.allclose(nib.load(shown.image).affine, AFFINE)
        assert np.array_equal(nib.load(shown.image).dataobj, nib.load(case.image).dataobj)
        for labels, mask in zip(loadCase(coded, shown).masks, case.masks, strict=True):
            assert np.array_equal(labels.T, predicted(int(case.subject[-1]), mask.arm))
    with pytest.raises(UserError, match=r"out\.key\.json: already exists"):
        exportReview(ReviewRequest(results), tmp_path / "out")


def test_two_sources_of_one_name_are_not_merged_into_one(tmp_path):
    for site, number in (("a", 0), ("b", 1)):
        results = simulated_study(tmp_path / site, subjects=1)
        save(results / "runs/steady/predictions/Smith0_T1w.nii.gz", truth(number), AFFINE)
        folder = createReview(ReviewRequest(results, selection=Selection(arm="steady")))
        for case in read_worklist(folder).cases:
            Verdicts(folder, "one rater").record(case, Verdict((GRADES[number],)))
    with pytest.raises(UserError, match="reviews apart"):
        merge(tmp_path, tmp_path / "merged")


def test_a_failed_export_leaves_nothing(results, tmp_path):
    next(results.rglob("Smith2_T1w.nii.gz")).write_text("not an image")
    with pytest.raises(UserError, match="Smith2_T1w"):
        exportReview(ReviewRequest(results), tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["Übung"]


def test_returned_folders_merge_under_their_true_names(results, tmp_path):
    key = exportReview(ReviewRequest(results, selection=PAIRED), tmp_path / "out")
    given = {"Ann": [], "=Bob": []}
    for rater, grades in given.items():
        sitting = Sitting(shutil.copytree(tmp_path / "out", tmp_path / "back" / rater), rater)
        for index, case in enumerate(read_key(key).cases):
            arms, number = [mask.arm for mask in case.masks], int(case.subject[-1])
            own = [number // 2 * (1 + (rater == "Ann")) if arm == "steady" else 3 for arm in arms]
            grades += own
            sitting.moveTo(index)
            mark = Mark("missed", arms.index("shaky"), (1, 2, 3))
            sitting.record(
                Verdict(tuple(GRADES[g] for g in own), "AB"[arms.index("steady")], "=1+1", (mark,))
            )
    sitting.saveCorrection(readScan(sitting.case.image), truth(number).T)
    shutil.copytree(tmp_path / "back/Ann", tmp_path / "back/Ann again")
    with pytest.raises(UserError, match="is coded"):
        merge(tmp_path / "back", tmp_path / "merged")
    tables = merge(tmp_path / "back", tmp_path / "merged", key)
    rows = read_table(tmp_path / "merged/verdicts.csv", ["arm"])
    assert len(rows) == 32 and "'=1+1" in (tmp_path / "merged/verdicts.csv").read_text()
    assert {(row["arm"], row["preferred"], row["missed_lesions"]) for row in rows} == {
        ("steady", "this", "0"),
        ("shaky", "other", "1"),
    }
    found = [
        (row["arm"], row["contrast"], row["subjects"], row["acceptance"]) for row in tables["acceptance.csv"]
    ]
    assert found == [
        (arm, c, 4, rate) for arm, rate in (("shaky", 0), ("steady", 0.75)) for c in ("T1w", "T2w")
    ]
    assert [(row["arm"], row["preference"], row["worse"]) for row in tables["preference.csv"]] == [
        ("shaky", 0, 8)
    ] * 2
    [agreement] = tables["agreement.csv"]
    assert agreement["kappa"] == pytest.approx(cohen_kappa_score(*given.values()))
    assert agreement["acceptance_kappa"] == pytest.approx(cohen_kappa_score(*np.less([*given.values()], 2)))
    [scan] = read_cohort(next((tmp_path / "merged").glob("*/cohort.csv"))).scans
    assert (scan.subject, scan.image.resolve()) == (case.subject, case.image)
    assert np.array_equal(scan.load()[1].array, truth(number))


def test_an_image_that_is_later_called_bad_loses_its_preference(results, tmp_path):
    folder = createReview(ReviewRequest(results, selection=PAIRED, limit=1))
    Sitting(folder, "Ann").record(Verdict(GRADES[:2], "A"))
    later = Sitting(shutil.copytree(folder, folder.with_name("later")), "Ann")
    later.record(later.verdict.graded(GRADES[-1], 0))
    tables = merge(folder.parent, tmp_path / "merged")
    assert {row["grade"] for row in tables["verdicts.csv"]} == {
        "bad image"
    } and "preference.csv" not in tables


@pytest.mark.parametrize("seed", range(5))
def test_kappa_and_intervals_agree_with_scikit_learn_and_scipy(seed):
    rng = np.random.default_rng(seed)
    first = rng.choice([0, 1, 3], 30)
    second = np.where(rng.random(30) < 0.6, first, rng.choice([0, 1, 3], 30))
    pairs = list(zip(first, second, strict=True))
    for weights in (None, "quadratic"):
        expected = cohen_kappa_score(first, second, labels=range(4), weights=weights)
        assert kappa(pairs, bool(weights)) == pytest.approx(expected)
    assert np.isnan(kappa([(1, 1)] * 3))
    outcomes = [(str(subject), int(grade == 0)) for subject, grade in enumerate(first)]
    interval = binomtest(int((first == 0).sum()), 30).proportion_ci(method="wilson")
    assert share(outcomes + outcomes[:7] * 3) == pytest.approx((30, (first == 0).mean(), *interval))


def test_corrections_train_the_next_model(results, tmp_path, cli):
    sitting = Sitting(createReview(ReviewRequest(results, selection=Selection(contrast="T1w"))), "Ann")
    before = {path: path.read_bytes() for path in results.parent.rglob("*.nii.gz")}
    for index, case in enumerate(sitting.worklist.cases):
        sitting.moveTo(index)
        table = sitting.saveCorrection(readScan(case.image), truth(int(case.subject[-1])).T)
    assert all(path.read_bytes() == content for path, content in before.items())
    cohort = read_cohort(table)
    assert len(cohort.scans) == 4 and cohort.label_names == NAMES
    assert all(np.array_equal(scan.load()[1].array, truth(n)) for n, scan in enumerate(cohort.scans))
    run = cli("train", table, "--recipe", "none", "--steps", 1, "-o", tmp_path / "model")
    assert run.code == 0, run.err
    assert cli("predict", tmp_path / "model", table, "-o", tmp_path / "next").code == 0
    again = makeWorklist(ReviewRequest(tmp_path / "next"))
    assert again.label_names == NAMES and {case.subject for case in again.cases} == {
        s.subject for s in cohort.scans
    }


def test_a_correction_is_merged_though_its_grade_was_undone(results, tmp_path):
    sitting = Sitting(createReview(ReviewRequest(results)), "Ann")
    for index in (1, 0):
        sitting.moveTo(index)
        sitting.record(Verdict((GRADES[2],)))
    sitting.saveCorrection(readScan(sitting.case.image), truth(0).T)
    assert sitting.undo() == 0
    merge(sitting.folder, tmp_path / "merged")
    assert len(read_cohort(next(tmp_path.glob("merged/corrections-*/cohort.csv"))).scans) == 1


def test_a_correction_lists_each_channel_whatever_its_format(results, tmp_path):
    first, second = sorted((results.parent / "cohort/sub-Smith1/anat").iterdir())
    SimpleITK.WriteImage(SimpleITK.ReadImage(first), tmp_path / "scan.nrrd")
    case = Case("x", "1", "T1w+T2w", tmp_path / "scan.nrrd", (Mask(first),))
    write_worklist(tmp_path / "review", Worklist("", (replace(case, others=(("T2w", second),), channels=1),)))
    table = Sitting(tmp_path / "review", "Ann").saveCorrection(readScan(case.image), truth(1).T)
    scans = read_cohort(table).scans
    assert [scan.contrast for scan in scans] == ["T1w", "T2w"]
    assert np.array_equal(scans[0].load()[0].array, nib.load(first).dataobj)
