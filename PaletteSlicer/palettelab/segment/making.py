"""Making a model's folder once, whatever interrupts it and however many processes try."""

import shutil
from abc import ABC, abstractmethod
from pathlib import Path

import torch
from filelock import FileLock

from palettelab.files import UserError
from palettelab.files.atomic import PARTIAL, is_vacant, resumable
from palettelab.files.errors import naming
from palettelab.files.progress import Progress
from palettelab.segment.model import CARD, WORK, read_card


class Making(ABC):
    @property
    @abstractmethod
    def key(self) -> str:
        """A hash of all that determines the model."""

    def is_in(self, folder: Path) -> bool:
        return (folder / CARD).is_file() and read_card(folder).key == self.key

    def run(self, folder: Path, device: torch.device, progress: Progress, cache: Path | None = None) -> None:
        """Make the model in `folder`, carrying on from where an interrupted run stopped."""
        if self.is_in(folder):
            shutil.rmtree(folder / f"{PARTIAL}{WORK}", ignore_errors=True)
            return
        with naming(folder), resumable(folder, WORK) as work, FileLock(work / "lock"):
            if not self.is_in(folder):  # another process may have held the lock to make this very model
                self.require_room(folder)
                self._fit(folder, work / f"{self.key}.safetensors", cache or work, device, progress)

    def require_room(self, folder: Path) -> None:
        # Beside its work folder, a run that was killed while it wrote the model leaves part of that.
        unfinished = (folder / f"{PARTIAL}{WORK}").is_dir() and not (folder / CARD).exists()
        if not (is_vacant(folder) or unfinished or self.is_in(folder)):
            raise UserError(
                f"{folder}: already exists and is not this model. Choose a new folder, or delete it."
            )

    @abstractmethod
    def _fit(self, folder: Path, saved: Path, cache: Path, device: torch.device, progress: Progress) -> None:
        """`saved` is the file for the state, in a folder that is removed afterwards."""
