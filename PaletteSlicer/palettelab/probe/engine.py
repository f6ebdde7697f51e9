"""Turns a probe file into tasks, and has them done here or on Slurm."""

import logging
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from itertools import product, zip_longest
from pathlib import Path

import palettelab
from palettelab.data.config import read_config
from palettelab.files import UserError
from palettelab.files.atomic import staged_files
from palettelab.files.progress import Progress, silent
from palettelab.files.records import new_batch
from palettelab.probe import results
from palettelab.probe.config import ProbeFile
from palettelab.probe.fitting import Fitting
from palettelab.probe.source import Source
from palettelab.report.page import Page
from palettelab.report.wording import count
from palettelab.runs import run_key
from palettelab.runs.local import run_here
from palettelab.runs.site import Site
from palettelab.runs.slurm import claimed, require_slurm, submit
from palettelab.runs.tasks import Stages, Task, failures

log = logging.getLogger(__name__)
TASKS_PER_CORE = 4  # at least, so that no core waits long for the last ones
MOST_EXTRACTIONS = 8  # at once on a CPU, for their memory


class Probe:
    """A probe file, checked against its data and its results folder. Making one writes nothing."""

    def __init__(self, path: Path, output: Path) -> None:
        if not find_spec("sklearn"):
            raise UserError("Probing needs scikit-learn. Install it with: pip install scikit-learn")
        path, self.folder, self.request = path.absolute(), output.absolute(), new_batch()
        file = read_config(path, ProbeFile)
        self.title, self.protocol = file.title or path.stem, file.protocol
        self.sources = [
            Source(path, name, settings, self.protocol, self.folder / "cache")
            for name, settings in file.each(self.title).items()
        ]
        self._require_replaceable(output)

    def extraction(self, on_slurm: bool = False) -> Stages:
        """Datasets that share scans may ask for the same task."""
        each = [source.extraction.stages(on_slurm) for source in self.sources if source.extraction]
        stages = [
            {task.name: task for tasks in stage for task in tasks or ()} for stage in zip_longest(*each)
        ]
        return [list(stage.values()) for stage in stages if stage]

    def gather(self, device: str = "cpu", progress: Progress = silent) -> None:
        """The task between extraction and the forests."""
        gathered = [source.gather() for source in self.sources]
        versions = {"palettelab": palettelab.__version__, "scikit-learn": version("scikit-learn")}
        datasets = [dataset for dataset, _ in gathered]
        with staged_files(self.folder) as stage:
            (stage / "features").mkdir()
            for _, files in gathered:
                for name, content in files.items():
                    (stage / name).write_bytes(content)
            results.Manifest(self.title, self.protocol, datasets, versions, self.request).write(stage)

    def forests(self, is_gathered: bool, fewest: int = 0, site: Site | None = None) -> list[Task]:
        """The largest first. A target's folds are divided by seed, or singly, to make `fewest` tasks."""
        manifest = results.read_manifest(self.folder, self.request) if is_gathered else None
        pairs = [
            (source, name, target)
            for source in self.sources
            for name in source.names
            for target in source.targets
        ]
        seeds, folds = self.protocol.seeds, range(self.protocol.folds)
        parts = {"": tuple(product(seeds, folds))}
        if len(pairs) < fewest:
            parts = {f", seed {seed}": tuple(product([seed], folds)) for seed in seeds}
        if len(pairs) * len(parts) < fewest:
            parts = {f", seed {seed}, fold {fold}": ((seed, fold),) for seed, fold in product(seeds, folds)}
        tasks = []
        for source, name, target in sorted(pairs, key=lambda pair: -len(pair[2].rows)):
            for part, own in parts.items():
                place = source.name, name, target.name
                work = Fitting(self.folder, self.request, *place, own, site.cpus if site else 1)
                title = f"{source.name}: " * (len(self.sources) > 1) + f"{target.name} from {name}{part}"
                is_done = manifest is not None and not work.left(manifest)
                # On Slurm a light task asks for no GPU. Here it would run alone, in this process.
                tasks.append(Task(run_key(place=place, folds=own), title, work, is_done, light=bool(site)))
        return tasks

    def _require_replaceable(self, output: Path) -> None:
        if output.exists() and not output.is_dir():
            raise UserError(f"{output}: this is a file, and the output needs a folder.")
        is_ours = (output / results.MANIFEST).exists()
        inputs = {path.resolve() for source in self.sources for path in source.inputs}
        for path in (output / name for name in (*results.WRITTEN, "study.json")):
            if path.exists() and (not is_ours or path.resolve() in inputs):
                raise UserError(f"{path}: exists and is not from a probe. Choose another folder.")
        subjects = {subject for source in self.sources for subject in source.people.subjects}
        earlier = results.read_manifest(output).datasets if is_ours else []
        if earlier and all(
            2 * len(subjects & set(one.subjects)) <= len(set(one.subjects)) for one in earlier
        ):
            raise UserError(f"{output}: holds a probe of other subjects. Choose a new folder.")


@dataclass
class Reporting:
    """The last task."""

    folder: Path
    request: str
    page: Page | None = None

    def __call__(self, device: str, progress: Progress) -> None:
        from palettelab.probe.report import write_results

        manifest = results.read_manifest(self.folder, self.request)
        self.page = write_results(self.folder, manifest, failures(self.folder))


def run_probe(
    path: Path, output: Path, *, device: str = "auto", jobs: int | None = None, progress: Progress = silent
) -> Page:
    """Run the probe in a YAML file. What `output` already holds is not repeated."""
    probe = Probe(path, output)
    from joblib import cpu_count

    cores, extraction = jobs or cpu_count(), probe.extraction()
    if extracts := any(not task.done for stage in extraction for task in stage):
        from palettelab.tensors.device import share_out

        devices, threads = share_out(device, jobs, MOST_EXTRACTIONS)
    with claimed(probe.folder):
        if extracts:
            run_here(output, extraction, devices, threads, progress)
            _require_success(output, "the features were not all extracted")
        probe.gather()
        forests, report = probe.forests(True, TASKS_PER_CORE * cores), Reporting(probe.folder, probe.request)
        if left := sum(not task.done for task in forests):
            log.info("Fitting forests on %s", count(min(cores, left), "core"))
        stages = [forests, [Task("report", "The report", report, light=True)]]
        run_here(output, stages, ["cpu"] * min(cores, left or 1), 1, progress)
        if report.page is None:
            _require_success(output, "there is no report")
    assert report.page
    return report.page


def submit_probe(path: Path, output: Path, site_file: Path) -> list[str]:
    """Queue what is left of the probe, its report included. Returns Slurm's job ids."""
    site = read_config(site_file, Site)
    require_slurm()
    probe = Probe(path, output)
    with claimed(probe.folder):
        stages = list(probe.extraction(on_slurm=True))
        if is_extracted := all(task.done for stage in stages for task in stage):
            probe.gather()
        stages.append([Task("gather", "Gathering the features", probe.gather, is_extracted, light=True)])
        stages.append(probe.forests(is_extracted, site=site))
        stages.append([Task("report", "The report", Reporting(probe.folder, probe.request), light=True)])
        return submit(output, stages, site)


def _require_success(output: Path, otherwise: str) -> None:
    for title, reason in failures(output).items():
        raise UserError(f"{output}: {otherwise}. {title}: {reason}")
