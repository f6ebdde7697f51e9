import json
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from palettelab.report import figures
from palettelab.stats.paired import subjects_needed
from palettelab.texture.study.engine import DEFAULT_RECIPES, run_texture_study
from palettelab.texture.study.findings import Findings
from palettelab.texture.study.protocol import MeasuredScan
from palettelab.texture.variants import Source
from phantoms import bids_cohort, phantom, save, stored_as
from references import plain_ngf

FILES = {"texture.csv", "paired_tests.csv", "real_contrasts.csv", "texture.json", "report.html"}
QUICK = ("--recipe", "palette", "-n", 1, "--device", "cpu")


def table(path):
    return pd.read_csv(path, dtype={"subject": str, "label": str})


def voxels(path):
    return nib.load(path).get_fdata()


def listing(folder, *rows):
    path = folder / "cohort.csv"
    path.write_text("\n".join(["subject,contrast,image,labels", *rows]), encoding="utf-8")
    return path


def shifted(millimetres):
    affine = np.diag([2.0, 2, 2, 1])
    affine[0, 3] = millimetres
    return affine


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Seven subjects in two contrasts, of whom the last lacks T2w and the first has a second T1w."""
    folder = tmp_path_factory.mktemp("texture")
    root = bids_cohort(folder / "cohort", subjects=7, label=2035)
    (root / "sub-006/anat/sub-006_T2w.nii.gz").unlink()
    save(root / "sub-000/anat/sub-000_run-2_T1w.nii.gz", phantom(50)[0])
    (folder / "noisy.yaml").write_text("steps:\n  - noise: {sd: [3, 3]}")
    recipes = ["palette", str(folder / "noisy.yaml"), "none"]
    run_texture_study(root, folder / "out", recipes=recipes, variants=2, device="cpu")
    return root, folder / "out"


@pytest.fixture
def no_figures(study, monkeypatch):
    """Drawing is most of the time that a tiny study takes."""
    monkeypatch.setattr(figures, "_png", lambda figure: b"")


def test_the_table_has_every_variant_with_draws_of_each_scans_own(study):
    _, out = study
    rows = table(out / "texture.csv")
    assert {path.name for path in out.iterdir()} == FILES
    assert list(rows) == ["recipe", "blur", "subject", "contrast", "variant", "ngf", "seed", "scan"]
    assert len(rows) == len(rows.drop_duplicates(["recipe", "blur", "scan", "variant"])) == 3 * 2 * 14 * 2
    assert rows["seed"].nunique() == len(rows.drop_duplicates(["scan", "variant", "seed"])) == 14 * 2
    means = rows.groupby("recipe")["ngf"].mean()
    assert means["none"] == pytest.approx(1, abs=1e-3) and means["noisy"] < 0.45 < means["palette"]
    stored = json.loads((out / "texture.json").read_text())
    assert (stored["format"], stored["format_version"]) == ("palettelab-texture", 1)
    assert stored["recipes"]["noisy"]["no_blur"][0]["noise"]["sd"] == [3, 3]
    assert stored["recipes"]["palette"]["no_blur"] != stored["recipes"]["palette"]["blur"]


@pytest.mark.parametrize("blur", [False, True])
def test_augment_replays_the_rows_and_scipy_agrees(study, cli, tmp_path, blur):
    root, out = study
    scan = json.loads((out / "texture.json").read_text())["scans"][4]
    rows = table(out / "texture.csv")
    rows = rows[(rows["recipe"] == "palette") & (rows["blur"] == blur) & (rows["scan"] == scan["scan"])]
    options = ["--seed", rows["seed"].iloc[0], "-n", 2, "--device", "cpu", *["--no-blur"] * (not blur)]
    run = cli(
        "augment", root / scan["scan"], "--labels", root / scan["labels"], *options, "-o", tmp_path, "--json"
    )
    for row, variant in zip(rows.itertuples(), json.loads(run.out)["variants"], strict=True):
        assert (row.seed, row.ngf) == (variant["seed"], pytest.approx(variant["ngf"], abs=1e-9))
        expected, _ = plain_ngf(voxels(root / row.scan), voxels(tmp_path / variant["image"]))
        assert row.ngf == pytest.approx(expected, abs=1e-3)


def test_paired_tests_count_subjects_and_agree_with_scipy(study):
    rows, tests = (table(study[1] / name) for name in ("texture.csv", "paired_tests.csv"))
    means = rows.groupby(["blur", "contrast", "subject", "recipe"])["ngf"].mean().unstack()
    assert len(tests) == 2 * 2 * 3
    for row in tests.itertuples():
        form = means.xs(row.blur)
        subjects = form.groupby("subject").mean() if row.contrast == "pooled" else form.xs(row.contrast)
        ours, theirs = subjects[row.recipe], subjects["palette"]
        assert (row.n, row.n_higher) == (6 if row.contrast == "T2w" else 7, (ours > theirs).sum())
        expected = [(ours - theirs).mean(), *stats.ttest_rel(ours, theirs).confidence_interval()]
        assert [row.delta, row.ci_low, row.ci_high] == pytest.approx(expected)
        assert row.p == pytest.approx(stats.wilcoxon(ours, theirs).pvalue)
    for _, family in tests.groupby([tests["blur"], tests["contrast"] == "pooled"]):
        ranked = family.sort_values("p")
        expected = (ranked["p"] * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1)
        assert list(ranked["p_holm"]) == pytest.approx(list(expected))


def test_real_contrasts_agree_with_scipy_over_the_roi_and_in_whole_labels(study):
    root, out = study
    rows = table(out / "real_contrasts.csv")
    assert len(rows) == 7 * 2 * 2 and "006" not in set(rows["subject"])
    for row in rows.itertuples():
        mean, whole = plain_ngf(voxels(root / row.scan), voxels(root / row.other_scan))
        if row.label != "roi":
            ball = phantom(int(row.subject))[1] > 0
            assert (row.label, row.label_name, row.voxels) == ("2035", "ball", ball.sum())
            mean = whole[ball].mean()
        assert row.ngf == pytest.approx(mean, abs=1e-4)


def test_the_report_opens_with_the_answer_and_holds_its_pictures(study):
    page = (study[1] / "report.html").read_text()
    assert "<h1>Without blur, none had the highest mean NGF, 1.00 where chance is 0.33, and kept more" in page
    assert "With 7 subjects, no p-value for a single contrast can be under 0.05" in page
    assert page.count("data:image/png;base64,iVBOR") == 2 + 2 and "ball" in page


@pytest.mark.parametrize(
    ("rival", "words"),
    [
        (
            [0.5, 0.6, 0.5, 0.6, 0.4, 0.4],
            "and kept more texture than b, the next best, at 0.50 (+0.30, 95% CI +",
        ),
        ([0.7, 0.9, 0.7, 0.9, 0.7, 0.8], "but did not clearly differ from b"),
        ([0.5, 0.6, 0.4], "too few subjects"),
    ],
)
def test_the_answer_claims_only_what_the_test_shows(rival, words):
    values = {"a": [0.8] * 2 * len(rival), "c": [0.3] * 2 * len(rival), "b": rival * 2}
    rows = [
        {"recipe": recipe, "blur": False, "subject": at, "contrast": "T1w", "scan": at, "ngf": ngf}
        for recipe, column in values.items()
        for at, ngf in enumerate(column)
    ]
    scan = MeasuredScan("0", "T1w", "0", None, False, "", 0, 1000, 1 / 3)
    assert words in Findings(pd.DataFrame(rows), pd.DataFrame(), [scan]).answer()


def test_a_pooled_figure_that_hides_opposite_signs_is_flagged():
    values = {"a": (0.8, 0.6), "b": (0.6, 0.8), "c": (0.3, 0.3)}
    rows = [
        {"recipe": recipe, "blur": False, "subject": "1", "contrast": contrast, "scan": contrast, "ngf": ngf}
        for recipe, pair in values.items()
        for contrast, ngf in zip(("T1w", "T2w"), pair, strict=True)
    ]
    cautions = Findings(pd.DataFrame(rows), pd.DataFrame(columns=["alignment"]), []).cautions()
    assert any("opposite signs for b:" in caution for caution in cautions)


def test_the_subjects_needed_are_those_of_the_exact_test():
    for tests in (1, 2, 8, 32):
        n = subjects_needed(tests)
        assert (
            tests * stats.wilcoxon(range(1, n + 1)).pvalue
            < 0.05
            <= tests * stats.wilcoxon(range(1, n)).pvalue
        )


def test_draws_survive_other_subjects_and_storage_order_and_follow_the_seed(study, cli, tmp_path, no_figures):
    root, out = study
    stored_as(root / "sub-003/anat/sub-003_T2w.nii.gz", tmp_path / "turned.nii.gz", "PIL")
    alone = listing(tmp_path, f"x,T2w,turned.nii.gz,{next(root.rglob('sub-003_dseg*'))}")
    before = table(out / "texture.csv").query("subject == '003' and contrast == 'T2w' and variant == 0")
    assert cli("texture", alone, *QUICK, "-o", tmp_path / "out").code == 0
    after = table(tmp_path / "out/texture.csv")
    assert list(after["ngf"]) == pytest.approx(list(before["ngf"][:2]))
    assert cli("texture", alone, *QUICK, "--seed", 1, "-o", tmp_path / "out").code == 0
    assert table(tmp_path / "out/texture.csv")["seed"][0] != after["seed"][0]


def test_a_recipe_without_blur_is_computed_once(cohort, tmp_path, monkeypatch, no_figures):
    calls, variants = [], Source.variants

    def counted(source, pipeline, seeds, with_maps):
        calls.extend([pipeline.name] * (not with_maps))
        return variants(source, pipeline, seeds, with_maps)

    monkeypatch.setattr(Source, "variants", counted)
    run_texture_study(cohort, tmp_path, recipes=["palette", "none"], contrasts=["t2W"], variants=1)
    assert (calls.count("palette"), calls.count("none")) == (8, 4)
    assert set(table(tmp_path / "texture.csv")["contrast"]) == {"T2w"}


def test_the_default_recipes_run(cli, tmp_path, no_figures):
    image, labels = phantom()
    save(tmp_path / "a.nii", image), save(tmp_path / "b.nii", labels)
    assert cli("texture", listing(tmp_path, "1,T1w,a.nii,b.nii"), "-n", 1, "-o", tmp_path / "out").code == 0
    rows = table(tmp_path / "out/texture.csv")
    assert tuple(rows["recipe"].unique()) == DEFAULT_RECIPES and rows["ngf"].between(0, 1).all()


def test_flat_tiny_and_unlabelled_scans_are_measured_or_counted(cli, tmp_path, no_figures):
    save(tmp_path / "flat.nii", phantom(shape=(60, 60))[0])
    save(tmp_path / "tiny.nii", phantom(shape=(9, 9, 9))[0])
    cohort = listing(tmp_path, "=1+1,<b>$x$,flat.nii,", "2,T1w,tiny.nii,")
    run = cli("texture", cohort, *QUICK, "--recipe", "none", "-o", tmp_path / "out", "--json")
    summary = json.loads(run.out, parse_constant=pytest.fail)
    assert "chance is 0.50" in summary["answer"] and summary["variants_without_ngf"] == 4
    for words in ("has no labels", "left empty for 4 variants of 1 scan", "With 1 subject, no p-value can"):
        assert any(words in caution for caution in summary["cautions"])
    rows = table(tmp_path / "out/texture.csv")
    assert set(rows.dropna()["subject"]) == {"'=1+1"} and len(rows) == 8 and "trained" not in run.err
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;b&gt;$x$" in page and "<b>" not in page

    run = cli("texture", cohort, *QUICK, "--contrast", "T1w", "-o", tmp_path / "none", "--json")
    assert json.loads(run.out)["answer"].startswith("No scan has an ROI of 200 voxels")


def test_an_nnunet_folder_needs_no_labels(cli, tmp_path, no_figures):
    save(tmp_path / "imagesTr/a_0000.nii.gz", phantom()[0])
    dataset = {"channel_names": {"0": "T1w"}, "labels": {"background": 0}, "file_ending": ".nii.gz"}
    (tmp_path / "dataset.json").write_text(json.dumps(dataset))
    assert "The cohort has no labels" in cli("texture", tmp_path, *QUICK, "-o", tmp_path / "out").out


def test_other_grids_are_aligned_in_world_space_or_skipped(cli, tmp_path, no_figures):
    (first, labels), (second, _) = phantom(), phantom(contrast="T2w")
    labels[13, 3:5, 12] = 2
    save(tmp_path / "T1w.nii", first), save(tmp_path / "labels.nii", labels)
    stored_as(save(tmp_path / "cropped.nii", second[1:], shifted(2)), tmp_path / "T2w.nii", "PIL")
    save(tmp_path / "far.nii", second, shifted(500))
    save(tmp_path / "part.nii", first[11:], shifted(22))
    rows = ("1,T1w,T1w.nii,labels.nii", "1,T2w,T2w.nii,", "1,CT,far.nii,", "2,T1w,part.nii,labels.nii")
    run = cli("texture", listing(tmp_path, *rows), *QUICK, "-o", tmp_path / "out")
    assert "were not compared in 4 cases" in run.out and "(part.nii) reach past the image" in run.out
    real = table(tmp_path / "out/real_contrasts.csv").set_index(["contrast", "other_contrast", "label"])
    mean, whole = plain_ngf(first, second)
    aligned = real.sort_index().loc["T1w", "T2w"]
    assert list(aligned["ngf"]) == pytest.approx([whole[labels == 1].mean(), np.nan, mean], 1e-4, nan_ok=True)
    assert aligned.loc["2", "voxels"] == 2 and set(aligned["alignment"]) == {"resampled"}
    assert real.loc[("T1w", "CT", "roi"), "alignment"].startswith("skipped")


def test_sessions_are_not_compared_with_each_other(cli, tmp_path, no_figures):
    for session, contrast in [(session, contrast) for session in (1, 2) for contrast in ("T1w", "T2w")]:
        name = f"sub-1/ses-{session}/anat/sub-1_ses-{session}_{contrast}.nii"
        save(tmp_path / name, phantom(session, contrast=contrast)[0])
    assert cli("texture", tmp_path, *QUICK, "-o", tmp_path / "out").code == 0
    real = table(tmp_path / "out/real_contrasts.csv")
    assert list(real["scan"].str[:11]) == list(real["other_scan"].str[:11]) and len(real) == 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--recipe", "palete"], "Did you mean 'palette'?"),
        (["--recipe", "palette.yaml"], "also named 'palette'"),
        (["--contrast", "T1"], "no scan has the contrast 'T1'. Did you mean 'T1w'?"),
        (["--device", "abacus"], "cannot be used"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(cli, cohort, tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "palette.yaml").write_text("steps: [noise]")
    run = cli("texture", cohort, *QUICK, *options, "-o", "out")
    assert (run.code, run.out, run.err.count("\n")) == (2, "", 1) and words in run.err
    assert not (tmp_path / "out").exists()


def test_a_damaged_scan_stops_the_study_before_it_starts(cli, cohort, tmp_path):
    root = shutil.copytree(cohort, tmp_path / "cohort")
    (root / "sub-003/anat/sub-003_T2w.nii.gz").write_text("junk")
    run = cli("texture", root, *QUICK, "-o", tmp_path / "out")
    assert run.code == 2 and "sub-003_T2w.nii.gz" in run.err and "Measuring" not in run.err


def test_unrelated_results_are_never_replaced(study, cli, cohort, tmp_path):
    root, out = study
    before = {path: path.read_bytes() for path in out.iterdir()}
    assert "other scans" in cli("texture", cohort, *QUICK, "--contrast", "T1w", "-o", out).err
    assert "other recipes" in cli("texture", root, "--recipe", "baseline", "-o", out).err
    assert before == {path: path.read_bytes() for path in out.iterdir()}
    for name in ("report.html", "texture.csv", "study.json", "texture.json"):
        (tmp_path / name).write_text("{}")
        run = cli("texture", root, *QUICK, "-o", tmp_path)
        assert run.code == 2 and name in run.err and (tmp_path / name).read_text() == "{}"
        (tmp_path / name).unlink()


def test_the_help_has_an_example(cli):
    assert "Example: palettelab texture" in " ".join(cli("texture", "--help").out.split())
