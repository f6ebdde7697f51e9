"""How long an action in Slicer takes, and the longest for which the window gets no turn meanwhile."""

import cProfile
import os
import pstats
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median

import slicer

FREEZE = 0.1
IDLE_TURN = 0.001
TURNS_TO_DRAW = 25


class Clock:
    """As CPU time, an action counts the backends' too, and a freeze any thread that keeps the interpreter."""

    def __init__(self, isCpu: bool, isProfiled: bool, backends: Callable[[], list[int]]) -> None:
        self._isCpu, self._isProfiled, self._backends = isCpu, isProfiled, backends
        self.column = ""
        self._runs: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)

    def time(
        self, row: str, act: Callable[[], object], hasEnded: Callable[[], object] = lambda: True
    ) -> None:
        """Until its result is drawn."""
        start, elsewhere = time.perf_counter(), self._elsewhere()
        turns = [self._turn(row, act)]
        while not hasEnded():
            turns.append(self._turn(row))
        seconds, ended = time.perf_counter() - start, len(turns)
        turns += [self._turn(row) for _ in range(TURNS_TO_DRAW)]
        if self._isCpu:
            seconds = sum(own for _, own in turns if own > IDLE_TURN) + self._elsewhere() - elsewhere
        else:
            seconds += sum(freeze for freeze, _ in turns[ended:] if freeze > IDLE_TURN)
        self._runs[row, self.column].append((seconds, max(turns)[0]))

    def wait(self, hasEnded: Callable[[], object] = lambda: True) -> None:
        self.time("", lambda: None, hasEnded)

    def table(self) -> str:
        """Of what has been timed since the last one: each action's median, and its longest freeze."""
        runs = {place: each for place, each in self._runs.items() if place[0]}
        self._runs.clear()
        rows, columns = (list(dict.fromkeys(place[axis] for place in runs)) for axis in (0, 1))
        lines = [["Seconds (longest freeze)", *columns], ["---"] * (1 + len(columns))]
        lines += [[row, *(_cell(runs.get((row, column), [])) for column in columns)] for row in rows]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n" if runs else ""

    def _turn(self, row: str, act: Callable[[], object] | None = None) -> tuple[float, float]:
        """The freeze, and the main thread's CPU time."""
        if not act:
            time.sleep(0.002)
            act = slicer.app.processEvents
        profile = cProfile.Profile(time.process_time)
        wall, process, own = time.perf_counter(), time.process_time(), time.thread_time()
        profile.runcall(act) if self._isProfiled else act()
        freeze, own = time.perf_counter() - wall, time.thread_time() - own
        if self._isCpu:
            freeze = min(freeze, time.process_time() - process)
        if self._isProfiled and row and freeze > FREEZE:
            calls = pstats.Stats(profile).get_stats_profile().func_profiles if own > IDLE_TURN else {}
            worst = sorted(calls, key=lambda name: -calls[name].tottime)[:6]
            spent = "; ".join(
                f"{name.split(' of ')[0]} {took}" for name in worst if (took := calls[name].tottime) > 0.01
            )
            print(f"{row}, {self.column}: {freeze:.2f} s, {own:.2f} s in the main thread. {spent}")
        return freeze, own

    def _elsewhere(self) -> float:
        """The CPU time of Slicer's other threads and of the backends."""
        fields = [Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split() for pid in self._backends()]
        ticks = sum(int(each[11]) + int(each[12]) for each in fields)
        return time.process_time() - time.thread_time() + ticks / os.sysconf("SC_CLK_TCK")


def _cell(runs: list[tuple[float, float]]) -> str:
    if not runs:
        return ""
    seconds, freezes = zip(*runs, strict=True)
    freeze = f"{max(freezes):.2f}"
    return f"{median(seconds):.2f} ({f'**{freeze}**' if float(freeze) > FREEZE else freeze})"
