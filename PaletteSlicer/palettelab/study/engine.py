"""Turns a study's runs into tasks, and has them done here or on Slurm."""

import logging
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from palettelab.data.config import read_config
from palettelab.files import UserError
from palettelab.files.atomic import recover, staged_files
from palettelab.files.errors import PARTIAL
from palettelab.files.progress import Progress, silent
from palettelab.files.records import QUEUE
from palettelab.report.export import REPORT
from palettelab.report.page import Page
from palettelab.report.wording import count
from palettelab.runs import run_key
from palettelab.runs.local import run_here
from palettelab.runs.site import Site
from palettelab.runs.slurm import claimed, require_slurm, submit
from palettelab.runs.tasks import Stages, Task, failures
from palettelab.segment.design import BUDGETS, budget_name
from palettelab.study.collect import Collection, describe
from palettelab.study.compare import COMPARISONS
from palettelab.study.experiment import Experiment, Slot
from palettelab.study.manifest import is_derived, read_manifest
from palettelab.study.report.sources import SCORES
from palettelab.study.run import CACHE, RUNS
from palettelab.tensors.device import choose_device, describe_device, share_out, uses_gpu

log = logging.getLogger(__name__)
MOST_CPU_JOBS = 8


@dataclass(frozen=True)
class Work:
    """The runs that share one training, or one run that combines models."""

    experiment: Experiment
    slots: Sequence[Slot]

    def __call__(self, device: str, progress: Progress) -> None:
        chosen = choose_device(device, announce=False)
        for slot in self.slots:
            self.experiment.run(slot).complete(self.experiment.results, chosen, progress)

    @property
    def title(self) -> str:
        contrast, arm, seed, fold, masked = self.slots[0]
        arms = " and ".join(slot.arm for slot in self.slots)
        where = "ensemble" if fold is None else f"fold {fold}"
        mask = ", with its mask" * bool(masked and self.experiment.study.arms[arm].outer_mask)
        return f"{arms} on {contrast}, seed {seed}, {where}{mask}"

    def is_done(self) -> bool:
        try:
            return all(self.experiment.run(slot).is_done(self.experiment.results) for slot in self.slots)
        except UserError:  # the selection is still open, or a file is damaged, which the run will report
            return False


def run_study(
    path: Path, output: Path, *, device: str = "auto", jobs: int | None = None, progress: Progress = silent
) -> Page:
    """Run the study in a YAML file. What `output` already holds is not repeated."""
    experiment = open_study(path, output, uses_gpu(device))
    devices, threads = workers_for(experiment, device, jobs)
    where = describe_device(choose_device(devices[0], announce=False)) if "cpu" not in devices else "the CPU"
    log.info("Running %d at a time on %s, with %s each", len(devices), where, count(threads, "thread"))
    collection = Collection(experiment)
    with _claimed(experiment):
        run_here(output, _tasks(experiment, collection), devices, threads, progress)
        if collection.page is None:
            raise UserError(f"{output}: there is no report. {next(iter(failures(output).values()))}")
    return collection.page


def submit_study(path: Path, output: Path, site_file: Path) -> list[str]:
    """Queue what is left of the study, its report included. Returns Slurm's job ids."""
    site = read_config(site_file, Site)
    require_slurm()
    experiment = open_study(path, output, site.gpus is not None)
    with _claimed(experiment):
        return submit(output, _tasks(experiment, Collection(experiment)), site)


def open_study(path: Path, output: Path, on_gpu: bool) -> Experiment:
    """Checks the study, and that `output` may take it. Writes nothing new."""
    recover(output)
    earlier = read_manifest(output)
    for name in () if earlier else (SCORES, COMPARISONS, REPORT):
        if (output / name).exists():
            raise UserError(f"{output / name}: exists and is not from a study. Choose another folder.")
    # A study that is resumed on another kind of device keeps its plans.
    experiment = Experiment(path, output, earlier.budget if earlier else budget_name(None, on_gpu))
    if earlier and (output / SCORES).exists() and not earlier.is_continued_by(describe(experiment)):
        raise UserError(f"{output}: holds a study of other scans or another contrast. Choose a new folder.")
    for plan in dict.fromkeys(
        f"{s[0].plan.describe()}; {s[0].plan.steps} steps" for s in experiment.splits.values()
    ):
        log.info("Plan %s", plan)
    return experiment


def workers_for(experiment: Experiment, device: str, jobs: int | None) -> tuple[list[str], int]:
    """Small networks train fastest side by side, with few threads each.

    The count ignores how much is done, because on a CPU the number of threads decides the last digits.
    """
    light = all(BUDGETS[splits[0].plan.budget].light for splits in experiment.splits.values())
    return share_out(device, jobs, min(MOST_CPU_JOBS, max(map(len, stages(experiment)[:2]))) if light else 1)


def stages(experiment: Experiment) -> list[list[Work]]:
    """The trainings; then those that wait for the selection, and adaptations; then what combines models."""
    groups: list[dict[object, list[Slot]]] = [defaultdict(list) for _ in range(3)]
    for slot in experiment.slots():
        arm = experiment.study.arms[slot.arm]
        if slot.fold is None or arm.outer_mask:
            groups[2][slot].append(slot)
        if slot.fold is not None:
            plain = slot._replace(masked=False)
            if arm.is_joint:
                groups[1][slot].append(plain)
            else:
                groups[int(is_derived(arm.adapt))][experiment.run(plain).members[0].home].append(plain)
    return [[Work(experiment, slots) for slots in group.values()] for group in groups]


def _tasks(experiment: Experiment, collection: Collection) -> Stages:
    planned = [
        [Task(run_key(slots=work.slots), work.title, work, work.is_done()) for work in stage]
        for stage in stages(experiment)
    ]
    return [*filter(None, planned), [Task("report", "The report", collection, light=True)]]


@contextmanager
def _claimed(experiment: Experiment) -> Iterator[None]:
    results = experiment.results
    with claimed(results):
        # `recover` spares another machine's writes, but only the study writes here, and it is not running.
        for own in (RUNS, CACHE):
            for leftover in list((results / own).rglob(f"{PARTIAL}{'[0-9a-f]' * 8}")):
                shutil.rmtree(leftover, ignore_errors=True)
        # The copy under `status` names the runs under way, while the other may describe earlier scores.
        manifest = describe(experiment)
        for folder in [results / QUEUE.parent, *[results] * (not (results / SCORES).exists())]:
            with staged_files(folder) as stage:
                manifest.write(stage)
        yield
