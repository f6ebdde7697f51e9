"""Work on the scene and the views that is too long for one turn of the window."""

from collections.abc import Iterator

import qt
import slicer

Work = Iterator[None]


class Steps:
    """Runs a generator, and gives the window a turn at each `yield`.

    No view is drawn within a step: Slicer would draw it again after every change that takes over a frame.
    """

    def __init__(self) -> None:
        self._work: Work | None = None
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._take)

    @property
    def isBusy(self) -> bool:
        return self._work is not None

    def run(self, work: Work) -> None:
        """In place of any earlier work. The first step is taken at once."""
        self.stop()
        self._work = work
        self._take()

    def stop(self) -> None:
        self._timer.stop()
        self._work = None

    def _take(self) -> None:
        work, hasEnded = self._work, True
        try:
            with slicer.util.RenderBlocker():
                hasEnded = work is None or bool(next(work, True))
        finally:
            if work is self._work:  # a step may have stopped it, or started other work
                self.stop() if hasEnded else self._timer.start(1)
