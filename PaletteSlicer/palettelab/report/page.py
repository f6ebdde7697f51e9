"""One self-contained HTML page: no script, and nothing loaded from elsewhere."""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jinja2 import Environment, PackageLoader


@dataclass(frozen=True)
class Cell:
    """`values` are the numbers behind the text, for the CSV."""

    text: str
    detail: str = ""
    strong: bool = False
    values: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Table:
    """One with a `name` is also saved as CSV and LaTeX. The first `text_columns` are set to the left."""

    caption: str
    header: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    folded: bool = False
    name: str = ""
    text_columns: int = 1


@dataclass(frozen=True)
class Picture:
    """A PNG or an SVG. An SVG with a `name` is also saved as a file."""

    caption: str
    image: bytes
    name: str = ""

    @property
    def address(self) -> str:
        kind = "svg+xml" if self.image.startswith(b"<") else "png"
        return f"data:image/{kind};base64,{b64encode(self.image).decode()}"


@dataclass(frozen=True)
class Section:
    """One inside another can be folded away."""

    title: str
    blocks: Sequence["Block"]
    folded: bool = False

    def walk(self) -> Iterator["Block"]:
        for block in self.blocks:
            yield from block.walk() if isinstance(block, Section) else [block]


Block = str | Table | Picture | Section


@dataclass
class Page:
    """`files` are further results, which the page's foot links to."""

    title: str
    answers: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    files: list[str] = field(default_factory=list)

    def write(self, path: Path, stems: Mapping[int, str] | None = None) -> None:
        """`stems` gives, by a block's `id`, where it was saved."""
        templates = Environment(
            loader=PackageLoader("palettelab.report", ""), autoescape=True, trim_blocks=True
        )
        template = templates.get_template("page.html")
        path.write_text(template.render(page=self, stem=lambda block: (stems or {}).get(id(block))), "utf-8")
