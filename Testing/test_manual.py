"""The manual's links, quoted messages and command lines still fit the product."""

import ast
import re
from pathlib import Path

import pytest
from typer.main import get_command

import palettelab
from palettelab.cli import app

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md")])
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def links(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        file, _, anchor = target.partition("#")
        yield (page.parent / file).resolve() if file else page, anchor


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def texts(node):
    """The strings under a node but for docstrings, with an ellipsis for each value of an f-string."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "…" for part in node.values)
    elif isinstance(node, ast.Constant):
        yield str(node.value)
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant)):
            yield from texts(child)


@every_page
def test_links_lead_to_files_and_headings(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken


def test_the_index_leads_to_every_page():
    index = DOCS / "README.md"
    assert set(DOCS.rglob("*.md")) - {file for file, _ in links(index)} == {index}


def test_quoted_messages_are_in_the_source():
    modules = (ast.parse(file.read_text("utf-8")) for file in (ROOT / "PaletteSlicer").rglob("*.py"))
    source = "\n".join(text for module in modules for text in texts(module))
    tables = re.findall(r"^\| Message \|.*\n((?:\|.*\n)+)", prose(DOCS / "troubleshooting.md"), re.MULTILINE)
    cells = [row.split("|")[1] for table in tables for row in table.splitlines()[1:]]
    assert cells and all("`" in cell for cell in cells)
    assert not [text for cell in cells for text in re.findall("`(.+?)`", cell) if text not in source]


@every_page
def test_command_lines_have_real_commands_and_options(page):
    commands = get_command(app).commands
    lines = r"(?:^ *|`|\$ |-m )palettelab ([a-z]+)((?:[^`#\n]|\n +(?=\[))*)"
    for name, rest in re.findall(lines, page.read_text("utf-8"), re.MULTILINE):
        known = {"--help", *(option for parameter in commands[name].params for option in parameter.opts)}
        assert set(re.findall(r"(?<=[ \[])--?[a-z][\w-]*", rest)) <= known, name


def test_every_command_is_listed():
    listed = re.findall(r"^\| `([a-z]+)", prose(DOCS / "commands.md"), re.MULTILINE)
    assert set(listed) == set(get_command(app).commands)


def test_the_changelog_begins_with_this_version():
    assert re.search(r"^## (.+)", prose(ROOT / "CHANGELOG.md"), re.MULTILINE)[1] == palettelab.__version__
