import re
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from palettelab.report import plots
from palettelab.report.slices import Tile
from palettelab.study.compare import compare
from palettelab.study.manifest import Screened
from palettelab.study.report import worst_cases
from phantoms import save
from simulated_scores import PLAN, save_study, simulate

SVG = plots.as_svg
pytestmark = pytest.mark.usefixtures("no_drawing")


def report(folder, scores, against, **settings):
    """The page, and its text."""
    save_study(folder, scores, **settings)
    page = compare(folder, against, folder)
    return page, unescape((folder / "report.html").read_text("utf-8"))


def test_the_headline_flags_opposite_signs_and_shows_the_spread_of_seeds(tmp_path):
    gains = {"CT": 0.3, "PET": -0.1}
    lines = [
        f"{arm},{seed},s{n},T1,{contrast},{0.4 + n / 100 + (arm == 'new') * (gain + n / 1000 + seed / 100)}"
        for arm in ("old", "new")
        for seed in range(3)
        for n in range(9)
        for contrast, gain in gains.items()
    ]
    (tmp_path / "s.csv").write_text("\n".join(["arm,seed,subject,train_contrast,contrast,dice", *lines]))
    page = compare(tmp_path / "s.csv", "old", tmp_path / "out")
    assert page.answers[0].startswith(
        "Trained on T1, new scored 11.4 Dice points higher than old on unseen CT and PET"
    )
    assert page.cautions[0] == "The pooled figure for new hides opposite signs: +31.4 on CT, -8.6 on PET."
    assert "seeds 74.4 to 76.4" in (tmp_path / "out/report.html").read_text("utf-8")


def test_what_the_figures_leave_out_is_said(tmp_path):
    lines = ["a,s,T1,T2,0.5,found", "b,s,T1,T2,0.6,found", "a,t,T1,T2,0,", "b,t,T1,T2,,"]
    lines += ["a,s,T1,CT,,false-positive", "b,s,T1,CT,,absent"]
    (tmp_path / "s.csv").write_text("\n".join(["arm,subject,train_contrast,contrast,dice,outcome", *lines]))
    cautions = " ".join(compare(tmp_path / "s.csv", "a", tmp_path / "out").cautions)
    for words in ("leaves 1 case out", "1 for a, 0 for b", "No score is on T1", "cannot reach"):
        assert words in cautions


