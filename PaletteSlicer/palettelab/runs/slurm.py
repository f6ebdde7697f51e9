"""Sends tasks to Slurm as chained job arrays, through submitit."""

import io
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from palettelab.files import UserError
from palettelab.files.records import SLURM_FILES, Slot, new_batch, read_queue
from palettelab.files.status import read_status
from palettelab.runs import exclusive, run_key
from palettelab.runs.site import Site
from palettelab.runs.slurm_job import Job
from palettelab.runs.tasks import Packed, Stages, Task, announce
from palettelab.runs.workers import thread_variables


def require_slurm() -> None:
    if not shutil.which("sbatch") or not shutil.which("srun"):
        raise UserError("Slurm's sbatch is not on this machine. Use a login node, or leave out --site.")
    if not find_spec("submitit"):
        raise UserError("Running on Slurm needs submitit. Install it with: pip install submitit")


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make a results folder, and keep other processes out. It is refused while Slurm works in it."""
    folder.mkdir(parents=True, exist_ok=True)
    with exclusive(folder):
        require_idle(folder)
        yield


def require_idle(folder: Path) -> None:
    """Refuse a folder whose Slurm jobs are queued or running. Away from Slurm, only the latter show."""
    queue = read_queue(folder)
    if not queue or not queue["slurm"]:
        return
    if shutil.which("squeue"):
        busy = bool(_ask("squeue", "--all", "--noheader", "--format=%i", f"--name={queue['batch']}").strip())
    else:
        busy = read_status(folder).state == "running"
    if busy:
        raise UserError(
            f"{folder}: its Slurm jobs are still queued or running. Follow them with `palettelab status`, "
            f"or stop them with `scancel --name {queue['batch']}`."
        )


def submit(folder: Path, stages: Stages, site: Site) -> list[str]:
    """Queue every unfinished task, or none if Slurm refuses one. Returns an id for each array."""
    require_slurm()
    require_idle(folder)
    chain = _Chain(folder.absolute(), site)
    try:
        for stage in stages:
            chain.add([task for task in stage if not task.done])
        announce(folder, stages, chain.batch, chain.jobs)
        if chain.held:
            _ask("scontrol", "release", ",".join(chain.held))
    except BaseException:
        subprocess.run(["scancel", f"--name={chain.batch}"], capture_output=True, check=False)
        raise
    return list(dict.fromkeys(job.partition("_")[0] for job in chain.jobs.values()))


class _Chain:
    """Arrays that wait for the stage before. The first are held, so that a refusal finds nothing begun."""

    def __init__(self, folder: Path, site: Site) -> None:
        self.batch = new_batch()
        self.jobs: dict[str, str] = {}
        self.held: list[str] = []
        self._folder, self._site = folder, site
        self._files = _plain_path(folder / SLURM_FILES)
        self._longest = _longest_array()
        self._last: list[str] = []

    def add(self, tasks: Sequence[Task]) -> None:
        arrays: list[str] = []
        for light in (False, True):
            alike = [task for task in tasks if task.light == light]
            for start in range(0, len(alike), self._longest):
                # Slurm limits the jobs of each array apart, so under a limit the arrays take turns.
                after = arrays[-1:] if arrays and self._site.max_jobs else self._last
                part = alike[start : start + self._longest]
                try:
                    arrays.append(self._send(part, after, None if light else self._site.gpus))
                except UserError:
                    if not (light and self._site.gpus):
                        raise
                    arrays.append(self._send(part, after, self._site.gpus))  # some partitions insist
        self._last = arrays or self._last

    def _send(self, tasks: Sequence[Task], after: Sequence[str], gpus: str | None) -> str:
        from submitit import SlurmExecutor
        from submitit.core.utils import FailedJobError

        site = self._site
        python = shlex.join(site.python or [sys.executable])
        executor = SlurmExecutor(self._files, max_num_timeout=site.requeues, python=python)
        executor.update_parameters(**self._parameters(after, gpus, site.max_jobs or len(tasks)))
        device = "cuda" if site.gpus and not tasks[0].light else "cpu"
        jobs = [Job(Slot(self._folder, self.batch, task.name), Packed(task.work), device) for task in tasks]
        earlier = set(self._files.iterdir())
        try:
            with redirect_stderr(io.StringIO()):  # submitit prints what it also raises
                sent = executor.submit_array(jobs)
        except FailedJobError as error:
            for path in set(self._files.iterdir()) - earlier:
                path.unlink()
            raise UserError(
                f"Slurm refused the jobs, and none is queued: {_reason(str(error))} Check the site file."
            ) from None
        for task, job in zip(tasks, sent, strict=True):
            self.jobs[task.name] = job.job_id
            (self._files / f"{job.job_id}.failed").unlink(missing_ok=True)  # another cluster's, by chance
        array = sent[0].job_id.partition("_")[0]
        self.held += [] if after else [array]
        return array

    def _parameters(self, after: Sequence[str], gpus: str | None, at_once: int) -> dict[str, Any]:
        site, options = self._site, dict(self._site.options)
        return {
            "job_name": self.batch,
            "account": site.account or None,
            "partition": site.partition or None,
            "qos": site.qos or None,
            "constraint": site.constraint or None,
            "gres": ",".join(str(part) for part in (gpus, options.pop("gres", None)) if part) or None,
            "ntasks_per_node": 1,
            "cpus_per_task": site.cpus,
            "mem": f"{site.memory}M" if site.memory and not site.memory_is_an_option else None,
            "time": site.time,
            # A tenth of the limit at most: submitit's 90 s would stop a short job as soon as it began.
            "signal_delay_s": min(90, 6 * site.time),
            "array_parallelism": at_once,
            "dependency": ":".join(["afterany", *after]) if after else None,
            "wckey": None,  # submitit's own is refused where keys are enforced
            "stderr_to_stdout": True,
            "srun_args": [f"--cpus-per-task={site.cpus}", "--export=ALL"],
            "setup": _script(site, self._files),
            "additional_parameters": options | {"requeue": True} | ({} if after else {"hold": True}),
        }


def _script(site: Site, files: Path) -> list[str]:
    """The lines before srun. A job that dies without a word leaves `ID.failed`, which the status reads."""
    variables = thread_variables(site.cpus).items()
    lines = [
        "palettelab_job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}",
        f"palettelab_mark={shlex.quote(str(files))}/$palettelab_job.failed",
        'rm -f "$palettelab_mark"',
        # 255 is submitit's exit after a requeue, and 143 comes with pre-emption or scancel.
        """trap 'case $? in 0|143|255) ;; *) : >"$palettelab_mark" ;; esac' EXIT""",
        "trap 'exit 143' TERM",
        # Inherited when the study is submitted from inside another job, and fatal to srun.
        'unset SLURM_MEM_PER_CPU SLURM_MEM_PER_GPU "${!SLURM_CPU_BIND@}"',
        *site.setup,
        "export " + " ".join(f"{name}={value}" for name, value in variables),
    ]
    home = Path(__file__).absolute().parents[2]
    if home.name not in ("site-packages", "dist-packages"):
        lines.append(f"export PYTHONPATH={shlex.quote(str(home))}${{PYTHONPATH:+:$PYTHONPATH}}")
    return lines


def _plain_path(folder: Path) -> Path:
    """The folder, made, or a link to it if Slurm or submitit would take part of its path for a pattern."""
    folder.mkdir(parents=True, exist_ok=True)
    if not re.search(r"[%\\\n\r]", str(folder)):
        return folder
    link = Path.home() / ".cache" / "palettelab" / "slurm" / run_key(folder=str(folder))
    if not link.is_symlink():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(folder)
    return link


def _longest_array() -> int:
    limits = re.findall(r"(?:MaxArraySize|max_array_tasks)\s*=\s*(\d+)", _ask("scontrol", "show", "config"))
    return max(1, min(map(int, limits), default=1000))


def _ask(*command: str) -> str:
    answer = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if answer.returncode:
        raise UserError(f"Slurm's {command[0]} failed: {_reason(answer.stderr)}")
    return answer.stdout


def _reason(printed: str) -> str:
    lines = (re.sub(r"^s\w+: (error: )?", "", line).strip(" .") for line in printed.splitlines())
    return ". ".join(line for line in lines if line) + "."
