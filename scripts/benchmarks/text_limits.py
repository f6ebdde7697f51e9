"""How long, and how much memory, commands take to refuse YAML, JSON and tables past their limits.

Run: python scripts/benchmarks/text_limits.py. Each must take under 2 s and 500 MB.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ALIASES = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
STUDY, CHECK = "study {} -o out", "check {}"
# A number stands for a file of that many bytes.
CASES: list[tuple[str, str, str, str | int]] = [
    ("YAML, 1 GB", STUDY, "study.yaml", 10**9),
    ("YAML, 450,000 values", STUDY, "study.yaml", "a: [" + "1," * 450_000 + "]"),
    ("YAML, 900,000 levels", STUDY, "study.yaml", "[" * 900_000),
    ("YAML, aliases for 9^12 values", STUDY, "study.yaml", ALIASES),
    ("recipe, aliases for 9^12 values", "augment scan.nii --recipe {} -o out", "recipe.yaml", ALIASES),
    ("dataset.json, 1 GB", CHECK, "dataset.json", 10**9),
    ("dataset.json, 900,000 levels", CHECK, "dataset.json", "[" * 900_000),
    ("cohort table, 1 GB", CHECK, "cohort.csv", 10**9),
    ("cohort table, one line of 400 MB", CHECK, "cohort.csv", 4 * 10**8),
    ("scores, 1 GB", "compare {} --against a -o out", "scores.csv", 10**9),
]


def main() -> int:
    failed = False
    for title, command, name, content in CASES:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, name)
            path.write_text(content if isinstance(content, str) else "")
            if isinstance(content, int):
                os.truncate(path, content)
            words, began = command.format(name).split(), time.perf_counter()
            with subprocess.Popen(
                [sys.executable, "-m", "palettelab", *words], cwd=folder, stderr=subprocess.PIPE, text=True
            ) as process:
                message = " ".join(process.stderr.read().split()) if process.stderr else ""
                _, status, usage = os.wait4(process.pid, 0)
        seconds, megabytes = time.perf_counter() - began, usage.ru_maxrss / 1024
        refused = os.waitstatus_to_exitcode(status) == 2 and "limit" in message
        failed |= not refused or seconds > 2 or megabytes > 500
        cpu = usage.ru_utime + usage.ru_stime
        print(f"{title:34} {seconds:5.2f} s ({cpu:.2f} s of CPU) {megabytes:4.0f} MB  {message[:90]}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
