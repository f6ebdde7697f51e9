import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import palettelab as pl
from palettelab.metrics import Lesions
from palettelab.stats.scores import COLUMNS
from phantoms import phantom, save, stored_as
from simulated_scores import read_scores


def ball(number, label=2035):
    return phantom(number, label=label)[1]


def shifted(number, label=2035):
    return np.roll(ball(number, label), number + 1, axis=0)


def dice(number):
    return ((shifted(number) > 0) & (ball(number) > 0)).sum() / (ball(number) > 0).sum()


def predictions(pattern, numbers=range(4), label=2035):
    return [save(Path("pred", f"{pattern.format(n)}.nii.gz"), shifted(n, label)) for n in numbers]


@pytest.fixture
def rows(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        done = cli("evaluate", *arguments, "--json")
        assert done.code == 0, done.err
        return json.loads(done.out)

    return run


@pytest.fixture
def refusal(cli, rows):
    def run(*arguments):
        before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
        done = cli("evaluate", *arguments)
        assert (done.code, done.out) == (2, "")
        assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before
        return done.err

    return run


def nnunet(labels, channels=("T1w",)):
    for number in range(2):
        for index, contrast in enumerate(channels):
            image = phantom(number, contrast=contrast)[0]
            save(Path(f"raw/imagesTr/case_{number:04}_{index:04}.nii.gz"), image)
        reference = ball(number, 1)
        reference[:3], reference[-1, 0, 0] = 4, 2 * number
        save(Path(f"raw/labelsTr/case_{number:04}.nii.gz"), reference)
    dataset = {"channel_names": dict(enumerate(channels)), "labels": labels, "file_ending": ".nii.gz"}
    Path("raw/dataset.json").write_text(json.dumps(dataset))
    return "raw"


def test_two_files_take_every_option(rows, cli):
    prediction, reference = shifted(1, 1), ball(1, 2)
    reference[:10] = 7
    files = save(Path("a.nii"), prediction), save(Path("b.nii"), reference)
    options = ("--region=both=1,2", "--region=two=2", "--ignore=7", "--tolerance=3", "--lesion-dilation=1")
    settings = {"ignore": 7, "tolerance": 3, "lesions": Lesions(1)}
    expected = pl.score(prediction, reference, (2, 2, 2), regions={"both": (1, 2), "two": (2,)}, **settings)
    assert rows(*files, *options) == list(map(pytest.approx, expected))
    header, both, two, _ = cli("evaluate", *files, *options).out.splitlines()
    assert "lesion F1" in header and "AUROC" not in header
    assert both.split()[:2] == ["both", f"{expected[0]['dice']:.4f}"] and two.endswith("missed")


@pytest.mark.parametrize(
    "pattern",
    ["sub-{:03}_T2w", "sub-{:03}_T2w_pred", "SUB-{:03}_dseg", "{:03}_T2w", "sub-{:03}", "fold_{0}/{0:03}"],
)
def test_files_are_matched_as_tools_name_them(rows, cohort, pattern):
    predictions(pattern)
    found = rows("pred", cohort, "--contrast", "t2w")
    assert [(row["subject"], row["contrast"], row["scan"], row["label_name"]) for row in found] == [
        (f"{n:03}", "T2w", f"{n:03}_T2w", "ball") for n in range(4)
    ]
    assert [row["dice"] for row in found] == pytest.approx([dice(n) for n in range(4)])


@pytest.mark.parametrize("pattern", ["case{}_seg", "case{}", "case{}_pred", "case{}_0000_pred"])
def test_a_plain_folder_of_labels(rows, refusal, cli, pattern):
    predictions(pattern)
    for number in range(4):
        save(Path(f"labels/case{number}_seg.nii"), ball(number))
    Path("labels/._case0_seg.nii").write_text("a Mac's")
    assert [row["dice"] for row in rows("pred", "labels")] == pytest.approx([dice(n) for n in range(4)])
    means = cli("evaluate", "pred", "labels").out.splitlines()[1]
    assert means.split()[:3] == ["2035", "4", f"{np.mean([dice(n) for n in range(4)]):.4f}"]
    save(Path("labels/case0_seg.nii.gz"), ball(0))
    assert "several label files" in refusal("pred", "labels")


def test_nnunets_labels_regions_channels_and_ignore_label(rows, refusal):
    raw = nnunet({"background": 0, "ball": 1, "dot": 2, "unused": 3, "ignore": 4})
    predictions("case_{:04}", range(2), label=1)
    found = rows("pred", raw)
    assert [(row["label"], row["outcome"]) for row in found] == [
        *[(1, "found"), (2, "absent"), (3, "absent")],
        *[(1, "found"), (2, "missed"), (3, "absent")],
    ]
    nnunet({"background": 0, "whole": [1, 2], "dot": 2, "ignore": 4}, ("T1w", "T2w"))
    assert "case_0000_T1w, case_0000_T2w" in refusal("pred", raw)
    found = rows("pred", raw, "--contrast", "T1w+T2w")
    assert [(row["scan"], row["label"]) for row in found[:2]] == [
        ("case_0000_T1w+T2w", "whole"),
        ("case_0000_T1w+T2w", "dot"),
    ]
    assert "'none'" in refusal("pred", raw, "--contrast", "T1w", "--region", "none=9")


def test_missing_and_ambiguous_predictions_are_named(rows, refusal, cli, cohort):
    [first, *_] = predictions("sub-{:03}_T2w_pred", range(3))
    command = ("pred", cohort, "--contrast", "T2w")
    assert "1 of 4 scans have no prediction (003_T2w)" in refusal(*command)
    assert [row["outcome"] for row in rows(*command, "--missing", "miss")] == [*["found"] * 3, "missed"]
    assert len(rows(*command, "--missing", "skip")) == 3
    shutil.copy(first, "pred/stray.nii.gz")
    warnings = cli("evaluate", *command, "--missing", "skip").err
    assert "003_T2w" in warnings and "stray.nii.gz" in warnings
    shutil.copy(first, "pred/sub-000_dseg.nii.gz")
    assert "both of the scan 000_T2w" in refusal(*command)
    assert "any of the scans 000_T1w, 000_T2w" in refusal("pred", cohort)
    assert "holds no predictions" in refusal(cohort, cohort, "--contrast", "T2w")


def test_probabilities_in_any_storage_order_and_only_if_every_scan_has_them(rows, cli, cohort):
    command, expected = ("pred", cohort, "--contrast", "T2w"), []
    for number, file in enumerate(predictions("sub-{:03}_T2w_pred")):
        values = (
            np.random.default_rng(number).random(ball(0).shape, np.float32) / 2 + (shifted(number) > 0) / 2
        )
        path = save(Path(f"pred/probabilities/sub-{number:03}_T2w_pred_2035.nii.gz"), values)
        stored_as(path, path, "PIL")
        stored_as(file, file, "LPS")
        expected.append(roc_auc_score(ball(number).ravel() > 0, values.ravel()))
    assert [row["auroc"] for row in rows(*command)] == pytest.approx(expected)
    assert rows(file, save(Path("true.nii"), ball(3)))[0]["auroc"] == pytest.approx(expected[3])
    path.unlink()
    assert {row["auroc"] for row in rows(*command)} == {None}
    assert path.name in cli("evaluate", *command).err
    file.unlink()
    assert [row["auroc"] for row in rows(*command, "--missing", "miss")] == pytest.approx(
        [*expected[:3], 0.5]
    )


def test_the_table_is_a_studys_and_replaces_only_its_own_kind(rows, refusal, cohort):
    predictions("sub-{:03}_T1w"), predictions("sub-{:03}_T2w")
    command = ("pred", cohort, "--train-contrast", "T1w", "-o", "out/scores.csv")
    assert rows(*command, "--arm", "=tool") == rows(*command, "--arm", "=tool")
    assert next(csv.reader(Path("out/scores.csv").read_text().splitlines())) == list(COLUMNS)
    table = read_scores(Path("out/scores.csv"))
    assert list(table["dice"]) == pytest.approx(np.repeat([dice(n) for n in range(4)], 2))
    assert set(table["arm"]) == {"=tool"}
    assert "exists" in refusal(*command, "--arm", "other")
    assert "exists" in refusal(*command, "--arm", "=tool", "--contrast", "T2w")
    assert "--train-contrast" in refusal("pred", cohort, "-o", "new.csv")
    Path("pred/sub-002_T2w.nii.gz").write_text("junk")
    assert "sub-002_T2w.nii.gz: the file is damaged" in refusal(*command[:-1], "new/scores.csv")
