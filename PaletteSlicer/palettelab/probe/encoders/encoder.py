"""An encoder whose weights have been found, and the task that runs it."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch

from palettelab.files import UserError
from palettelab.files.atomic import staged_files
from palettelab.files.progress import Progress
from palettelab.probe.encoders.checkpoints import find_checkpoints
from palettelab.probe.encoders.choice import PUBLISHED, EncoderChoice
from palettelab.probe.encoders.inputs import palette_variant
from palettelab.probe.encoders.published import PublishedEncoder
from palettelab.probe.encoders.trained import TrainedEncoder
from palettelab.probe.preprocess.brain import Brain
from palettelab.probe.preprocess.items import Item, digest
from palettelab.runs import run_key
from palettelab.segment.model import CARD, WEIGHTS, read_card
from palettelab.tensors.device import choose_device, reuse_freed_memory

log = logging.getLogger(__name__)
Network = Callable[[Brain], torch.Tensor]
VERSION = 2  # of how features and variants are made


def _load(choice: EncoderChoice, files: Sequence[Path], device: torch.device) -> Network:
    if choice.encoder:
        return PublishedEncoder(choice.encoder, files, device)
    return TrainedEncoder(files[0].parent, device)


def _key(choice: EncoderChoice, files: Sequence[Path]) -> str:
    return run_key(version=VERSION, kind=choice.encoder, files=digest(files))


@dataclass(frozen=True)
class Encoder:
    """`folder` holds a small file of features for each preprocessed scan and variant."""

    choice: EncoderChoice
    files: tuple[Path, ...]
    folder: Path

    @classmethod
    def of(cls, choice: EncoderChoice, cache: Path) -> "Encoder":
        """Refuses weights that are missing or do not fit."""
        if choice.encoder:
            files = find_checkpoints(choice.encoder, choice.checkpoint)
        else:
            assert choice.model
            files = [choice.model / CARD, choice.model / WEIGHTS]
        files = [path.absolute() for path in files]
        _load(choice, files, torch.device("cpu"))
        return cls(choice, tuple(files), cache / _key(choice, files))

    def load(self, device: torch.device) -> Network:
        if _key(self.choice, self.files) != self.folder.name:
            raise UserError(f"{self.files[-1]}: has changed since the command began. Run the command again.")
        return _load(self.choice, self.files, device)

    def file(self, item: Item, variant: int | None) -> Path:
        return self.folder / f"{item.key}{'' if variant is None else f'-palette{variant}'}.npy"

    def failure_file(self, item: Item) -> Path:
        return self.folder / f"{item.key}.txt"

    @property
    def subjects(self) -> tuple[str, ...]:
        """Those that it was trained on, where that is known."""
        return () if self.choice.encoder else read_card(self.files[0].parent).subjects

    def describe(self) -> str:
        if not self.choice.encoder:
            card = read_card(self.files[0].parent)
            copies = ", with the scan in each of its channels" * (card.plan.channels > 1)
            return (
                "the mean of each channel at each level of the encoder of a segmenter trained on "
                f"{card.contrast} with the recipe {card.recipe} ({card.plan.describe()}){copies}"
            )
        published, names = PUBLISHED[self.choice.encoder], ", ".join(path.name for path in self.files)
        weights = f", {'averaged over' if len(self.files) > 1 else 'with'} the weights in {names}"
        return f"{published.title}, {published.method}{weights if names else ''}"


@dataclass(frozen=True)
class Encode:
    """A task. One scan is in memory at a time, and one that fails is recorded while the others go on."""

    encoder: Encoder
    items: Sequence[Item]
    variants: Sequence[int | None]

    def lacking(self, item: Item) -> list[int | None]:
        return [variant for variant in self.variants if not self.encoder.file(item, variant).is_file()]

    def __call__(self, device: str, progress: Progress) -> None:
        reuse_freed_memory()
        network = cache(lambda: self.encoder.load(choose_device(device, announce=False)))
        self.encoder.folder.mkdir(parents=True, exist_ok=True)
        for count, item in enumerate(self.items, 1):
            if item.is_ready and self.lacking(item):
                encode, failure = network(), self.encoder.failure_file(item)
                failure.unlink(missing_ok=True)
                try:
                    self._extract(encode, item)
                except UserError as error:
                    log.warning("%s", error)
                    failure.write_text(str(error), encoding="utf-8")
            progress("Extracting features", count / len(self.items))

    @torch.inference_mode()
    # Scans differ little in their features, so a GPU's shortened products could tell its rows from a CPU's.
    @torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
    def _extract(self, encode: Network, item: Item) -> None:
        brain = item.load()
        with staged_files(self.encoder.folder) as stage:
            for variant in self.lacking(item):
                features = encode(brain if variant is None else palette_variant(brain, variant))
                if not features.isfinite().all():
                    raise UserError(f"{item.image}: its features are not finite. Check its intensities.")
                np.save(stage / self.encoder.file(item, variant).name, features.float().cpu().numpy())
