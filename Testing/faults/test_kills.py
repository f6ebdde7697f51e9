"""Each job is killed at random moments and run again. PALETTELAB_KILLS says how often."""

import json
import os
import random
import signal
import time
from itertools import count
from pathlib import Path

import pytest
from safetensors import safe_open

from faults.children import command, in_child, killed_at_change, on_each_change
from palettelab.files.atomic import PARTIAL
from palettelab.files.job import read_standing
from palettelab.review.merge import merge
from palettelab.review.studies import Selection
from palettelab.review.verdicts import GRADES, Verdict
from PaletteSlicerLib.ReviewImages import loadCase, readLabels
from PaletteSlicerLib.ReviewLogic import ReviewRequest, Sitting, createReview

KILLS = int(os.environ.get("PALETTELAB_KILLS", 2))
pytestmark = pytest.mark.usefixtures("saving_at_every_step")


def kill_repeatedly(job, after_kill, after_end):
    """`job(folder)` is the work. It is resumed until it ends, and then begun in the next folder.

    Half of the kills come after a random time, and half just before a random change to a file.
    """
    import torch._dynamo  # noqa: F401 (or every child would spend its time importing what optimisers need)

    changes, start = Path("changes"), time.monotonic()
    with changes.open("wb", buffering=0) as tally:
        run = in_child(lambda: on_each_change(lambda _: tally.write(b".")), job(Path("unbroken")))
    assert run.code == 0, run.text
    seconds, chance, kills = time.monotonic() - start, random.Random(KILLS), 0
    for folder in (Path(f"killed{number}") for number in count()):
        while True:
            if kills == KILLS:
                run = in_child(job(folder))
            elif kills % 2:
                run = in_child(job(folder), seconds=chance.uniform(0, seconds))
            else:
                run = in_child(killed_at_change(chance.randint(1, changes.stat().st_size)), job(folder))
            if run.code != -signal.SIGKILL or kills == KILLS:
                break
            kills += 1
            after_kill(folder, run)
        assert run.code == 0, run.text
        after_end(folder)
        if kills == KILLS:
            return


def contents(folder, *patterns):
    """Of the files that a user sees."""
    paths = (path for pattern in patterns for path in Path(folder).rglob(pattern))
    return {path.relative_to(folder): path.read_bytes() for path in paths if PARTIAL not in str(path)}


def results_like(marker, *patterns):
    """Checks for a folder whose every file is the unbroken job's, and which has all once it has `marker`."""

    def after_kill(folder, run=None):
        found, whole = contents(folder, *patterns), contents("unbroken", *patterns)
        assert whole and found.items() <= whole.items()
        assert found == whole or not (folder / marker).exists()

    def after_end(folder):
        after_kill(folder)
        assert (folder / marker).exists()
        assert not [path for path in folder.rglob(f"{PARTIAL}*/**/*") if not path.name.startswith(PARTIAL)]

    return after_kill, after_end


def made_once(seen, paths):
    for path in paths:
        assert seen.setdefault(path, path.stat().st_mtime_ns) == path.stat().st_mtime_ns, path


def test_training(here):
    whole, ended = results_like("model.json", "*.safetensors")
    steps = {}

    def after_kill(folder, run):
        whole(folder)
        step = 12 * (folder / "model.json").exists()
        for path in folder.glob(f"{PARTIAL}training/*.safetensors"):
            with safe_open(path, "pt") as file:
                step = max(step, json.loads((file.metadata() or {}).get("state", "{}")).get("step", 0))
        assert step >= steps.get(folder, 0)
        steps[folder] = step

    options = ("simulated.csv", "--contrast", "T1w", "--steps", 12, "--device", "cpu")
    kill_repeatedly(lambda folder: command("train", *options, "-o", folder), after_kill, ended)


def test_prediction(here):
    options = ("model", "simulated.csv", "--probabilities", "--device", "cpu")
    whole, ended = results_like("volumes.csv", "*.nii.gz", "*.csv")
    seen = {}

    def after_kill(folder, run):
        whole(folder)
        if not (folder / "volumes.csv").exists():
            for case in folder.glob(f"{PARTIAL}predict-*/*/rows.json"):
                made_once(seen, case.parent.glob("*.nii.gz"))

    kill_repeatedly(lambda folder: command("predict", *options, "-o", folder), after_kill, ended)


def test_a_study(here):
    Path("short.yaml").write_text(
        "cohort: simulated.csv\ntrain_contrast: T1w\narms: [palette]\nfolds: 2\nsteps: 9"
    )
    whole, ended = results_like("report.html", "weights.safetensors", "*.nii.gz", "scores.csv")
    seen = {}

    def after_kill(folder, run):
        whole(folder)
        assert read_standing(folder).state != "done" or (folder / "report.html").exists()
        made_once(
            seen, [card.with_name("weights.safetensors") for card in folder.glob("runs/*/model/*.json")]
        )
        for record in folder.glob("runs/*/run.json"):
            scans = json.loads(record.read_text())["scans"]
            made_once(seen, [record.parent / f"predictions/{name}.nii.gz" for name in scans])

    def after_end(folder):
        ended(folder)
        after_kill(folder, None)

    options = ("short.yaml", "--device", "cpu", "--jobs", 1)
    kill_repeatedly(lambda folder: command("study", *options, "-o", folder), after_kill, after_end)


def test_a_texture_study(here):
    whole, ended = results_like("texture.json", "*.csv")
    seen = {}

    def after_kill(folder, run):
        whole(folder)
        made_once(seen, folder.glob(f"{PARTIAL}texture/*/*.json"))

    options = ("larger.csv", "--recipe", "palette", "--contrast", "T1w", "-n", 3, "--device", "cpu")
    kill_repeatedly(lambda folder: command("texture", *options, "-o", folder), after_kill, ended)


def test_a_blinded_review(here):
    def open_review(folder):
        folder.mkdir(exist_ok=True)
        for name in ("runs", "study.json", "scores.csv"):
            if not (folder / name).exists():
                (folder / name).symlink_to(here / "results" / name)
        request = ReviewRequest(folder, selection=Selection(arm="none", against="recipe"))
        return Sitting(createReview(request), "simulated")

    def rate(folder):
        sitting = open_review(folder)
        for index in sitting.unfinished():
            sitting.moveTo(index)
            loaded = loadCase(sitting.worklist, sitting.case)
            sitting.saveCorrection(loaded.scan, loaded.masks[0])
            sitting.record(Verdict((GRADES[index],) * 2, "same"))
            print("saved", index)

    def after_kill(folder, run):
        saved = {int(line.split()[1]) for line in run.text.split("\n")[:-1]}
        for worklist in folder.glob("reviews/*/worklist.json"):
            sitting = Sitting(worklist.parent, "simulated")
            assert not saved & set(sitting.unfinished())
            for index, case in enumerate(sitting.worklist.cases):
                sitting.moveTo(index)
                loaded = loadCase(sitting.worklist, case)
                if sitting.correction.exists() or sitting.verdict.is_complete:
                    assert (readLabels(sitting.correction, loaded.scan) == loaded.masks[0]).all()

    def after_end(folder):
        rows = merge(folder / "reviews", folder / "merged")["verdicts.csv"]
        assert sorted(row["grade"] for row in rows) == sorted(GRADES[:4] * 2)
        assert all(row["correction"] for row in rows) and not list(
            folder.glob(f"reviews/*/{PARTIAL}*/images")
        )

    kill_repeatedly(lambda folder: lambda: rate(folder), after_kill, after_end)
