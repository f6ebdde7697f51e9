"""Each scan under one preprocessing: where its result is, and the work that puts it there."""

import json
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from palettelab.data.cohort import Scan
from palettelab.data.volume import Volume, write
from palettelab.files import UserError
from palettelab.files.atomic import staged_files
from palettelab.files.documents import file_digest, read_json
from palettelab.files.images import image_files, image_stem, require_image, split_volume
from palettelab.files.progress import Progress
from palettelab.probe.preprocess.brain import Brain, read_brain
from palettelab.probe.preprocess.command import run_command
from palettelab.probe.preprocess.outputs import IMAGE, MASK, mask_beside, match_outputs
from palettelab.probe.preprocess.settings import SCAN, SUBJECT, Preprocessing
from palettelab.runs import run_key

log = logging.getLogger(__name__)
VERSION = 2  # of what the built-in steps do
DONE, FAILURE, LOG = "done.json", "failure.txt", "command.log"
LARGEST_HASHED = 2**28  # a command's file that is larger, as a container is, counts by its size


@dataclass(frozen=True)
class Item:
    """With a `folder`, `image` and `mask` are inputs, and the result is made there. Without a `key`, the scan
    is left out, for the `reason` given."""

    scan: Scan
    key: str = ""
    image: Path = Path()
    mask: Path | None = None
    folder: Path | None = None
    reason: str = ""
    content: str = ""

    @property
    def is_ready(self) -> bool:
        return bool(self.key) and (self.folder is None or (self.folder / DONE).is_file())

    @property
    def failure(self) -> str:
        """Why it cannot be had. Empty also while it has not been tried."""
        if self.folder and not self.is_ready and (self.folder / FAILURE).is_file():
            return (self.folder / FAILURE).read_text(encoding="utf-8")
        return self.reason

    @property
    def fit(self) -> float:
        return read_json(self.folder / DONE)["fit"] if self.folder else 0.0

    def require_unchanged(self) -> None:
        """A task may begin long after its key was made, and must not file another scan under it."""
        if _content(self.image, self.mask) != self.content:
            raise UserError(f"{self.image}: has changed since the command began. Run the command again.")

    def load(self) -> Brain:
        if not self.folder:
            self.require_unchanged()
            return read_brain(self.image, self.mask)
        return read_brain(self.folder / IMAGE, mask_beside(self.folder / IMAGE))


def digest(paths: Iterable[Path]) -> list[str]:
    """Of the files' bytes, so that a cache outlives a move or a copy of them."""
    return list(map(file_digest, paths))


def _identity(image: Path | None) -> object:
    if image is None:
        return None
    require_image(image)
    return digest(image_files(image)), split_volume(image)[1]


def _content(image: Path, mask: Path | None) -> str:
    return run_key(image=_identity(image), mask=_identity(mask))


def plan_items(scans: Sequence[Scan], settings: Preprocessing, cache: Path) -> list[Item]:
    makes, method = bool(settings.is_built_in or settings.command), _method(settings)
    sources: Sequence[Path | str] = [scan.image for scan in scans]
    if settings.read and settings.folder:
        sources = match_outputs(scans, settings.folder, settings.read)

    def item(scan: Scan, image: Path | str) -> Item:
        if isinstance(image, str):
            return Item(scan, reason=image)
        try:
            mask = mask_beside(image) if settings.folder else _own_mask(scan, settings)
            content = _content(image, mask)
        except UserError as error:
            return Item(scan, reason=str(error))
        contrast = scan.contrast if settings.is_built_in and settings.whitestripe else None
        key = run_key(content=content, contrast=contrast, method=method)
        folder = cache / key if makes else None
        return Item(scan, key, image.absolute(), mask and mask.absolute(), folder, content=content)

    with ThreadPoolExecutor(4) as pool:
        return list(_without_repeats(pool.map(item, scans, sources)))


def _without_repeats(items: Iterable[Item]) -> Iterator[Item]:
    """One scan under two subjects would be trained on and tested on."""
    first: dict[str, Item] = {}
    for item in items:
        if item.key and (other := first.setdefault(item.content, item)) is not item:
            reason = f"{item.image}: the same scan as {other.image} (subject {other.scan.subject})."
            item = Item(item.scan, reason=reason)
        yield item


def _own_mask(scan: Scan, settings: Preprocessing) -> Path | None:
    if isinstance(settings.mask, Path):
        return Path(str(settings.mask).replace(SUBJECT, scan.subject).replace(SCAN, image_stem(scan.image)))
    if settings.mask == "labels" and not scan.labels:
        raise UserError(f"{scan.image}: has no labels to serve as its mask.")
    return scan.labels if settings.mask == "labels" else None


def _method(settings: Preprocessing) -> object:
    if settings.command:
        # `Path.is_file` would fail on an argument that is too long for a name.
        files = filter(os.path.isfile, (settings.home / word for word in settings.command))
        sizes = {path: path.stat().st_size for path in files}
        facts = [size if size > LARGEST_HASHED else digest([path]) for path, size in sizes.items()]
        return settings.read, settings.command, facts
    if not settings.is_built_in:
        return None
    switches = settings.n4, settings.registration, settings.mask == "template", settings.whitestripe
    return VERSION, switches, _identity(settings.template), _identity(settings.template_mask)


@dataclass(frozen=True)
class Preprocess:
    """A task. A scan that fails is recorded, and the others go on."""

    settings: Preprocessing
    items: Sequence[Item]

    def __call__(self, device: str, progress: Progress) -> None:
        make = self._command() if self.settings.command else self._built_in()
        for count, item in enumerate(self.items, 1):
            assert item.folder
            if not item.is_ready:
                item.folder.mkdir(parents=True, exist_ok=True)
                (item.folder / FAILURE).unlink(missing_ok=True)
                try:
                    with staged_files(item.folder) as stage:
                        item.require_unchanged()
                        (stage / DONE).write_text(json.dumps({"fit": make(item, stage) or 0.0}))
                except UserError as error:
                    log.warning("%s", error)
                    (item.folder / FAILURE).write_text(str(error), encoding="utf-8")
            progress("Preprocessing", count / len(self.items))

    def _command(self) -> Callable[[Item, Path], None]:
        program = self.settings.command[0]
        if not shutil.which(program) and not shutil.which(self.settings.home / program):
            raise UserError(f"{program}: no such program, or it may not be run.")
        return lambda item, stage: run_command(self.settings, item.image, stage, stage.parent / LOG)

    def _built_in(self) -> Callable[[Item, Path], float]:
        from palettelab.probe.preprocess.built_in import BuiltIn

        steps = BuiltIn(self.settings)

        def make(item: Item, stage: Path) -> float:
            brain = steps(item.image, item.mask, item.scan.contrast)
            write(stage / IMAGE, brain.image)
            if brain.mask is not None:
                write(stage / MASK, Volume(brain.mask.view(np.uint8), brain.image.affine))
            return brain.fit

        return make
