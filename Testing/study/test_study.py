import json
import shutil

import pandas as pd
import pytest

import palettelab as pl
from palettelab.data.config import read_config
from palettelab.files.atomic import staged_files
from palettelab.runs import exclusive
from palettelab.segment.evaluate import evaluate
from palettelab.study.compare import compare
from palettelab.study.config import Study
from palettelab.study.engine import run_study
from phantoms import bids_cohort, phantom, save

STUDY = """\
cohort: cohort
train_contrast: T1w
arms: [baseline, '=<b>$x': palette]
folds: 2
steps: 25
budget: quick
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Five subjects: one lacks the training contrast, one the other, and one has an empty reference."""
    root = tmp_path_factory.mktemp("project")
    cohort = bids_cohort(root / "cohort", subjects=5)
    (cohort / "sub-000/anat/sub-000_T1w.nii.gz").unlink()
    (cohort / "sub-001/anat/sub-001_T2w.nii.gz").unlink()
    save(cohort / "derivatives/labels/sub-002/anat/sub-002_T2w_dseg.nii.gz", 0 * phantom()[1])
    (root / "study.yaml").write_text(STUDY)
    run_study(root / "study.yaml", root / "results", device="cpu", jobs=1)
    return root


def scores_of(root):
    return pd.read_csv(root / "results/scores.csv", dtype={"subject": str})


def weights_of(root):
    return {
        path.parts[-3]: path.stat().st_mtime_ns for path in root.glob("results/runs/*/model/*.safetensors")
    }


def test_each_scan_is_scored_once_by_a_model_that_never_saw_its_subject(project):
    scores, manifest = scores_of(project), json.loads((project / "results/study.json").read_text())
    assert ",".join(scores).startswith("arm,seed,fold,subject,train_contrast,contrast,label,dice,hd95,assd,")
    assert scores.groupby(["arm", "subject", "contrast"]).size().tolist() == [1] * 16
    assert scores.groupby("subject")["fold"].nunique().max() == 1
    for run in manifest["runs"]:
        trained = json.loads((project / "results" / run["folder"] / "model/model.json").read_text())[
            "subjects"
        ]
        assert len(trained) == 2 and not set(trained) & set(scores.query(f"fold == {run['fold']}")["subject"])
    assert scores.query("subject == '002' and contrast == 'T2w'")["dice"].isna().all()


def test_scores_are_those_of_the_stored_predictions(project):
    row = scores_of(project).query("arm == 'baseline' and subject == '003' and contrast == 'T1w'").iloc[0]
    runs = json.loads((project / "results/study.json").read_text())["runs"]
    [folder] = [run["folder"] for run in runs if (run["arm"], run["fold"]) == ("baseline", row["fold"])]
    reference = project / "cohort/derivatives/labels/sub-003/anat/sub-003_dseg.nii.gz"
    [score] = evaluate(project / "results" / folder / "predictions/003_T1w.nii.gz", reference)
    assert (score["dice"], score["hd95"]) == pytest.approx((row["dice"], row["hd95"]))


def test_the_report_shows_the_worst_cases_of_each_contrast(project):
    report = (project / "results/report.html").read_text("utf-8")
    assert "No pictures" not in report and report.count("data:image/png") >= 2


def test_a_moved_study_resumes_and_a_test_folds_scans_do_not_shape_its_models(project, tmp_path):
    root = shutil.copytree(project, tmp_path / "moved")
    before, scores = weights_of(root), scores_of(root)
    shutil.rmtree(root / "results/runs" / (lost := min(before)))
    run_study(root / "study.yaml", root / "results", device="cpu", jobs=1)
    assert [name for name, time in weights_of(root).items() if time != before[name]] == [lost]
    pd.testing.assert_frame_equal(scores_of(root), scores)

    before, fold = weights_of(root), scores.query("subject == '003'")["fold"].iloc[0]
    save(root / "cohort/sub-003/anat/sub-003_T1w.nii.gz", phantom(77)[0])
    run_study(root / "study.yaml", root / "results", device="cpu", jobs=1)
    assert {name.split("-")[1] for name in weights_of(root).keys() - before.keys()} == {f"fold{1 - fold}"}
    assert not scores_of(root).query(f"fold == {fold}").equals(scores.query(f"fold == {fold}"))


