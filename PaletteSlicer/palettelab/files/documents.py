"""The JSON documents that carry a format version, and files' names and digests."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from palettelab.files.errors import UserError
from palettelab.files.text import parse_json

FORMAT_VERSIONS = {
    "model": 3,
    "probe": 1,
    "review": 2,
    "run": 2,
    "status": 1,
    "study": 3,
    "texture": 1,
    "variants": 1,
}


def read_json(path: Path) -> dict[str, Any]:
    content = parse_json(path)
    if not isinstance(content, dict):
        raise UserError(f"{path}: expected a JSON object.")
    return content


def write_document(path: Path, kind: str, content: dict[str, Any]) -> None:
    document = {"format": f"palettelab-{kind}", "format_version": FORMAT_VERSIONS[kind], **content}
    path.write_text(json.dumps(document, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_document(path: Path, kind: str) -> dict[str, Any]:
    content = read_json(path)
    version = content.pop("format_version", None)
    if content.pop("format", None) != f"palettelab-{kind}" or not isinstance(version, int):
        raise UserError(f"{path}: this is not a palettelab {kind} file.")
    if version > FORMAT_VERSIONS[kind]:
        raise UserError(f"{path}: a newer palettelab wrote this (format {version}). Upgrade to open it.")
    return content


def file_digest(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_name(text: str) -> str:
    """Users' text as part of a file name that is legal on every system."""
    return re.sub(r"[^\w+-]+", "-", text).strip("-")[:60] or "unnamed"
