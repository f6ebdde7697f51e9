"""What runs inside a Slurm job."""

import logging
import subprocess
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING

from palettelab.files import UserError
from palettelab.files.progress import Progress, silent
from palettelab.files.records import Slot
from palettelab.runs.tasks import Work, attempt

if TYPE_CHECKING:
    from submitit.helpers import DelayedSubmission


@dataclass(frozen=True)
class Job:
    slot: Slot
    work: Work
    device: str

    def __call__(self) -> None:
        log = logging.getLogger("palettelab")
        log.setLevel(logging.INFO)
        log.addHandler(logging.StreamHandler())
        try:
            failure = attempt(self.slot, self._work, self.device, silent)
        except SystemExit as stopped:
            if stopped.code == -1:  # how submitit leaves after a requeue
                self.slot.write(state="waiting", message="Requeued, to carry on from its checkpoint.")
            raise
        if failure:
            sys.exit(failure)

    def checkpoint(self) -> "DelayedSubmission":
        """Submitit requeues at the time limit only what has this method. The work saves its own state."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)

    def _work(self, device: str, progress: Progress) -> None:
        """Submitit requeues from a signal handler, so its errors surface in the middle of the work."""
        from submitit.core.utils import UncompletedJobError

        try:
            self.work(device, progress)
        except UncompletedJobError:
            raise UserError("It reached its time limit too often. Raise `time` or `requeues`.") from None
        except subprocess.CalledProcessError as error:
            if error.cmd[:2] != ["scontrol", "requeue"]:
                raise
            if error.returncode < 0:  # the requeue worked, and ended scontrol with the rest of the job
                sys.exit(-1)
            raise UserError("It reached its time limit, and Slurm refused to requeue it.") from None