def test_a_studys_report_is_not_replaced_by_an_unrelated_one(project, tmp_path):
    (project / "other.yaml").write_text(STUDY.replace("T1w", "T2w"))
    with pytest.raises(pl.UserError, match="another contrast"):
        run_study(project / "other.yaml", project / "results", device="cpu", jobs=1)
    with pytest.raises(pl.UserError, match="holds a study"):
        compare(
            shutil.copy(project / "results/scores.csv", tmp_path / "x.csv"), "baseline", project / "results"
        )


def test_a_study_sweeps_its_own_leftovers_and_no_other_write_in_its_folder(here, no_drawing):
    (leftover := here / "results/cache/.partial-0123abcd").mkdir(parents=True)
    with staged_files(here / "results/reviews") as stage:
        (stage / "correction").touch()
        run_study(here / "study.yaml", here / "results", device="cpu", jobs=1)
    assert (here / "results/reviews/correction").exists() and not leftover.exists()


def test_two_studies_never_share_a_folder(project):
    with exclusive(project / "results"), pytest.raises(pl.UserError, match="another process"):
        run_study(project / "study.yaml", project / "results", device="cpu", jobs=1)


@pytest.mark.parametrize(
    "arms", ["[baseline, palette]", "baseline, palette", "\n  baseline:\n  palette: {recipe: Palette}"]
)
def test_a_study_file_is_read_as_typed(tmp_path, arms):
    (tmp_path / "s.yaml").write_text(
        f"Cohort: data\\007\nTrain contrast: 3\narms: {arms}\nseeds: 4\nsteps: 1e3\n"
    )
    study = read_config(tmp_path / "s.yaml", Study)
    assert (study.cohort, study.train_contrast) == (tmp_path / "data/007", ("3",))
    assert (study.seeds, study.steps) == ((4,), 1000)
    assert list(study.arms) == [arm.recipe.name for arm in study.arms.values()] == ["baseline", "palette"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("folds: 2", "folds: 9"), "9 folds need"),
        (("folds", "fold"), "Did you mean 'folds'"),
        (("T1w", "T1"), "Did you mean 'T1w'"),
        (("palette", "pallete"), "Did you mean 'palette'"),
        (("steps: 25", "seeds: [1, 1]"), "twice"),
        (("cohort: cohort", "cohort: absent"), "absent: no such"),
        (("arms: [", "arms: [["), "not valid YAML"),
        (("steps: 25", "network: resnec"), "Did you mean 'resenc'"),
        (("steps: 25", "checkpoint: v100"), "needs subjects"),
        (("steps: 25", "ladders: [baseline, pallet]"), "no arm 'pallet'"),
        (("palette", "selected"), "under 'screen'"),
        (("steps: 25", "regions: {core: [4]}"), "the labels are"),
        (("steps: 25", "split_by: site"), "participants.tsv: no such file"),
        (("steps: 25", "test: {subjects: [003, 7]}"), "no labelled subject '7'"),
        (("steps: 25", "test_contrasts: T2"), "Did you mean 'T2w'"),
        (("steps: 25", "validation: 20"), "less than or equal to 0.9"),
        (("steps: 25", "network: enet"), "too small"),
    ],
)
def test_a_faulty_study_is_refused_before_anything_is_written(project, tmp_path, change, cause):
    (tmp_path / "s.yaml").write_text(
        STUDY.replace(*change).replace("cohort: cohort", f"cohort: {project / 'cohort'}")
    )
    with pytest.raises(pl.UserError, match=cause):
        run_study(tmp_path / "s.yaml", tmp_path / "out")
    assert not (tmp_path / "out").exists()
