def test_a_comparison_never_replaces_another_kind_of_report(cli, tmp_path):
    (tmp_path / "report.html").write_text("a texture study")
    run = cli("compare", tmp_path / "scores.csv", "--against", "baseline", "-o", tmp_path)
    assert run.code == 2 and "not from a comparison" in run.err
