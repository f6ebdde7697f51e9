"""One slice of a few scans, under each recipe and with its NGF map."""

from collections.abc import Sequence

from palettelab.data.check import Inspection
from palettelab.data.cohort import Scan
from palettelab.report.page import Picture
from palettelab.texture.sheet import Sheet
from palettelab.texture.variants import Source

MOST_SCANS = 4
COLUMNS = 5


def choose_scans(inspections: Sequence[Inspection]) -> list[Scan]:
    """The first scan of each of a few contrasts; a labelled one where there is any."""
    first: dict[str, Scan] = {}
    for found in sorted(inspections, key=lambda found: not found.labels):
        first.setdefault(found.scan.contrast, found.scan)
    return list(first.values())[:MOST_SCANS]


class Strip(Sheet):
    def __init__(self, scan: Scan, source: Source) -> None:
        super().__init__(source, f"Source: {scan.contrast}")
        self._caption = f"Subject {scan.subject}, {scan.contrast}."

    def picture(self) -> Picture:
        return Picture(self._caption, self.png(COLUMNS, inches=1.8))