def test_the_page_is_offline_and_users_text_stays_text_in_every_file(tmp_path, monkeypatch):
    monkeypatch.setattr(plots, "as_svg", SVG)
    name = "=<b>$x_/../%"
    save_study(tmp_path, simulate({"old": 0, name: 0.1}, labels=("1", "_<i>")))
    compare(tmp_path, "old", tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert re.search(r"<body>\s*<h1>Trained on T1, the =&lt;b&gt;\$x_/../% models scored", page)
    assert not re.search("<b>|<i>|<script", page)
    assert set(re.findall(r'(?:src|href)="([^":]*):', page)) == {"data"}
    files = {path.relative_to(tmp_path / "out").as_posix() for path in tmp_path.glob("out/*/*")}
    assert files == set(re.findall(r'href="(\w+/[^"]+)"', page))
    assert name in ElementTree.parse(tmp_path / "out/figures/forest.svg").getroot().itertext()
    means = pd.read_csv(tmp_path / "out/tables/means_dice.csv")
    assert means["Arm"].tolist() == ["old", f"'{name}"]
    assert r"=\textless{}b\textgreater{}\$x\_/../\%" in (tmp_path / "out/tables/means_dice.tex").read_text()


def test_a_ladder_tests_each_step_and_flags_a_fill_swap_that_turns_with_the_direction(tmp_path):
    def swap(trained, tested, label):
        return 0.2 + {("T1", "T2", "edema"): 0.15, ("T2", "T1", "edema"): -0.1}.get(
            (trained, tested, label), 0.03
        )

    gains = {"baseline": 0, "noise-fill": 0.2, "palette": swap}
    scores = simulate(gains, trained=("T1", "T2"), labels=("edema", "core"))
    page, text = report(tmp_path, scores, "baseline", ladders={"plain": list(gains)})
    own = scores.query("train_contrast == 'T2' and contrast == 'T1'").pivot_table("dice", "subject", "arm")
    step = own["palette"] - own["noise-fill"]
    rung = pd.read_csv(tmp_path / "tables/ladder-plain_dice.csv", index_col="Arm").loc["palette"]
    assert [rung[f"{key}: brains (T2 → T1)"] for key in ("mean", "delta", "p_holm")] == pytest.approx(
        [100 * own["palette"].mean(), 100 * step.mean(), stats.wilcoxon(step).pvalue]
    )
    assert "The fill swap: noise-fill → palette" in text
    reversals = pd.read_csv(tmp_path / "tables/reversals.csv")
    assert sorted(reversals["Turns between"]) == ["directions", "directions", "labels"]
    assert reversals["Losses"].str.contains(r"\* for edema, T2 → T1").sum() == 1
    assert len(page.answers) == 2 and "2 more reversals" in page.cautions[0]


def test_many_arms_get_one_sentence_and_holm_can_make_a_sample_too_small(tmp_path):
    gains = {"none": 0, "a": 0.1, "b": 0.2, "c": -0.1, "d": 0.05}
    page, _ = report(tmp_path, simulate(gains, subjects=6, contrasts=("T1", "T2", "CT"), seeds=3), "none")
    [answer] = page.answers
    assert (
        "3 of 4 arms scored clearly higher than none on unseen CT and T2, and 1 scored lower. The best was b"
        in answer
    )
    assert page.cautions[0].endswith("the test on any one of them cannot reach p < 0.05. It needs 7.")


def test_an_arm_of_fewer_regions_is_marked_and_paired_on_those_alone(tmp_path):
    easier = lambda trained, tested, label: 0.2 * (label == "whole")  # noqa: E731
    scores = simulate({"three": easier, "one": easier}, contrasts=("T1",), labels=("whole", "core"), noise=0)
    page, _ = report(tmp_path, scores.query("arm == 'three' or label == 'whole'"), "three")
    assert (
        "one (whole only) models did not clearly differ" in page.answers[0] and "+0.0 Dice" in page.answers[0]
    )
    assert "not all over the same labels and scans: one (whole only)" in page.cautions[0]
    assert pd.read_csv(tmp_path / "tables/means_dice.csv")["Arm"].tolist() == ["three", "one (whole only)"]


def test_failed_runs_come_first_even_without_the_reference(tmp_path):
    scores = simulate({"old": 0, "a": 0.1, "b": 0.2})
    save_study(tmp_path, scores, failures={"old, fold 0": "Out of memory."}, ladders={"l": ["old", "a", "b"]})
    scores.query("arm != 'old'").to_csv(tmp_path / "scores.csv", index=False)
    page = compare(tmp_path, "old", tmp_path)
    assert page.cautions[0] == "1 run failed, so these results are incomplete. old, fold 0: Out of memory."
    assert "old has no scores" in page.cautions[1] and "b reached a mean Dice" in page.answers[0]
    assert set(pd.read_csv(tmp_path / "comparisons.csv").query("n > 0")["against"]) == {"a"}


@pytest.mark.parametrize(
    ("gains", "words"), [((0.01, 0.02), "joint is optimistic.*on later is not"), ((0.03, 0), "kept nothing")]
)
def test_screening_says_what_was_kept_and_which_result_is_optimistic(tmp_path, gains, words):
    arms = {"none": 0, "turn": 0.02} | ({"joint": 0.02} if min(gains) else {})
    scores = simulate(arms, contrasts=("T1",))
    later = scores.assign(dataset="later", fold="ensemble", scan="later" + scores["scan"])
    screening = [Screened(train_contrast="T1", arm="turn", against="none", gains=gains)]
    joint = {"joint": {"is_joint": True}}
    page, _ = report(tmp_path, pd.concat([scores, later]), "none", arm_settings=joint, screening=screening)
    assert re.search(words, page.cautions[0])
    [row] = pd.read_csv(tmp_path / "tables/screening.csv").to_dict("records")
    assert (row["Kept"] == "yes", row["gain: Fold 1"]) == (min(gains) > 0, 100 * gains[1])


def test_the_methods_follow_each_arms_settings(tmp_path):
    planes = {"axial": 2.0, "coronal": 1.0}
    flat = PLAN.model_copy(update={"planes": planes, "patch": (64, 48, 1), "loss": "dice"})
    noise, palette = {"noise": {"p": 0.1}}, {"palette": {"p": 0.5}}
    own = {"plans": (flat, flat), "checkpoint": "v100", "train_on": {"grade": ["HGG"]}, "outer_mask": "a"}
    settings = {"a": {"augmentation": [noise]}, "b": {"augmentation": [noise, palette], **own}}
    _, text = report(tmp_path, simulate({"a": 0, "b": 0}), "a", arm_settings=settings, validation=0.2)
    for words in (
        "2-fold cross-validation by subject on brains (8 subjects)",
        "20% were set aside",
        "for b, axial and coronal slices of 64 × 48 voxels",
        "weights 2 : 1",
        "cross-entropy and soft Dice; for b, soft Dice.",
        "1,500 steps of AdamW",
        "in every arm had noise (p = 0.1)",
        "b added palette (p = 0.5)",
        "only the subjects whose grade was HGG",
        "outermost region of b",
        "last step; for b, those with the best Dice on validation patches, all of them synthesised",
    ):
        assert words in text


def test_curves_are_means_over_runs_of_old_and_new_files(tmp_path, monkeypatch):
    runs = save_study(tmp_path, simulate({"a": 0}, seeds=2)).runs
    files = ["step,seconds,loss\n1,0,4\n2,0,2", "step,seconds,loss,validation_dice\n1,0,2,\n2,0,1,0.5", "\0"]
    for run, text in zip(runs, files, strict=False):
        (tmp_path / run.model).mkdir(parents=True)
        (tmp_path / run.model / "training.csv").write_text(text)
    drawn = []
    monkeypatch.setattr(plots, "as_svg", lambda figure: drawn.append(figure) or b"<svg/>")
    compare(tmp_path, "a", tmp_path)
    assert [axes.lines[0].get_xydata().tolist() for axes in drawn[-1].axes] == [[[1, 3], [2, 1.5]], [[2, 50]]]
    assert "training.csv was found for 2 runs" in (tmp_path / "report.html").read_text("utf-8")


def test_worst_cases_compare_regions_and_skip_ignored_voxels(tmp_path, monkeypatch):
    scores = simulate({"both": 0, "outer": 0}, subjects=1, contrasts=("T1",), labels=("whole", "core"))
    scores = scores.query("arm == 'both' or label == 'whole'")
    manifest = save_study(tmp_path, scores, regions={"whole": (1, 2, 3), "core": (3,)}, ignore=9)

    def column(values):
        return np.tile(np.array(values, np.uint8)[None, :, None], (2, 1, 2))

    save(tmp_path / "000_T1.nii", column([0, 1, 2, 3, 4]))
    save(tmp_path / "000_T1_seg.nii", column([0, 2, 3, 9, 3]))
    for run in manifest.runs:
        save(tmp_path / run.folder / "predictions/000_T1.nii.gz", column([0, 1, 1, 1, 0]))
    tiles: list[Tile] = []
    monkeypatch.setattr(worst_cases, "tile_sheet", lambda rows: tiles.extend(row[0] for row in rows) or b"")
    compare(tmp_path, "both", tmp_path)
    wrong = [(tile.masks[0] != tile.masks[1])[::-1, 0].tolist() for tile in tiles[1:]]
    assert wrong == [[False, False, True, False, True], [False, False, False, False, True]]


def test_a_test_set_of_healthy_subjects_has_its_false_positives_counted(tmp_path):
    scores = simulate({"a": 0}, contrasts=("T1",))
    healthy = scores.assign(dataset="controls", dice=np.nan, reference_ml=0, outcome="false-positive")
    page, _ = report(tmp_path, pd.concat([scores, healthy]), "a")
    assert page.cautions == [
        "Every reference of controls is empty, so it has no scores. False positives: 8 for a."
    ]
