"""Names that look like markup, formulas or commands stay text in all that a study writes."""

import csv
import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
import yaml

from palettelab.files.tables import read_table, write_table
from palettelab.study.engine import run_study
from phantoms import LEVELS, phantom, save

NAMES = ["<b>", "=1+1", "a_b & c%", "$(x) `y` $z", '"it\'s" {#}', "Zoë ≥ 5 β"]
SUBJECTS = ["NUL", "../up", "=1+1", "<b>", "a:b?", "A:B*"]
CONTRASTS = {"T1w": "@T1 <b>$x$", "T2w": "-T2\\|*"}
ARMS = ["=" + " ".join(NAMES), "con"]
LABEL, COLUMN, TITLE = "+" + " ".join(NAMES), "=site <b>", "</title>" + " ".join(NAMES)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    root, rows = tmp_path_factory.mktemp("names"), []
    for number, subject in enumerate(SUBJECTS):
        for contrast in LEVELS:
            image, ball = phantom(number, (10, 10, 10), contrast)
            ball[:5] *= 2
            files = save(root / f"{number}{contrast}.nii", image), save(root / f"{number}.nii", ball)
            cells = subject, CONTRASTS[contrast], *(file.name for file in files), NAMES[number]
            rows.append(dict(zip(("subject", "contrast", "image", "labels", COLUMN), cells, strict=True)))
    write_table(root / "a & b.csv", list(rows[0]), rows)
    write_table(
        root / "dseg.tsv", ["index", "name"], [{"index": 1, "name": LABEL}, {"index": 2, "name": "[x]"}]
    )
    study = {
        "cohort": "a & b.csv",
        "train_contrast": [CONTRASTS["T1w"]],
        "folds": 2,
        "steps": 1,
        "title": TITLE,
    }
    study |= {"arms": dict(zip(ARMS, ("none", "baseline"), strict=True)), "split_by": [COLUMN]}
    (root / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    run_study(root / "study.yaml", root / "out", device="cpu", jobs=1)
    return root / "out"


def test_the_page_and_its_figures_show_them_and_gain_no_element(results):
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed((results / "report.html").read_text("utf-8"))
    assert not tags & {"b", "script"}
    for name in (*NAMES, *ARMS, *CONTRASTS.values(), LABEL, TITLE):
        assert any(name in text for text in texts), name
    drawn = " ".join(
        text for svg in results.glob("figures/*") for text in ElementTree.parse(svg).getroot().itertext()
    )
    assert CONTRASTS["T1w"] in drawn


def test_no_cell_is_a_formula_and_the_names_are_read_back(results):
    tables = list(results.rglob("*.csv"))
    assert len(tables) > 5
    for path in tables:
        for cells in csv.reader(path.read_text("utf-8").splitlines()):
            for cell in cells:
                assert not cell.startswith(tuple("=+-@")) or re.fullmatch(r"-[\d.e-]+", cell), path
    rows = read_table(results / "scores.csv", ["arm"])
    expected = {
        "subject": SUBJECTS,
        "arm": ARMS,
        "contrast": CONTRASTS.values(),
        "label_name": [LABEL, "[x]"],
    }
    for column, names in expected.items():
        assert {row[column] for row in rows} == set(names)


def test_every_file_has_a_name_of_its_own_that_windows_allows(results):
    paths = [path.relative_to(results) for path in results.rglob("*")]
    assert len({str(path).casefold() for path in paths}) == len(paths)
    assert sum(path.parent.name == "predictions" for path in paths) == len(ARMS) * len(SUBJECTS) * len(LEVELS)
    for path in paths:
        assert not re.search(r'[<>:"\\|?*\0-\x1f]|[. ]$', path.name), path
        assert not re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", path.name.partition(".")[0], re.I), path


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_sets_them_as_letters(results, tmp_path):
    inputs = "".join(
        f"{path.read_text('utf-8')}\\clearpage\n" for path in sorted(results.glob("tables/*.tex"))
    )
    packages = r"\usepackage[paperwidth=60cm]{geometry}\usepackage{booktabs,graphicx,longtable}"
    document = rf"\documentclass{{article}}{packages}\begin{{document}}{inputs}\end{{document}}"
    (tmp_path / "all.tex").write_text(document, "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace", check=False)
    log = (tmp_path / "all.log").read_text(errors="replace")
    assert done.returncode == 0 and "Missing character" not in log, done.stdout[-800:]
    for name in (r"\textless{}b\textgreater{}", r"a\_b \& c\%", r"\$(x)", r"\{\#\}", r"Zoë $\geq$ 5 $\beta$"):
        assert name in inputs
