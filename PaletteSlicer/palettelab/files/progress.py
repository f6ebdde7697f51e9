"""How long work tells its caller where it stands."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with the name of a task and the share of it that is done."""


def silent(task: str, done: float) -> None:
    """The progress callback that shows nothing."""
