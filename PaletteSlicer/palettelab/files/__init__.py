"""Atomic writes, format versions, typed-in tables and the user-error type. Standard library only."""

from palettelab.files.errors import UserError, require_file, suggest

__all__ = ["UserError", "require_file", "suggest"]
