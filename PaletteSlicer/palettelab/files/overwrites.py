"""Keeps a command's outputs off files that it did not make."""

import filecmp
from collections.abc import Collection
from pathlib import Path

from palettelab.files.errors import UserError


def require_no_strangers(stage: Path, output: Path, ours: Collection[Path] = ()) -> None:
    """Refuse staged files that would replace any in `output` but `ours` and their own exact copies."""
    known = {path.resolve() for path in ours}
    for path in sorted(path for path in stage.rglob("*") if path.is_file()):
        target = output / path.relative_to(stage)
        if target.exists() and target.resolve() not in known and not filecmp.cmp(path, target, shallow=False):
            raise UserError(
                f"{target}: the output would replace this file, which is not known to be an earlier result "
                "for the same scan. Choose another place, or delete it."
            )
