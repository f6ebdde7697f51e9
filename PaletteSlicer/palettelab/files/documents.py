"""Text files, and the JSON documents that carry a format version."""

import json
import re
from pathlib import Path
from typing import Any

from palettelab.files.errors import UserError, require_file
from palettelab.files.images import image_stem as image_stem

FORMAT_VERSIONS = {
    "model": 2,
    "probe": 1,
    "review": 1,
    "run": 2,
    "status": 1,
    "study": 2,
    "texture": 1,
    "variants": 1,
}


def read_text(path: Path) -> str:
    require_file(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path}: this is not UTF-8 text. Save it with the UTF-8 encoding.") from None


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        # No value spans lines, so a file that was cut short fails in its last one.
        hint = "" if "\n" in error.doc[error.pos :] else " Was the file cut short?"
        raise UserError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).{hint}") from None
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


def file_name(text: str) -> str:
    """Users' text as part of a file name that is legal on every system."""
    return re.sub(r"[^\w+-]+", "-", text).strip("-")[:60] or "unnamed"
