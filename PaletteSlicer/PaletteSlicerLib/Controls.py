"""Paths that the user types, and messages that the user reads."""

import os
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from palettelab.files.errors import explain


def typedIn(edit: Any) -> str:
    """Windows copies a path with quotes around it."""
    return edit.currentPath.strip().strip('"')


def pathIn(edit: Any) -> Path | None:
    text = typedIn(edit)
    return Path(os.path.expanduser(text)).absolute() if text else None  # noqa: PTH111, as Path's raises


def onPathChanged(edit: Any, slot: Callable[[Any], None]) -> None:
    edit.connect("currentPathChanged(QString)", slot)
    edit.connect("validInputChanged(bool)", slot)  # the only sign of clearing


def say(label: Any, text: str) -> None:
    label.text, label.visible = text, bool(text)


def messageOf(error: Exception) -> str:
    """A fault of the program also leaves its traceback in Slicer's log."""
    if message := explain(error):
        return message
    traceback.print_exception(error)
    return _("Something went wrong: {error}").format(error=repr(error))


@contextmanager
def reporting(label: Any) -> Iterator[None]:
    """A failure in the block becomes the label's text."""
    try:
        yield
    except Exception as error:
        say(label, messageOf(error))
