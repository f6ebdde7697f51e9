"""The Study tab as a batch job. It waits for the study, and exits with 1 if some of it failed or was stopped.

Slicer --no-splash --no-main-window --python-script scripts/slicer_study.py -- STUDY.yaml -o DIR
"""

import argparse
import json
import sys
import time
from dataclasses import asdict
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "PaletteSlicer"))

from palettelab.files import UserError
from palettelab.files.job import STUDY_FILE, stop_job
from PaletteSlicerLib import Batch
from PaletteSlicerLib.BackendClient import Message
from PaletteSlicerLib.StudyLogic import StudyChoices, StudyLogic, StudyRequest, holdsStudy
from PaletteSlicerLib.StudyWording import describeEstimate, describeExport, describeStanding

SECONDS_PER_LOOK = 0.5
CHOICES = ("preset", "contrast", "arms", "budget", "steps", "folds", "seeds", "variants")


def parseArguments() -> argparse.Namespace:
    parser = Batch.newParser(__doc__)
    parser.add_argument(
        "source",
        type=Path,
        nargs="?",
        help="a study file, or the cohort of a new study; by default DIR's study",
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--jobs", type=int, help="runs at once")
    new = parser.add_argument_group("a new study of a cohort")
    new.add_argument("--preset", help="recipes (the default), texture, or one of `palettelab init`")
    new.add_argument("--contrast", help="to train on")
    new.add_argument("--arm", action="append", dest="arms", metavar="NAME|FILE", help="repeat it for more")
    new.add_argument("--budget")
    for name in ("steps", "folds", "seeds", "variants"):
        new.add_argument(f"--{name}", type=int, metavar="N")
    instead = parser.add_argument_group("in place of running and waiting").add_mutually_exclusive_group()
    instead.add_argument("--dry-run", action="store_true", help="only print the estimate")
    instead.add_argument("--detach", action="store_true", help="start it, and return")
    instead.add_argument("--cancel", action="store_true", help="stop the study in DIR")
    instead.add_argument("--export", metavar="COHORT", help="write DIR for a cluster with the cohort there")
    options = Batch.parse(parser)
    if any(isinstance(value, int) and value is not False and value < 1 for value in vars(options).values()):
        parser.error("a count must be at least 1")
    return options


def requestFrom(options: argparse.Namespace) -> StudyRequest:
    folder = options.output.absolute()
    source = (options.source or folder / STUDY_FILE).absolute()
    chosen = {name: value for name in CHOICES if (value := getattr(options, name))}
    if source.suffix.lower() not in (".yaml", ".yml"):
        return StudyRequest(folder, StudyChoices(str(source), **chosen), options.device, options.jobs)
    if chosen:
        raise UserError(f"{source}: a study file sets the {next(iter(chosen))} itself, so leave that out.")
    return StudyRequest(folder, source, options.device, options.jobs)


def follow(logic: StudyLogic, folder: Path) -> Message:
    said = ""
    while (standing := logic.standing(folder)).state == "running":
        if said != (said := describeStanding(standing)):
            print(said, file=sys.stderr, flush=True)
        time.sleep(SECONDS_PER_LOOK)
    return {**asdict(standing), "text": describeStanding(standing)}


def study(options: argparse.Namespace, logic: StudyLogic) -> Message:
    """What to print: all of it as JSON, or else its `text`."""
    request, folder = requestFrom(options), options.output.absolute()
    if options.cancel:
        if not stop_job(folder):
            raise UserError(f"{folder}: no study that Slicer started is running here.")
        return {"text": follow(logic, folder)["text"]}
    if options.dry_run:
        estimate = Batch.waitFor(partial(logic.estimate, request))
        return estimate | {"text": describeEstimate(estimate)}
    if options.export:
        reply = Batch.waitFor(partial(logic.export, request, folder, options.export))
        return reply | {"text": describeExport(folder, reply["command"])}
    canOnlyFollow = holdsStudy(folder) and not (folder / STUDY_FILE).is_file()
    if options.source or not (canOnlyFollow or logic.standing(folder).is_active):
        Batch.waitFor(partial(logic.start, request))
    if options.detach:
        return {"text": f"Running in {folder}."}
    ending = follow(logic, folder)
    if ending["state"] != "done":
        return ending
    results = Batch.waitFor(partial(logic.results, folder, ""))
    lines = [*results["answers"], *results["cautions"], f"Report: {folder / 'report.html'}"]
    return ending | results | {"text": "\n".join(lines)}


def main() -> int:
    options = parseArguments()
    with Batch.backend(options) as client:
        result = study(options, StudyLogic(client))
    shown = {name: value for name, value in result.items() if name not in ("id", "event", "stoppable")}
    print(json.dumps(shown, indent=2) if options.json else result["text"])
    return int(result.get("state", "done") != "done")


if __name__ == "__main__":
    Batch.run(main)
