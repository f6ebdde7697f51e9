"""The time and memory in which commands refuse images past their limits, and the time to read a NIfTI.

Run: python scripts/benchmarks/image_limits.py. Each refusal must take under 2 s and 500 MB.
"""

import gzip
import os
import struct
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import nibabel as nib
import numpy as np

from palettelab.data.volume import read

MODEL = Path(__file__).resolve().parents[2] / "Testing/stored/release-0.2/model"
NRRD = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: {0} {0} {0}\nencoding: gzip\n{1}\n"
COMMANDS = [
    "augment huge.nii.gz -o out",
    "augment small.nii --labels value.seg.nrrd -o out",
    "ngf huge.mgz huge.mgz",
    "evaluate huge.nrrd huge.nrrd",
    "predict MODEL huge.mha -o out",
    "predict MODEL metres.nii -o out",
    "check cohort.csv",
    "train cohort.csv -o out",
    "texture cohort.csv -o out",
    "study study.yaml -o out",
    "probe study.yaml -o out",
    "adapt MODEL cohort.csv -o out",
]


def make_files(folder: Path) -> None:
    header = nib.Nifti1Header()
    header.set_data_shape((2048, 2048, 2048))
    (folder / "huge.nii.gz").write_bytes(
        gzip.compress(header.binaryblock) + gzip.compress(bytes(2**24)) * 128
    )
    (folder / "huge.mgz").write_bytes(gzip.compress(struct.pack(">7i256x", 1, 2048, 2048, 2048, 1, 0, 0)))
    for name, size in (("small.nii", 1), ("metres.nii", 1000)):
        nib.save(
            nib.Nifti1Image(np.ones((64, 64, 64), np.uint8), np.diag([size, size, size, 1])), folder / name
        )
    for name, text in {
        "huge.nrrd": NRRD.format(2048, ""),
        "value.seg.nrrd": NRRD.format(1000, "Segment0_ID:=a\nSegment0_LabelValue:=70000\n"),
        "huge.mha": "NDims = 3\nDimSize = 2048 2048 2048\nElementType = MET_CHAR\nElementDataFile = LOCAL\n",
        "cohort.csv": "subject,contrast,image,labels\n1,CT,huge.nii.gz,huge.nrrd\n",
        "study.yaml": "cohort: cohort.csv\narms: [none]\n",
    }.items():
        (folder / name).write_text(text, encoding="utf-8")


def refuses(command: str, folder: Path) -> bool:
    words, began = (
        [str(MODEL) if word == "MODEL" else word for word in command.split()],
        timeit.default_timer(),
    )
    with subprocess.Popen(
        [sys.executable, "-m", "palettelab", *words], cwd=folder, stderr=subprocess.PIPE
    ) as run:
        message = run.stderr.read().decode().strip() if run.stderr else ""
        _, status, usage = os.wait4(run.pid, 0)
    seconds, megabytes = timeit.default_timer() - began, usage.ru_maxrss / 1024
    cpu = usage.ru_utime + usage.ru_stime
    print(f"{command:50} {seconds:5.2f} s ({cpu:.2f} s of CPU) {megabytes:4.0f} MB  {message[:70]}")
    return os.waitstatus_to_exitcode(status) == 2 and seconds < 2 and megabytes < 500


def time_reading(folder: Path) -> None:
    """A simulated CT of 512 × 512 × 100 voxels."""
    array = np.random.default_rng(0).normal(0, 20, (512, 512, 100)).astype(np.int16)
    nib.save(nib.Nifti1Image(array, np.eye(4)), path := folder / "ct.nii.gz")
    ours = min(timeit.repeat(lambda: read(path), number=1, repeat=5))
    theirs = min(
        timeit.repeat(lambda: np.asarray(nib.Nifti1Image.from_filename(path).dataobj), number=1, repeat=5)
    )
    print(f"Reading 26 million voxels from .nii.gz: {ours:.2f} s; nibabel {theirs:.2f} s")


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        make_files(Path(folder))
        passed = [refuses(command, Path(folder)) for command in COMMANDS]
        time_reading(Path(folder))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
