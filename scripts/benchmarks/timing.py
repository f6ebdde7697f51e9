"""Times and memory, taken turn and turn about so that all sides meet the same machine."""

import ctypes
import gc
import math
import random
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

Work = Callable[[int], Any]
FEWEST_DRAWS = 3


def milliseconds(sides: Sequence[Work], draws: int, patience: float = math.inf) -> np.ndarray:
    """Each side's mean time over seeded draws, after one to warm up.

    Once the draws have taken `patience` seconds, those beyond the first few are left out.
    """
    seconds = np.zeros((draws + 1, len(sides)))
    for seed in range(draws + 1):
        for side in np.roll(range(len(sides)), seed):
            torch.manual_seed(seed)
            random.seed(seed)
            start = time.perf_counter()
            sides[side](seed)
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            seconds[seed, side] = time.perf_counter() - start
        if seed >= FEWEST_DRAWS and seconds.sum() > patience:
            break
    return 1000 * seconds[1 : seed + 1].mean(0)


def print_header(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n" + "|---" * len(columns) + "|")


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def extra_memory(work: Work, draws: int, device: torch.device) -> float:
    """The most bytes that a draw adds to those in use, its result included. On the CPU it needs Linux."""

    def kilobytes(field: str) -> int:
        return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])

    peaks = []
    for seed in range(draws):
        gc.collect()
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            work(seed)
            peaks.append(torch.cuda.max_memory_allocated() - before)
        elif sys.platform == "linux":
            ctypes.CDLL(None).malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")
            before = kilobytes("VmRSS")
            work(seed)
            peaks.append(1024 * (kilobytes("VmHWM") - before))
    return max(peaks, default=float("nan"))


def race(
    title: str,
    ours: Work,
    peer: Work,
    target: int,
    draws: int,
    like: torch.Tensor,
    patience: float = math.inf,
) -> None:
    """Print one row: mean times over draws, and peak memory in float copies of the input."""
    mine, theirs = milliseconds((ours, peer), draws, patience)
    peaks = (extra_memory(work, count, like.device) for work, count in ((ours, min(draws, 12)), (peer, 2)))
    copies = [f"{peak / (4 * like.numel()):.1f}" for peak in peaks]
    print_row(title, f"{mine:.0f} ms", f"{theirs:.0f} ms", f"{theirs / mine:.1f}×", f"{target}×", *copies)


def print_race_header() -> None:
    print_header("Work (peer)", "Ours", "Peer", "Ratio", "Target", "Our copies", "Peer's copies")
