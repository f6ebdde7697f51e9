"""A cohort: who was scanned in which contrast, and where the files are."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from palettelab.data.case_names import visit_of
from palettelab.data.grids import channel_onto, labels_onto
from palettelab.data.targets import Regions, Targets
from palettelab.data.volume import Volume, read, read_labels
from palettelab.files import UserError, suggest
from palettelab.files.documents import file_name
from palettelab.metrics.labelmaps import LARGEST_LABEL, as_labels

# A label file that serves several scans may reach past the field of view of some of them.
LABELS_MAY_LOSE = 0.5
UNNAMED_CONTRAST = "scan"


@dataclass(frozen=True)
class Scan:
    """`channels` are further images of the case. With a `mapping`, label values that it lacks become 0."""

    subject: str
    contrast: str
    image: Path
    labels: Path | None
    channels: tuple[Path, ...] = ()
    mapping: tuple[tuple[int, int], ...] = ()
    named_visit: str = ""

    @property
    def visit(self) -> str | None:
        return visit_of(self.image.parts[-3:]) or self.named_visit or None

    def load(self) -> tuple[Volume, Volume]:
        """The image, and its labels on the same grid."""
        image = read(self.image)
        return image, self.labels_on(image)

    def labels_on(self, grid: Volume) -> Volume:
        if self.labels is None:
            raise UserError(f"{self.image}: this scan has no labels.")
        labels = labels_onto(read_labels(self.labels), grid, LABELS_MAY_LOSE)
        if self.mapping:
            table = np.zeros(LARGEST_LABEL + 1, int)
            table[[old for old, _ in self.mapping]] = [new for _, new in self.mapping]
            labels = replace(labels, array=as_labels(table, labels.name)[labels.array])
        return labels

    def with_channels(self, image: Volume) -> list[Volume]:
        """The image, and the further channels on its grid."""
        return [image, *(channel_onto(read(path), image) for path in self.channels)]


def name_scans(scans: Iterable[Scan], prefix: str = "") -> dict[str, Scan]:
    """A different name for each scan, fit for a file."""
    seen: Counter[str] = Counter()
    named = {}
    for scan in scans:
        name = f"{prefix}{file_name(scan.subject)}_{file_name(scan.contrast)}"
        seen[name.casefold()] += 1
        named[name if seen[name.casefold()] == 1 else f"{name}.{seen[name.casefold()]}"] = scan
    return named


@dataclass
class Cohort:
    """`problems` and `warnings` are about the listing itself; `check` adds those about the files."""

    path: Path
    scans: list[Scan] = field(default_factory=list)
    label_names: dict[int, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    regions: Regions = field(default_factory=dict)
    ignore: int | None = None

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @property
    def splits(self) -> Path | None:
        """Its own folds, where nnU-Net looks for them."""
        path = self.path / "splits_final.json"
        return path if path.is_file() else None

    @property
    def name(self) -> str:
        path = self.path.resolve()
        return path.name if path.is_dir() else path.stem

    def targets(self, regions: Regions | None = None, ignore: int | None = None) -> Targets:
        """The regions and ignore label that a user gave, or else the cohort's own."""
        return Targets(self.label_names, regions or self.regions, ignore or self.ignore)

    @property
    def labelled(self) -> list[Scan]:
        return [scan for scan in self.scans if scan.labels]

    def contrast(self, name: str | None) -> str:
        """The cohort's spelling of a labelled contrast. The name may be left out if there is only one."""
        known = sorted({scan.contrast for scan in self.labelled})
        if name is None:
            if len(known) > 1:
                raise UserError(f"{self.path}: name the contrast to train on, one of {', '.join(known)}.")
            return known[0]
        return self._spelled(name, known, "labelled scan")

    def only(self, contrasts: Sequence[str]) -> "Cohort":
        """The cohort with just the scans of these contrasts, labelled or not."""
        known = sorted({scan.contrast for scan in self.scans})
        chosen = {self._spelled(name, known, "scan") for name in contrasts}
        return replace(self, scans=[scan for scan in self.scans if scan.contrast in chosen])

    def file_name(self, path: Path) -> str:
        """One of the cohort's files, relative to the cohort's folder if it lies there."""
        return (path.relative_to(self.folder) if path.is_relative_to(self.folder) else path).as_posix()

    def _spelled(self, name: str, known: list[str], kind: str) -> str:
        matches = [name] if name in known else [c for c in known if c.casefold() == name.casefold()]
        if len(matches) != 1:
            raise UserError(f"{self.path}: no {kind} has the contrast '{name}'. {suggest(name, known)}")
        return matches[0]
