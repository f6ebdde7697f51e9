import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from palettelab.probe import engine, fitting
from palettelab.probe.report import write_results
from palettelab.probe.results import read_manifest
from phantoms import bids_cohort
from random_models import stored
from simulated_tables import QUICK, people, probe_file

STORED = Path(__file__).parents[1] / "stored" / "probe1"


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in (folder / "fits").iterdir()}


def test_a_probe_answers_resumes_and_gives_the_same_on_any_number_of_cores(cli, tmp_path):
    file, out = probe_file(tmp_path), tmp_path / "out"
    ran = cli("probe", file, "-o", out, "--jobs", 2, "--json")
    assert ran.code == 0 and json.loads(ran.out)["answers"][0].startswith("Better than noise: volumes on sex")
    scores, tests = pd.read_csv(out / "probe.csv"), pd.read_csv(out / "tests.csv")
    assert list(scores)[:7] == ["features", "target", "fraction", "seed", "fold", "metric", "value"]
    assert list(scores["target"].unique()) == ["sex", "age", "age (sex F)", "age (sex M)"]
    assert len(scores) == 2 * 4 * 2 * 2 * 2 and scores["value"].notna().all()
    means = (
        scores.query("fraction == 1 and metric == 'mae' and target == 'age'")
        .groupby("features")["value"]
        .mean()
    )
    assert tests["delta"][1] == pytest.approx(means["volumes"] - means["noise"])
    assert tests["p_bonferroni"].tolist() == pytest.approx(np.minimum(1, 4 * tests["p"]))
    assert cli("status", out).out.count("done") > 8

    before, text = stamps(out), (out / "probe.csv").read_text()
    (out / "fits" / (cut := min(before))).write_bytes(b"cut short")
    assert cli("probe", file, "-o", out, "--jobs", 1).code == 0
    assert {name for name, stamp in stamps(out).items() if stamp != before[name]} == {cut}
    assert (out / "probe.csv").read_text() == text

    other = people().assign(participant_id=[f"other{n}" for n in range(60)])
    assert "other subjects" in cli("probe", probe_file(tmp_path, other), "-o", out).err


