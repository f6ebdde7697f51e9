"""A cohort: who was scanned in which contrast, and where the files are."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from palettelab.data.grids import labels_onto
from palettelab.data.volume import Volume, read, read_labels
from palettelab.files import UserError, suggest

# A label file that serves several scans may reach past the field of view of some of them.
LABELS_MAY_LOSE = 0.5


@dataclass(frozen=True)
class Scan:
    subject: str
    contrast: str
    image: Path
    labels: Path | None

    def load(self) -> tuple[Volume, Volume]:
        """The image, and its labels on the same grid."""
        if self.labels is None:
            raise UserError(f"{self.image}: this scan has no labels.")
        image = read(self.image)
        return image, labels_onto(read_labels(self.labels), image, LABELS_MAY_LOSE)


@dataclass
class Cohort:
    """`problems` and `warnings` are about the listing itself; `check` adds those about the files."""

    path: Path
    scans: list[Scan] = field(default_factory=list)
    label_names: dict[int, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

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
        folder = self.path if self.path.is_dir() else self.path.parent
        return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()

    def _spelled(self, name: str, known: list[str], kind: str) -> str:
        matches = [name] if name in known else [c for c in known if c.casefold() == name.casefold()]
        if len(matches) != 1:
            raise UserError(f"{self.path}: no {kind} has the contrast '{name}'. {suggest(name, known)}")
        return matches[0]
