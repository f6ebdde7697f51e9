"""Runs tasks on this machine, one at a time on each device."""

import logging
import os
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue

from palettelab.files.progress import Progress
from palettelab.files.records import Heartbeat, Slot, new_batch
from palettelab.runs.tasks import Stages, Task, announce, attempt
from palettelab.runs.workers import Event, Worker, thread_variables

log = logging.getLogger(__name__)


def run_here(folder: Path, stages: Stages, devices: Sequence[str], threads: int, progress: Progress) -> None:
    """Do every unfinished task, each with `threads` threads. Those that fail are left to `failures`."""
    folder, batch = folder.absolute(), new_batch()
    announce(folder, stages, batch)
    with Heartbeat(Slot(folder, batch)) as heartbeat, closing(_Pool(devices, threads)) as pool:
        for tasks in stages:
            stage = _Stage(folder, batch, tasks, progress)
            pending = [task for task in tasks if not task.done]
            pool.run(stage, [task for task in pending if len(devices) > 1 and not task.light])
            for task in pending:
                if len(devices) == 1 or task.light:
                    stage.run(task, "cpu" if task.light else devices[0], threads)
        heartbeat.outcome = {"state": "done"}


class _Stage:
    """Sums the progress of a stage's unfinished tasks."""

    def __init__(self, folder: Path, batch: str, tasks: Sequence[Task], progress: Progress) -> None:
        self.slots = {task.name: Slot(folder, batch, task.name) for task in tasks if not task.done}
        self._shares = dict.fromkeys(self.slots, 0.0)
        self._ended = 0
        self._progress = progress
        titles = [task.title for task in tasks if not task.done]
        self._title = titles[0] if len(titles) == 1 else f"{len(titles)} tasks"
        if titles:
            progress(self._title, 0)

    def run(self, task: Task, device: str, threads: int) -> None:
        with _using(threads):
            failure = attempt(self.slots[task.name], task.work, device, partial(self.advance, task))
        self.end(task, failure)

    def advance(self, task: Task, step: str, done: float) -> None:
        if done > 0:
            self._shares[task.name] = done
            self._progress(self._title, sum(self._shares.values()) / len(self._shares))

    def end(self, task: Task, failure: str | None) -> None:
        self._ended += 1
        self.advance(task, "", 1)
        if failure:
            log.warning("%s failed: %s", task.title, failure)
        elif len(self._shares) > 1:
            log.info("Done (%d of %d): %s", self._ended, len(self._shares), task.title)


class _Pool:
    """A worker for each device, started when it is first needed."""

    def __init__(self, devices: Sequence[str], threads: int) -> None:
        self._devices, self._threads = devices, threads
        self._workers: dict[int, Worker] = {}
        self._events: SimpleQueue[Event] = SimpleQueue()

    def run(self, stage: _Stage, tasks: Sequence[Task]) -> None:
        waiting, busy = deque(tasks), dict[Worker, Task]()
        while waiting or busy:
            for place, device in enumerate(self._devices):
                if waiting and self._workers.get(place) not in busy:
                    worker, task = self._worker(place), waiting.popleft()
                    worker.begin(stage.slots[task.name], task.work, device)
                    busy[worker] = task
            try:
                worker, kind, content = self._events.get(timeout=0.2)  # Windows sees Ctrl-C only in between
            except Empty:
                continue
            if worker not in busy:
                continue
            if kind == "log":
                logging.getLogger(content[0]).log(content[1], "%s", content[2])
            elif kind == "progress":
                stage.advance(busy[worker], "", content)
            else:
                task, failure = busy.pop(worker), content if kind == "ended" else _describe_death(content)
                if kind == "died":
                    stage.slots[task.name].write(state="failed", message=failure)
                if failure:
                    worker.stop()  # an error on a GPU can spoil its process for good
                stage.end(task, failure)

    def close(self) -> None:
        for worker in self._workers.values():
            worker.stop()

    def _worker(self, place: int) -> Worker:
        if place not in self._workers or not self._workers[place].is_alive():
            self._workers[place] = Worker(self._threads, self._events)
        return self._workers[place]


def _describe_death(code: int) -> str:
    if code == -9:
        return "Its process was killed, most likely for lack of memory. Run fewer jobs at once."
    return f"Its process crashed ({f'signal {-code}' if code < 0 else f'exit code {code}'})."


@contextmanager
def _using(threads: int) -> Iterator[None]:
    """Give this process the threads that a worker would have, whether torch is loaded yet or not."""
    variables, torch = thread_variables(threads), sys.modules.get("torch")
    earlier = {name: os.environ[name] for name in variables if name in os.environ}
    count = torch.get_num_threads() if torch else threads
    os.environ.update(variables)
    if torch and count != threads:
        torch.set_num_threads(threads)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(earlier)
        if torch and count != threads:
            torch.set_num_threads(count)