def test_several_datasets_share_a_report_and_a_failure_costs_only_its_own_scores(cli, tmp_path, monkeypatch):
    people().to_csv(tmp_path / "a.csv", index=False)
    people(40, 1).replace({"M": "<b>$m$"}).to_csv(tmp_path / "b.csv", index=False)
    (tmp_path / "probe.yaml").write_text(
        f"{QUICK}targets: sex\ndatasets:\n  north: {{participants: a.csv, features: a.csv, group_by: site}}\n"
        "  =<i>south: {participants: b.csv, features: {all: b.csv, head: {table: b.csv, columns: head}}}\n"
    )
    fit = fitting.fit_fold
    monkeypatch.setattr(fitting, "fit_fold", lambda values, *rest: fit(values[:, 1:], *rest))  # head has one
    ran = cli("probe", tmp_path / "probe.yaml", "-o", tmp_path / "out", "--jobs", 1)
    assert ran.code == 1 and "north: The features 'a' predict sex" in ran.out and "failed" in ran.out
    scores = pd.read_csv(tmp_path / "out/probe.csv")
    assert set(zip(scores["dataset"], scores["features"], strict=True)) == {
        ("north", "a"),
        ("'=<i>south", "all"),
    }
    page = (tmp_path / "out/report.html").read_text()
    assert "<i>" not in page and "<b>" not in page and "whole groups of site" in page


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("probe.yaml", "[sex, age]", "[sex, aeg]", "no column 'aeg'. Did you mean 'age'?"),
        ("probe.yaml", "folds: 2", "reference: volume", "Did you mean 'volumes'?"),
        ("probe.yaml", "folds: 2", "group_by: site\nfolds: 8", "7 groups cannot fill 8 folds"),
        ("probe.yaml", "folds: 2", "group_by: sex", "cannot be a target"),
        ("probe.yaml", "folds: 2", "encoders: [cnn3d]", "need a cohort"),
        ("probe.yaml", "columns: ['noise_*']", "columns: [sex]", "no column of features. Left out: sex"),
        ("probe.yaml", "columns: ['noise_*']", "columns: [nois]", "no column matches 'nois'"),
        ("probe.yaml", "trees: 5", "trees: 100000", "trees"),
        ("people.csv", "participant_id", "code", "give it as `subject`"),
        ("people.csv", "sub-001,", "sub-000,", "line 3: sub-000 has another sex"),
        ("people.csv", "sub-001,M,", "sub-001,M,-", "line 3: the age is -"),
        ("people.csv", "sub-001,M,", "sub-001,M,>", "line 3: '>36.2' in the column 'age'"),
        ("people.csv", ",M,", ",F,", "'sex' cannot be predicted"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(cli, tmp_path, file, old, new, message):
    probe_file(tmp_path)
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    ran = cli("probe", tmp_path / "probe.yaml", "-o", tmp_path / "out")
    assert ran.code == 2 and message in ran.err and not (tmp_path / "out").exists()


def test_other_results_are_not_replaced_and_a_missing_library_is_named(cli, tmp_path, monkeypatch):
    (tmp_path / "probe.csv").write_text("mine")
    assert "is not from a probe" in cli("probe", probe_file(tmp_path), "-o", tmp_path).err
    monkeypatch.setattr(engine, "find_spec", lambda name: None)
    assert "pip install scikit-learn" in cli("probe", tmp_path / "probe.yaml", "-o", tmp_path / "out").err


def scans_file(folder):
    bids_cohort(folder / "scans", 9)
    people(9).to_csv(folder / "scans/participants.tsv", sep="\t", index=False)
    (folder / "scans/sub-008/anat/sub-008_T1w.nii.gz").write_bytes(b"damaged")
    stored(folder / "net")
    (folder / "probe.yaml").write_text(
        f"{QUICK}cohort: scans\ntargets: [sex]\nencoders: [net]\nvariants: 1\nreference: net\n"
        "preprocessing: [none, {masked: {n4: no, registration: no, mask: labels, whitestripe: no}}]\n"
    )
    return folder / "probe.yaml"


def require_scan_results(out):
    assert set(pd.read_csv(out / "probe.csv")["features"]) == {"net (none)", "net (masked)"}
    assert pd.read_csv(out / "left_out.csv")["name"].tolist() == ["sub-008"]
    assert pd.read_csv(out / "tests.csv")["family"].tolist() == ["reference", "preprocessing"]
    alike = pd.read_csv(out / "similarity.csv")
    assert alike["variant"].fillna(-1).tolist() == [-1, 0, 0] and alike["cka"].between(0, 0.9999).all()
    assert "Scans after the preprocessing" in (out / "report.html").read_text()


def test_features_come_from_scans_under_two_preprocessings(cli, tmp_path):
    assert cli("probe", scans_file(tmp_path), "-o", tmp_path / "out", "--jobs", 1).code == 0
    require_scan_results(tmp_path / "out")


def test_slurm_runs_the_forests_and_the_report(cli, slurm, tmp_path):
    people().to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "probe.yaml").write_text(f"{QUICK}targets: sex\nparticipants: a.csv\nfeatures: a.csv")
    (tmp_path / "site.yaml").write_text("gpus: 0\ncpus: 2\nmemory: 1G")
    assert (
        cli("probe", tmp_path / "probe.yaml", "-o", tmp_path / "out", "--site", tmp_path / "site.yaml").code
        == 0
    )
    slurm.wait()
    assert "3 of 3 done" in cli("status", tmp_path / "out").out
    assert len(pd.read_csv(tmp_path / "out/probe.csv")) == 8


def test_a_folder_of_the_first_format_opens_and_is_not_fitted_again(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "copy")
    out, before = folder / "results", stamps(folder / "results")
    write_results(out, read_manifest(out), {})
    pd.testing.assert_frame_equal(pd.read_csv(out / "probe.csv"), pd.read_csv(STORED / "results/probe.csv"))
    assert not [task for task in rerun(folder) if not task.done] and stamps(out) == before


def rerun(folder):
    probe = engine.Probe(folder / "probe.yaml", folder / "results")
    probe.gather()
    return probe.forests(True)
