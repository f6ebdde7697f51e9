import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load

from palettelab import UserError
from palettelab.probe.engine import Probe
from palettelab.probe.freesurfer import measure_of
from simulated_tables import people, probe_file

SUBJECTS = people(16)[["participant_id", "sex", "age"]]
MEASURES = ["head", "brain", "cortex", "ventricle"]


def gathered(path):
    """The dataset, the values of its last set, and the reason for each thing that was left out."""
    dataset, files = Probe(path, path.parent / "out").sources[0].gather()
    values = load(files[dataset.sets[-1].file])["values"]
    return (
        dataset,
        pd.DataFrame(values, dataset.subjects, dataset.sets[-1].columns),
        {one.name: one.reason for one in dataset.left_out},
    )


def with_features(folder, entry, subjects=SUBJECTS):
    subjects.to_csv(folder / "participants.tsv", sep="\t", index=False)
    (folder / "p.yaml").write_text(
        f"participants: participants.tsv\ntargets: [sex, age]\nfeatures: {{fs: {entry}}}"
    )
    return gathered(folder / "p.yaml")


def test_targets_identifiers_and_text_never_become_features(tmp_path):
    table, rng = people(), np.random.default_rng(0)
    leaks = {
        "age_at_scan": (table["age"] + rng.normal(size=60), "named like the target age"),
        "months": ((12 * table["age"]).round(), "a copy of the target age"),
        "decade": (table["age"] // 10, "a copy of the target age"),
        "chromosomes": (np.where(table["sex"] == "M", 2, 1), "a copy of the target sex"),
        "scan_id": (rng.integers(10**6, size=60), "an identifier"),
        "position": (rng.permutation(60) + 1, "an identifier"),
        "dx_group": (rng.integers(2, size=60), "about the participant, not a measure"),
        "remarks": (["moved"] * 59 + ["3"], "text"),
        "vessel": (0, "the same for everyone, or empty"),
    }
    sound = {name: rng.normal(size=60) for name in ("folding_index", "label_17", "average_thickness")}
    table = table.assign(**sound, **{name: values for name, (values, _) in leaks.items()})
    _, values, reasons = gathered(probe_file(tmp_path, table))
    assert list(values) == [*MEASURES, *sound]
    assert {name: reasons[name] for name in leaks} == {name: why for name, (_, why) in leaks.items()}
    assert reasons["sex"] == reasons["age"] == "a target"


def test_a_participants_column_is_a_feature_only_when_asked_for_by_name(tmp_path):
    table = people(16).assign(iq=np.linspace(80, 130, 16))
    table.to_csv(tmp_path / "t.csv", index=False)
    subjects = table[["participant_id", "sex", "age", "iq"]]
    assert "iq" not in with_features(tmp_path, "t.csv", subjects)[1]
    assert list(with_features(tmp_path, "{table: t.csv, columns: [IQ, age]}", subjects)[1]) == ["iq"]


def test_subjects_without_features_or_a_target_are_named(tmp_path):
    table = people(20)
    table.loc[1, [*MEASURES, "noise_a"]] = np.nan
    table.loc[2, "head"] = np.nan
    table["participant_id"] = range(20)  # as a spreadsheet saves 000, 001 ...
    table.drop(0).to_csv(tmp_path / "t.csv", index=False)
    subjects = people(19)[["participant_id", "sex", "age"]]
    subjects.loc[3, "age"], subjects.loc[4, "sex"], subjects.loc[5, "sex"] = np.nan, "other", "male"
    dataset, values, _ = with_features(tmp_path, "t.csv", subjects)
    assert {(one.name, one.source, one.reason) for one in dataset.left_out if one.kind == "subject"} == {
        ("sub-000", "fs", "no row"),
        ("sub-001", "fs", "over half of the values are missing"),
        ("sub-003", "age", "no value"),
        ("sub-004", "sex", "in a class of fewer than 6 subjects"),
        ("19", "participants.tsv", "no row"),
    }
    assert values.loc["sub-007", "head"] == pytest.approx(table["head"][7]) and dataset.sets[0].gaps == 1
    assert dataset.targets[0].classes == ["F", "M"] and "sub-005" in dataset.targets[0].subjects


def test_a_row_of_totals_is_no_subject(tmp_path):
    table = people(16)
    table.loc[16] = table.sum(numeric_only=True).to_dict() | {"participant_id": "Total"}
    assert gathered(probe_file(tmp_path, table))[0].subjects == list(SUBJECTS["participant_id"])


def test_each_visit_gets_its_own_age_and_stays_with_its_subject(tmp_path):
    first, second = people(16), people(16, seed=1)
    visits = pd.concat([first.assign(session="ses-01"), second.assign(session="ses-02")])
    names = visits["participant_id"] + "_ses-" + visits["session"].str[-1]
    visits[MEASURES].assign(subject=names)[::-1].to_csv(tmp_path / "t.csv", index=False)
    dataset, values, _ = with_features(tmp_path, "t.csv", visits[["participant_id", "session", "sex", "age"]])
    age = dataset.targets[1]
    assert age.subjects[:2] == ["sub-000"] * 2 and age.values[:2] == [first["age"][0], second["age"][0]]
    assert list(values["head"][:2]) == pytest.approx([first["head"][0], second["head"][0]])


@pytest.mark.parametrize(
    ("endings", "sessions"),
    [
        ("_MR1 _MR2", "1 2"),
        ("_visit01 _visit02", "1 2"),
        ("_run-1 _run-2", "run1 run2"),
        ("_bl _m12", "bl m12"),
        ("_20240501 _20250102", "2024-05-01 2025-01-02"),
    ],
)
def test_visits_in_a_name_are_one_subject_as_in_a_cohort(tmp_path, endings, sessions):
    pairs = enumerate(zip(endings.split(), sessions.split(), strict=True))
    visits = pd.concat([people(16, seed=n).assign(end=end, session=session) for n, (end, session) in pairs])
    named = visits.assign(participant_id=visits["participant_id"] + visits["end"])
    named[["participant_id", *MEASURES]].to_csv(tmp_path / "t.csv", index=False)
    for subjects in (named[list(SUBJECTS)], visits[[*SUBJECTS, "session"]]):
        dataset, values, _ = with_features(tmp_path, "t.csv", subjects)
        age = dataset.targets[1]
        assert age.subjects == sorted(visits["participant_id"]) and not dataset.cautions
        assert age.values[:2] == list(visits["age"][0])
        assert list(values["head"][:2]) == pytest.approx(list(visits["head"][0]))


def test_names_that_may_be_visits_are_pointed_out(tmp_path):
    table = people(16).assign(participant_id=[f"p{n // 2}_{n % 2}" for n in range(16)])
    assert "p0_0 and p0_1 count as two subjects" in gathered(probe_file(tmp_path, table))[0].cautions[0]


def test_a_code_for_a_missing_value_is_no_value(tmp_path):
    table = people(20).assign(iq=[-9999, -999, *np.linspace(80, 130, 18)])
    dataset, _, reasons = gathered(probe_file(tmp_path, table, targets="[iq]"))
    assert min(dataset.targets[0].values) == 80 and reasons["sub-000"] == reasons["sub-001"] == "no value"


def test_repeated_scans_are_visits_and_one_scan_under_two_names_is_flagged(tmp_path):
    values = np.random.default_rng(0).normal(size=(32, 12))
    values[3] = values[0]
    scans = pd.DataFrame(values).assign(subject=[*SUBJECTS["participant_id"]] * 2, run=[1] * 16 + [2] * 16)
    scans.to_csv(tmp_path / "t.csv", index=False)
    dataset, found, _ = with_features(tmp_path, "t.csv")
    assert found.loc["sub-001"].to_numpy() == pytest.approx(values[[1, 17]])
    assert "sub-000 = sub-003" in dataset.cautions[0]


def test_the_kind_of_a_target_follows_its_values_unless_it_is_given(tmp_path):
    table = people().assign(grade=np.arange(60) % 3, score=np.arange(60) % 9)
    for targets, kinds in {"[grade, score]": [3, 0], "{grade: number, score: classes}": [0, 9]}.items():
        assert [
            len(one.classes) for one in gathered(probe_file(tmp_path, table, targets=targets))[0].targets
        ] == kinds


def write_stats(folder, atlas, parcels, number):
    folder.mkdir(parents=True, exist_ok=True)
    for side, more in (("lh", 0), ("rh", 0.5)):
        lines = ["# Measure Cortex, NumVert, Number of Vertices, 9, unitless"]
        lines += ["# ColHeaders StructName NumVert SurfArea GrayVol ThickAvg ThickStd"]
        lines += [
            f"{name}   11 {900 + number**2} 3000  {2 + more + number / 100:.3f} 0.4" for name in parcels
        ]
        (folder / f"{side}.{atlas}.stats").write_text("\n".join(lines) + "\n")
    (folder / "aseg.stats").write_text(
        f"# Measure EstimatedTotalIntraCranialVol, eTIV, Total Volume, {15e5 + number}, mm^3\n"
        f"# Measure SurfaceHoles, SurfaceHoles, Total number of defect holes, {number}, unitless\n"
        "# ColHeaders  Index SegId NVoxels Volume_mm3 StructName normMean \n"
        f"  1  26  700  {650.5 + number}  Left-Accumbens-area   73.4 \n"
    )


def test_stats_files_of_desikan_and_schaefer(tmp_path):
    schaefer = ["Background+FreeSurfer_Defined_Medial_Wall", "7Networks_LH_Vis_1"]
    for number, name in enumerate(SUBJECTS["participant_id"]):
        write_stats(tmp_path / "fs" / name / "stats", "aparc", ["cuneus", "insula"], number)
        write_stats(
            tmp_path / "fs" / name / "stats", "Schaefer2018_400Parcels_7Networks_order", schaefer, number
        )
    (tmp_path / "fs/sub-015/stats/rh.aparc.stats").unlink()
    _, values, reasons = with_features(tmp_path, "fs")
    assert values.shape == (15, 8) and reasons == {"sub-015": "no rh.aparc.stats"}
    assert values.loc["sub-003", ["rh_insula_thickness", "lh_cuneus_area"]].tolist() == pytest.approx(
        [2.53, 909]
    )
    values = with_features(tmp_path, "{freesurfer: fs, atlas: [schaefer, aseg], measures: [area]}")[1]
    expected = {f"{side}_7networks_lh_vis_1_area": 904 for side in ("lh", "rh")}
    assert values.loc["sub-002"].to_dict() == expected | {"left_accumbens_area": 652.5, "etiv": 1500002}
    assert list(map(measure_of, values)) == ["surface area"] * 2 + ["volume or other"] * 2
    with pytest.raises(UserError, match="no single atlas 'destrieux'"):
        with_features(tmp_path, "{freesurfer: fs, atlas: destrieux}")
    cut = tmp_path / "fs/sub-004/stats/lh.aparc.stats"
    cut.write_text(cut.read_text()[:-12])
    with pytest.raises(UserError, match=r"sub-004.stats.lh\.aparc\.stats, line 4"):
        with_features(tmp_path, "fs")


def test_longitudinal_runs_replace_their_template_and_first_runs(tmp_path):
    for number, name in enumerate(SUBJECTS["participant_id"]):
        for run, shift in {name: 50, f"t{number}": 50, f"t{number}.long.{name}": 0}.items():
            write_stats(tmp_path / "fs" / run / "stats", "aparc", ["cuneus"], number + shift)
    _, values, reasons = with_features(tmp_path, "fs")
    assert values["lh_cuneus_area"].tolist() == [900 + n**2 for n in range(16)] and not reasons


def test_freesurfers_tables_are_joined_by_subject(tmp_path):
    table = people(16)
    corners = {
        "lh.aparc.thickness": "head",
        "rh.Schaefer2018_400Parcels.area": "brain",
        "Measure:volume": "cortex",
    }
    for at, (corner, column) in enumerate(corners.items()):
        own = {
            corner: "run/" + table["participant_id"] + "/",
            column: table[column],
            "eTIV": table["ventricle"],
        }
        pd.DataFrame(own)[at:].sample(frac=1, random_state=at).to_csv(
            tmp_path / f"{at}.txt", sep="\t", index=False
        )
    _, values, reasons = with_features(tmp_path, "[0.txt, 1.txt, 2.txt]")
    assert list(values) == ["head", "etiv", "brain", "cortex"] and set(reasons) == {"sub-000", "sub-001"}
    assert values.to_numpy() == pytest.approx(table[["head", "ventricle", "brain", "cortex"]][2:].to_numpy())


def test_the_public_tables_keep_every_measure_that_varies(public_data, tmp_path):
    for name, shape in {"abide_freesurfer": (1035, 121), "ixi_volumes": (291, 252)}.items():
        table = public_data / "feature_tables" / f"{name}.csv"
        (tmp_path / "p.yaml").write_text(f"participants: '{table}'\ntargets: age\nfeatures: '{table}'")
        assert gathered(tmp_path / "p.yaml")[1].shape == shape
