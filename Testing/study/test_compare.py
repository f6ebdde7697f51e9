import json
import subprocess
import sys

import pandas as pd
import pytest

import palettelab as pl
from palettelab.study.compare import compare
from phantoms import phantom, save
from simulated_scores import PLAN, save_study, simulate

GAINS = {"old": 0, "new": 0.1}
MINIMAL = ["arm", "subject", "train_contrast", "contrast", "dice"]
pytestmark = pytest.mark.usefixtures("no_drawing")


def pooled(path):
    return pd.read_csv(path).query("contrast == 'pooled' and label == 'all' and metric == 'dice'")


def rival(scores):
    """Another tool, five points better than `old` in every case."""
    own = scores.query("arm == 'old'")
    return own.assign(arm="tool", dice=own["dice"] + 0.05)


def test_the_reference_can_be_turned_round(tmp_path):
    save_study(tmp_path, simulate(GAINS))
    compare(tmp_path, "OLD", tmp_path / "same")
    compare(tmp_path / "scores.csv", "new", tmp_path / "turned")
    same, turned = (pd.read_csv(tmp_path / name / "comparisons.csv") for name in ("same", "turned"))
    assert ",".join(same) == (
        "arm,against,train_contrast,contrast,label,metric,n,delta,ci_low,ci_high,p,p_holm,dataset"
    )
    pd.testing.assert_series_equal(turned["delta"], -same["delta"])


@pytest.mark.parametrize(("name", "reported"), [("spines", "spines"), ("brains", "brains (b)")])
def test_cohorts_merge_into_one_table_and_are_never_pooled_even_under_one_name(tmp_path, name, reported):
    save_study(tmp_path / "a", simulate(GAINS))
    save_study(tmp_path / "b", simulate({"old": 0, "new": -0.1}, subjects=5, dataset=name, reference_ml=99))
    compare([tmp_path / "a", tmp_path / "b"], "old", tmp_path / "out")
    rows = pooled(tmp_path / "out/comparisons.csv")
    assert rows[["dataset", "n"]].to_numpy().tolist() == [["brains", 8], [reported, 5]]
    overview = pd.read_csv(tmp_path / "out/tables/overview_dice.csv").filter(like="delta")
    assert overview.iloc[1].tolist() == pytest.approx([10, -10], abs=1.5)


def test_studies_of_one_cohort_share_an_arm_only_if_they_agree_on_it(tmp_path):
    scores = simulate(GAINS | {"third": 0.2})
    save_study(tmp_path / "a", scores.query("arm != 'third'"))
    save_study(tmp_path / "b", scores.query("arm != 'new'"))
    compare([tmp_path / "a", tmp_path / "b"], "new", tmp_path / "out")
    assert pooled(tmp_path / "out/comparisons.csv")[["arm", "n"]].to_numpy().tolist() == [
        ["old", 8],
        ["third", 8],
    ]
    save_study(tmp_path / "b", scores.assign(dice=scores["dice"] / 2))
    with pytest.raises(pl.UserError, match=r"b.scores.csv, line 2: another table has a different score"):
        compare([tmp_path / "a", tmp_path / "b"], "new", tmp_path / "out")


