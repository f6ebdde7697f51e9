"""Times every command as a whole job, cold and warm, beside one pass over its files.

.venv/bin/python scripts/benchmarks/jobs.py [PATTERN] [--cpu] [--inputs DIR]
"""

import argparse
import compileall
import io
import logging
import os
import re
import shutil
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
from job_inputs import BRAINS, COHORTS, MAKERS, SCANS, SCORES, TABLES
from timing import print_header, print_row

import palettelab as pl
from palettelab.cli import app
from palettelab.data.layouts import read_cohort
from palettelab.files.documents import file_name

sys.path.insert(0, str(Path(__file__).parents[2] / "Testing"))
from references import monai_scores

Clock = Callable[[], float]
OUT = Path("out")
STUDY = "study study.yaml -o"
# What a job starts from, if its command names that folder.
MADE_BY = {
    "model": "train cohort.csv --contrast A --steps 5 -o",
    "source": "train cohort.csv --contrast A --recipe none --steps 80 -o",  # long enough to find something
    "results": STUDY,
}


@dataclass(frozen=True)
class Job:
    """The command runs in its input's folder. It must read the cohort's files of the kinds in `reads`."""

    title: str
    command: str
    inputs: Iterable[str]
    reads: str = ""


JOBS = (
    Job("`augment`, 2 variants", "augment scan.nii.gz --labels labels.nii.gz -n 2 -o out", SCANS, "A labels"),
    Job("`ngf --map`", "ngf scan.nii.gz variant.nii.gz --map out/ngf.nii.gz", SCANS, "A variant"),
    Job("`evaluate`", "evaluate predictions/0_A.nii.gz labels.nii.gz", SCANS, "predictions labels"),
    Job("`evaluate`", "evaluate predictions cohort.csv", COHORTS | BRAINS, "predictions labels"),
    Job("`predict`", "predict model scan.nii.gz -o out", SCANS, "A"),
    Job("`predict`, one contrast", "predict model cohort.csv --contrast B -o out", COHORTS, "B"),
    Job("`check`", "check cohort.csv", ["large CT", *COHORTS, *BRAINS], "A B labels"),
    Job("`train`, 5 steps", f"{MADE_BY['model']} out", [*SCANS, *COHORTS], "A labels"),
    Job("`adapt`, 2 steps", "adapt source cohort.csv --contrast B --steps 2 -o out", ["40 crops"], "B"),
    Job("`texture`, 1 variant", "texture cohort.csv --recipe palette -n 1 -o out", COHORTS, "A B labels"),
    Job("`init`", "init ladder cohort.csv --contrast A -o out/study.yaml", COHORTS, "A B labels"),
    Job("`study --dry-run`", f"{STUDY} out --dry-run", COHORTS, "A B labels"),
    Job("`study`, 4 runs of 2 steps", f"{STUDY} out", ["40 crops"], "A B labels"),
    Job("`study`, finished", f"{STUDY} results", COHORTS, "A B labels"),
    Job("`status`", "status results", ["400 crops"]),
    Job("`compare`", "compare scores.csv --against x -o out", SCORES),
    Job("`probe`, 5 forests", "probe probe.yaml -o out", TABLES),
    Job("`recipes`", "recipes", [""]),
    Job("`nnunet`", "nnunet --recipe palette -o out", [""]),
    Job("`--help`", "--help", [""]),
)


def in_new_process(*arguments: str) -> None:
    if (done := subprocess.run([sys.executable, *arguments], capture_output=True, text=True)).returncode:
        raise SystemExit(done.stderr)


def in_this_process(command: str) -> None:
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        assert not app(command.split(), standalone_mode=False), command


def seconds(work: Callable[[], object], clock: Clock) -> float:
    start = clock()
    work()
    return clock() - start


def folder_of(root: Path, name: str, command: str = "") -> Path:
    """With all that the command needs."""
    if not (folder := root / file_name(name)).exists():
        folder.mkdir(parents=True)
        if name:
            MAKERS[name](folder)
    for needed in MADE_BY.keys() & command.split():
        if not (folder / needed).exists():
            with chdir(folder):
                in_this_process(f"{MADE_BY[needed]} {needed}")
    return folder


