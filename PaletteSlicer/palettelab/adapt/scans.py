"""Scans to adapt to, cut off from whatever labels they have."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from palettelab.data.check import Inspection
from palettelab.data.cohort import Scan
from palettelab.data.volume import Volume, read
from palettelab.runs import run_key


@dataclass(frozen=True)
class Unlabelled:
    scan: Scan
    digest: str

    def load(self) -> list[Volume]:
        return self.scan.with_channels(read(self.scan.image))


def without_labels(scans: Iterable[Scan], inspections: Iterable[Inspection]) -> list[Unlabelled]:
    """In an order that the scans' content decides, so that their names and labels have no part in it."""
    facts = {found.scan.image: (found.image_digest, found.affine) for found in inspections}
    stripped = (
        Unlabelled(
            replace(scan, labels=None), run_key(images=[facts[path] for path in (scan.image, *scan.channels)])
        )
        for scan in scans
    )
    return sorted(stripped, key=lambda one: one.digest)