@pytest.mark.parametrize("columns", [MINIMAL, [*MINIMAL, "label", "scan", "dataset"]])
def test_a_table_joins_a_study_as_an_arm(cli, tmp_path, columns):
    scores = simulate(GAINS, labels=("7",), hd95=3.0)
    save_study(tmp_path, scores)
    table = rival(scores).assign(
        subject="SUB-" + scores["subject"].str[2:], contrast=scores["contrast"].str.lower()
    )
    table[columns].sample(frac=1, random_state=0).to_csv(
        tmp_path / "x.csv", index=False, sep=";", decimal=","
    )
    options = "--against", "old", "--ladder", "old, tool,new", "-o", tmp_path / "out"
    run = cli("compare", tmp_path / "x.csv", tmp_path, *options)
    rows = pooled(tmp_path / "out/comparisons.csv").set_index(["arm", "against"])
    assert rows.loc[("tool", "old"), ["n", "ci_low", "ci_high"]].tolist() == pytest.approx([8, 0.05, 0.05])
    assert rows.loc[("new", "tool"), "n"] == 8 and "the tool models scored 5.0" in run.out


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda rows: rows.assign(subject="x" + rows["subject"]),
            "'subject' has 'x000', .* theirs has '000'",
        ),
        (lambda rows: rows.assign(contrast=rows["contrast"] + "w"), "'contrast' has 'T1w'"),
        (lambda rows: rows.assign(train_contrast="T2"), "'train_contrast' has 'T2'"),
        (lambda rows: rows.assign(dataset="spines"), "'dataset' has 'spines'"),
        (lambda rows: rows.query("label == '1'").drop(columns="label"), "Add a column 'label'"),
        (lambda rows: rows.drop(columns="dataset"), "Add a column 'dataset'"),
        (lambda rows: rows.assign(nsd_tolerance=1), "another NSD tolerance"),
    ],
)
def test_a_table_that_does_not_pair_is_refused_with_the_cause(tmp_path, change, cause):
    scores = simulate(GAINS, labels="12", nsd_tolerance=2)
    save_study(tmp_path, pd.concat([scores, scores.assign(dataset="later", scan="x" + scores["scan"])]))
    change(rival(scores)).to_csv(tmp_path / "x.csv", index=False)
    with pytest.raises(pl.UserError, match=f"x.csv.*{cause}"):
        compare([tmp_path, tmp_path / "x.csv"], "old", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_groups_are_compared_alone_and_another_cohorts_namesakes_are_left_out(cli, tmp_path):
    scores = simulate(GAINS)
    later = scores.assign(dataset="later", scan="x" + scores["scan"], fold="ensemble")
    save_study(tmp_path / "results", pd.concat([scores, later]), participants="../people.tsv")
    lines = [f"sub-{n:03}\t{'AB'[n % 2]}\t{20 + n}" for n in range(7)]
    (tmp_path / "people.tsv").write_text("\n".join(["participant_id\tSite\tage", *lines]))
    arguments = "compare", tmp_path / "results", "--against", "old", "-o", tmp_path / "out", "--by"
    assert "Did you mean 'site'" in cli(*arguments, "sites").err
    assert cli(*arguments, "site").code == 0
    rows = pooled(tmp_path / "out/splits.csv").set_index("value")
    assert rows["n"].to_dict() == {"A": 4, "B": 3, "(not given)": 1} and set(rows["dataset"]) == {"brains"}
    own = scores.query("contrast == 'T2' and subject in ('001', '003', '005')").groupby("arm")["dice"].mean()
    assert rows["delta"]["B"] == pytest.approx(own["new"] - own["old"])


def test_a_person_counts_once_with_or_without_the_prefix_and_keeps_their_group(tmp_path):
    scores = simulate(GAINS, seeds=2)
    scores.loc[scores["seed"] == 0, "subject"] = "sub-" + scores["subject"]
    save_study(tmp_path, scores, groups={"brains": {"site": {"000": "A", "001": "A"}}})
    compare(tmp_path, "old", tmp_path)
    assert pooled(tmp_path / "comparisons.csv")["n"].tolist() == [8]
    assert pooled(tmp_path / "splits.csv").set_index("value")["n"].to_dict() == {"A": 2, "(not given)": 6}


def test_comparing_does_not_load_torch():
    code = "import sys, palettelab.study.compare; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_many_numbers_are_cut_at_their_median(tmp_path):
    simulate(GAINS, subjects=11)[MINIMAL].to_csv(tmp_path / "s.csv", index=False)
    (tmp_path / "p.csv").write_text("\n".join(["subject,age", *(f"{n:03},{20 + n}" for n in range(11))]))
    compare(tmp_path / "s.csv", "old", tmp_path / "out", by=["age"], participants=tmp_path / "p.csv")
    assert pooled(tmp_path / "out/splits.csv").set_index("value")["n"].to_dict() == {
        "at most 25": 6,
        "over 25": 5,
    }


def test_a_new_report_removes_the_earlier_ones_files_and_no_others(tmp_path):
    out = tmp_path / "out"
    save_study(tmp_path / "a", simulate(GAINS), groups={"brains": {"site": {"000": "A"}}})
    compare(tmp_path / "a", "old", out, ladders=[["old", "new"]])
    assert list(out.glob("figures/ladder*")) and (out / "splits.csv").exists()
    (out / "figures/mine.svg").write_text("a user's own")
    save_study(tmp_path / "a", simulate(GAINS))
    compare(tmp_path / "a", "old", out)
    compare(tmp_path / "a", "old", tmp_path / "fresh")
    files, fresh = (
        {p.relative_to(top).as_posix() for p in top.rglob("*")} for top in (out, tmp_path / "fresh")
    )
    assert files == fresh | {"figures/mine.svg"}


def test_a_folder_of_the_first_format_keeps_its_pictures(tmp_path):
    scores = simulate(GAINS, subjects=2, contrasts=("T1",))
    manifest = save_study(tmp_path, scores)
    scores.drop(columns="dataset").to_csv(tmp_path / "scores.csv", index=False)
    scans = {
        name: scan.model_dump(include={"subject", "contrast", "image", "labels"})
        for name, scan in manifest.scans.items()
    }
    old = {
        "format": "palettelab-study",
        "format_version": 1,
        "title": "Old",
        "train_contrast": "T1",
        "plans": [PLAN.stored()] * 2,
        "scans": {name: scan | {"fold": fold} for fold, (name, scan) in enumerate(scans.items())},
        "runs": [run.model_dump(include={"arm", "seed", "fold", "folder"}) for run in manifest.runs],
    }
    (tmp_path / "study.json").write_text(json.dumps(old))
    for run in manifest.runs:
        name = list(scans)[run.fold]
        for path, array in zip((f"{name}.nii", f"{name}_seg.nii"), phantom(), strict=True):
            save(tmp_path / path, array)
        save(tmp_path / run.folder / f"predictions/{name}.nii.gz", phantom(1)[1])
    compare(tmp_path, "old", tmp_path / "out")
    assert (tmp_path / "out/report.html").read_text("utf-8").count("data:image/png") == 1


def test_a_comparison_never_replaces_another_kind_of_report(cli, tmp_path):
    (tmp_path / "report.html").write_text("a texture study")
    (tmp_path / "comparisons.csv").write_text("my,own,table")
    run = cli("compare", tmp_path / "scores.csv", "--against", "baseline", "-o", tmp_path)
    assert run.code == 2 and "not from a comparison" in run.err


def test_nor_a_studys_report_nor_a_users_table(tmp_path):
    for name in "ab":
        save_study(tmp_path / name, simulate(GAINS))
    with pytest.raises(pl.UserError, match="holds a study"):
        compare([tmp_path / "a", tmp_path / "b"], "old", tmp_path / "a")
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/means_dice.tex").write_text("a user's own")
    with pytest.raises(pl.UserError, match=r"means_dice\.tex: exists"):
        compare(tmp_path / "a", "old", tmp_path)
