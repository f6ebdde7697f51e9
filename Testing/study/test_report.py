from palettelab.study.compare import compare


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
        "Trained on T1, new scored 11.4 Dice points higher than old on unseen CT, PET"
    )
    assert page.cautions[1:] == ["The pooled figure for new hides opposite signs: +31.4 on CT, -8.6 on PET."]
    assert "seeds 74.4 to 76.4" in (tmp_path / "out/report.html").read_text("utf-8")


def test_what_the_figures_leave_out_is_said(tmp_path):
    lines = ["a,s,T1,T2,0.5,found", "b,s,T1,T2,0.6,found", "a,t,T1,T2,0,", "b,t,T1,T2,,"]
    lines += ["a,s,T1,CT,,false-positive", "b,s,T1,CT,,absent"]
    (tmp_path / "s.csv").write_text("\n".join(["arm,subject,train_contrast,contrast,dice,outcome", *lines]))
    cautions = " ".join(compare(tmp_path / "s.csv", "a", tmp_path / "out").cautions)
    for words in ("leaves 1 case out", "1 for a, 0 for b", "No score is on T1", "cannot reach"):
        assert words in cautions
