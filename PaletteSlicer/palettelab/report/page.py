"""One self-contained HTML page: no script, and nothing loaded from elsewhere."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jinja2 import Environment, PackageLoader


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""
    strong: bool = False


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    folded: bool = False


@dataclass(frozen=True)
class Picture:
    caption: str
    png: bytes

    @property
    def address(self) -> str:
        return f"data:image/png;base64,{b64encode(self.png).decode()}"


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[str | Table | Picture]


@dataclass
class Page:
    title: str
    answers: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)

    def write(self, path: Path) -> None:
        templates = Environment(
            loader=PackageLoader("palettelab.report", ""), autoescape=True, trim_blocks=True
        )
        path.write_text(templates.get_template("page.html").render(page=self), encoding="utf-8")
