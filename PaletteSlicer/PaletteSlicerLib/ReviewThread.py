"""Reading and writing files behind the window's back."""

from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import qt


class ReviewThread:
    """Python's threads stand still while Qt idles, so a timer lends this one the interpreter."""

    def __init__(self, onTick: Callable[[], None] = lambda: None) -> None:
        """`onTick` is called often while there is work, and once after it."""
        self._pool = ThreadPoolExecutor(1)
        self._pending: list[Future[Any]] = []
        self._onTick = onTick
        self._timer = qt.QTimer()
        self._timer.setInterval(1)
        self._timer.connect("timeout()", self._tick)

    @property
    def isBusy(self) -> bool:
        return bool(self._pending)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        self._pending.append(self._pool.submit(function, *arguments))
        self._timer.start()
        return self._pending[-1]

    def result(self, function: Callable[..., Any], *arguments: Any) -> Generator[None, None, Any]:
        """For `yield from`, in the work of `Steps`."""
        job = self.submit(function, *arguments)
        while not job.done():
            yield
        return job.result()

    def stop(self) -> None:
        self._timer.stop()
        self._pool.shutdown(cancel_futures=True)

    def _tick(self) -> None:
        wait(self._pending, timeout=0.01, return_when="FIRST_COMPLETED")
        self._pending = [job for job in self._pending if not job.done()]
        if not self._pending:
            self._timer.stop()
        self._onTick()
