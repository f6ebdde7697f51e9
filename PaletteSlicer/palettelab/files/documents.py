"""Text files, and the JSON documents that carry a format version."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from palettelab.files.errors import UserError
from palettelab.files.images import image_stem as image_stem
from palettelab.files.text import parse_json
from palettelab.files.text import read_text as read_text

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
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""


def file_name(text: str) -> str:
    """Users' text as part of a file name that is legal on every system."""
    return re.sub(r"[^\w+-]+", "-", text).strip("-")[:60] or "unnamed"
