"""Tables, YAML and JSON as people save them, and past their limits."""

import json
import os

import pytest

import palettelab as pl
from palettelab.data.yaml_text import read_yaml
from palettelab.files.tables import read_table, write_table
from palettelab.files.text import LARGEST_TEXT, parse_json, typed_path


def saved(tmp_path, text):
    (tmp_path / "f").write_text(text, "utf-8")
    return tmp_path / "f"


def numbers(tmp_path, separator, cells):
    text = f"id{separator}x\n" + "".join(f'a{separator}"{cell}"\n' for cell in cells)
    return [row.number("x") for row in read_table(saved(tmp_path, text), ["id", "x"])]


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (";", ["0,85", "1,234", "1.234,5", "1\u202f234,5", "1,0E-03"], [0.85, 1.234, 1234.5, 1234.5, 0.001]),
        (",", ["1.234", "1,234.5", "1,234,567", "1'234", "1e-3"], [1.234, 1234.5, 1234567, 1234, 0.001]),
        (",", ["0,5", "1,234", "85%", "−2"], [0.5, 1.234, 0.85, -2]),
        (";", ["1,234"], [1.234]),
    ],
)
def test_numbers_are_read_in_their_tables_notation(tmp_path, separator, cells, expected):
    assert numbers(tmp_path, separator, cells) == expected


@pytest.mark.parametrize(
    ("separator", "cells"), [(",", ["1,234", "7"]), (";", ["1.234", "0,5"]), (";", ["1,234", "0.5"])]
)
def test_a_mark_that_may_separate_thousands_is_not_guessed(tmp_path, separator, cells):
    with pytest.raises(pl.UserError, match=r"line 2: .* could be 1234 or"):
        numbers(tmp_path, separator, cells)


def test_a_column_may_be_repeated_only_with_its_cells(tmp_path):
    assert read_table(saved(tmp_path, "a,b,A\n1,2,1\n"), ["a"])[0].cells == {"a": "1", "b": "2"}
    with pytest.raises(pl.UserError, match="line 3: there are two columns for 'a'"):
        read_table(saved(tmp_path, "a,b,A\n1,2,1\n1,2,3\n"), ["a"])


def test_a_stray_quote_does_not_swallow_the_rows_below(tmp_path):
    assert len(read_table(saved(tmp_path, 'a,note\n1,"two\nlines"\n2,"x"'), ["a"])) == 2
    with pytest.raises(pl.UserError, match=r"line 2: .*never closed"):
        read_table(saved(tmp_path, 'a,note\n1,"five\n2,six\n'), ["a"])


@pytest.mark.parametrize("name", ["t.csv", "t.tsv"])
def test_formulas_are_written_as_text_and_read_back(tmp_path, name):
    names = ["=1+1", "+a", "-a", "@a", "'=a", "'a", "007"]
    write_table(tmp_path / name, ["=x"], [{"=x": text} for text in names])
    assert not any(line[0] in "=+-@" for line in (tmp_path / name).read_text().splitlines())
    assert [row["=x"] for row in read_table(tmp_path / name, ["=x"])] == names


def test_a_table_that_was_cut_short_is_refused(tmp_path):
    text = "a,b,c\n1,2,3\n1\u200b,2,3\0\n1,2"
    with pytest.raises(pl.UserError, match=r"line 4: .*cut short"):
        read_table(saved(tmp_path, text), ["a"])
    rows = read_table(saved(tmp_path, text + "\n"), ["a"])
    assert [row["a"] + row["c"] for row in rows] == ["13", "13", "1"]


def test_paths_are_taken_as_typed(tmp_path):
    assert typed_path(tmp_path, '".\\a b\\c.nii"') == tmp_path / "a b/c.nii"
    assert typed_path(tmp_path, "~scan.nii") == tmp_path / "~scan.nii"
    with pytest.raises(pl.UserError, match="single quotes"):
        typed_path(tmp_path, read_yaml(saved(tmp_path, '"data\\new"')))
    if os.name != "nt":
        with pytest.raises(pl.UserError, match="on a Windows machine"):
            typed_path(tmp_path, "C:\\scans\\c.nii")


def test_yaml_anchors_and_merges_work(tmp_path):
    text = "a: &a {x: 1, y: 007}\nb: &b {y: 2, z: ~}\nc: {<<: [*a, *b], x: no}"
    assert read_yaml(saved(tmp_path, text))["c"] == {"x": "no", "y": "007", "z": None}


def chain(link, length):
    return "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} {link(f'*a{n}')}\n" for n in range(length))


PAST_A_LIMIT = {
    "long": (read_yaml, "#" * 1_000_001, "1,000,000 characters"),
    "many": (read_yaml, "a: [" + "1," * 50_000 + "]", "50,000 values"),
    "deep": (read_yaml, "[" * 900_000, "32 levels"),
    "deep by aliases": (read_yaml, chain(lambda last: f"[{last}]", 40), "32 levels"),
    "many by aliases": (read_yaml, chain(lambda last: f"[{', '.join([last] * 9)}]", 12), "50,000 values"),
    "long by aliases": (read_yaml, f"a: &a {'x' * 500_000}\nb: [*a, *a]", "1,000,000 characters"),
    "circular": (read_yaml, "a: &a [*a]", "not valid YAML"),
    "deep JSON": (parse_json, "[" * 33 + "]" * 33, "32 levels"),
    "very deep JSON": (parse_json, "[" * 900_000, "32 levels"),
    "cut JSON": (parse_json, '{"a": [1, ', "cut short"),
    "long number": (parse_json, "9" * 100_000, "thousands of digits"),
    "repeated key": (parse_json, '{"a": 1, "a": 2}', "'a' is given twice"),
    "long line": (lambda path: read_table(path, ["a"]), "a\n" + "1," * 500_001, "line 2.*1,000,000 char"),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_text_past_a_limit_is_refused(tmp_path, case):
    read, text, cause = PAST_A_LIMIT[case]
    with pytest.raises(pl.UserError, match=cause):
        read(saved(tmp_path, text))


def test_nesting_up_to_the_limit_is_read(tmp_path):
    text = "[" * 32 + '"x"' + "]" * 32
    assert read_yaml(saved(tmp_path, text)) == parse_json(tmp_path / "f") == json.loads(text)


@pytest.mark.parametrize("read", [read_yaml, parse_json, lambda path: read_table(path, ["a"])])
def test_a_huge_file_is_refused_unread(tmp_path, read):
    os.truncate(saved(tmp_path, ""), LARGEST_TEXT + 1)
    with pytest.raises(pl.UserError, match="bytes is past the limit"):
        read(tmp_path / "f")
