"""The user's own preprocessing command, on one scan."""

import re
import shutil
import subprocess
from pathlib import Path

from palettelab.data.volume import read, write
from palettelab.files import UserError
from palettelab.files.images import NIFTI, image_ending
from palettelab.probe.preprocess.outputs import IMAGE, MASK, PATTERNS, find_outputs, mask_beside
from palettelab.probe.preprocess.settings import Preprocessing


def run_command(settings: Preprocessing, image: Path, stage: Path, log: Path) -> None:
    """Leave `IMAGE`, and `MASK` if there is one, in `stage`.

    The command gets a copy of the scan, since some programs write beside their input, and under a fixed name,
    so that nothing from a cohort's table becomes an argument.
    """
    assert settings.read
    work = stage.absolute() / "work"
    places = {"input": work / "input", "output": work / "output", "image": work / "input" / "scan.nii.gz"}
    places["input"].mkdir(parents=True)
    places["output"].mkdir()
    if image_ending(image) == NIFTI[1] and image.is_file():
        shutil.copyfile(image, places["image"])
    else:
        write(places["image"], read(image))
    words = [re.sub(r"\{(input|output|image)\}", lambda m: str(places[m[1]]), w) for w in settings.command]
    with log.open("wb") as file:
        ended = subprocess.run(words, cwd=settings.home, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
    found = find_outputs(places["output"], settings.read) or [
        path for path in find_outputs(places["input"], settings.read) if path != places["image"]
    ]
    if ended.returncode or len(found) != 1:
        left = f"left {len(found)} files named {PATTERNS.get(settings.read, settings.read)}"
        cause = f"ended with exit code {ended.returncode}" if ended.returncode else left
        raise UserError(f"{image}: {words[0]} {cause}. What it printed is in {log}.")
    for name, path in ((IMAGE, found[0]), (MASK, mask_beside(found[0]))):
        if path:
            write(stage / name, read(path))
    shutil.rmtree(work)
