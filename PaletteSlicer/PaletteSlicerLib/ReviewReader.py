"""Reads the case that a rater waits for, and those that they will want next."""

from collections.abc import Collection
from concurrent.futures import Future

from palettelab.review.worklist import Worklist
from PaletteSlicerLib.ReviewImages import LoadedCase, loadCase
from PaletteSlicerLib.ReviewThread import ReviewThread


class ReviewReader:
    def __init__(self) -> None:
        self.thread = ReviewThread()
        self._reads: dict[int, Future[LoadedCase]] = {}

    def read(self, worklist: Worklist, index: int) -> Future[LoadedCase]:
        if index not in self._reads:
            self._reads[index] = self.thread.submit(loadCase, worklist, worklist.cases[index])
        return self._reads[index]

    def keepOnly(self, indices: Collection[int]) -> None:
        """One that failed is dropped too, to be tried again."""
        for index, job in list(self._reads.items()):
            if index not in indices or (job.done() and job.exception()):
                self._reads.pop(index).cancel()