def one_pass(kinds: str, clock: Clock) -> float:
    """nibabel reads each input once, and writes the images that the job has just written."""
    scans = read_cohort(Path("cohort.csv")).scans
    files = {name: [scan.image for scan in scans if scan.contrast == name] for name in "AB"} | {
        "labels": list({scan.labels for scan in scans if scan.labels}),
        "predictions": list(Path("predictions").iterdir()),
        "variant": [Path("variant.nii.gz")],
    }
    paths = [path for kind in kinds.split() for path in files[kind]]
    total = sum(seconds(partial(_voxels, path), clock) for path in paths)
    for path in list(OUT.rglob("*.nii.gz")):
        total += seconds(partial(nib.save, nib.Nifti1Image(_voxels(path), np.eye(4)), path), clock)
    return total


def _voxels(path: Path) -> np.ndarray:
    return np.asanyarray(nib.Nifti1Image.from_filename(path).dataobj)


def time_jobs(root: Path, wanted: re.Pattern[str], clock: Clock) -> None:
    print_header("Job", "Input", "Cold", "Warm", "One pass", "Warm, in passes")
    for job in JOBS:
        for row, name in enumerate(name for name in job.inputs if wanted.search(f"{job.title} {name}")):
            cold = partial(in_new_process, "-m", "palettelab", *job.command.split())
            warm, times = partial(in_this_process, job.command), []
            with chdir(folder_of(root, name, job.command)):
                for work in (cold, warm) if row else (cold, warm, warm):  # the first call imports
                    shutil.rmtree(OUT, ignore_errors=True)
                    times.append(seconds(work, clock))
                floor = one_pass(job.reads, clock) if job.reads else 0
            passes = (f"{floor:.3f} s", f"{times[-1] / floor:.1f}") if floor else ("", "")
            print_row("" if row else job.title, name, f"{times[0]:.2f} s", f"{times[-1]:.2f} s", *passes)
    for module in ("nibabel", "torch"):
        if wanted.search(title := f"Python importing {module}"):
            start_up = seconds(partial(in_new_process, "-c", f"import {module}"), clock)
            print_row(title, "", f"{start_up:.2f} s", "", "", "")


def time_calls(root: Path, wanted: re.Pattern[str], clock: Clock) -> None:
    """MONAI takes minutes for all labels of a large scan, so both sides score up to four, evenly spread."""
    print_header("Input", "`pl.read`", "nibabel", "`pl.variant`", "`pl.ngf`", "`pl.score`", "MONAI", "Ratio")
    for row, name in enumerate(name for name in SCANS if wanted.search(f"Python calls {name}")):
        folder = folder_of(root, name)
        names = "scan", "variant", "labels", "predictions/0_A"
        scan, variant, mask, moved = (pl.read(folder / f"{name}.nii.gz") for name in names)
        present = np.unique(mask.array)[1:].tolist()
        labels, spacing = present[:: -(-len(present) // 4)], mask.spacing[: mask.array.squeeze().ndim]
        arrays = moved.array.squeeze(), mask.array.squeeze(), spacing
        calls: list[Callable[[], object]] = [
            partial(pl.read, folder / "scan.nii.gz"),
            partial(_voxels, folder / "scan.nii.gz"),
            partial(pl.variant, scan, mask),
            partial(pl.ngf, scan.array, variant.array),
            partial(pl.score, *arrays, labels=labels),
            partial(monai_scores, *arrays, labels),
        ]
        times = [min(seconds(call, clock) for _ in range(1 if row else 2)) for call in calls]
        print_row(name, *(f"{1000 * one:,.0f} ms" for one in times), f"{times[-1] / times[-2]:.1f}×")


def cpu_time() -> float:
    return time.process_time() + os.times().children_user + os.times().children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="of the rows to time, as 'predict.*CT|calls'")
    parser.add_argument("--cpu", action="store_true", help="give CPU time, as on a busy machine")
    parser.add_argument("--inputs", type=Path, help="keep the inputs in this folder, for the next run")
    options = parser.parse_args()
    compileall.compile_dir(Path(pl.__file__).parent, quiet=1)  # as pip leaves a package
    wanted, clock = re.compile(options.pattern), cpu_time if options.cpu else time.perf_counter
    warnings.simplefilter("ignore", FutureWarning)  # MONAI's
    logging.disable(logging.INFO)
    with TemporaryDirectory() as scratch:
        for part in (time_jobs, time_calls):
            part(Path(options.inputs or scratch).resolve(), wanted, clock)


if __name__ == "__main__":
    main()
