"""Atomic writes, format versions, typed-in tables, status files and user errors. Standard library only."""

from palettelab.files.errors import UserError, require_file, suggest

__all__ = ["UserError", "require_file", "suggest"]
