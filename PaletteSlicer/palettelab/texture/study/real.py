"""NGF between the real contrasts of each subject, over the ROI and within each label."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from scipy import ndimage

from palettelab.data.cohort import LABELS_MAY_LOSE, Cohort, Scan
from palettelab.data.grids import image_onto, labels_onto, same_grid
from palettelab.data.volume import Volume, read, read_labels
from palettelab.files.progress import Progress
from palettelab.ngf.measure import FEWEST_ROI_VOXELS, Texture
from palettelab.tensors.primitives import finite, from_array

REAL_COLUMNS = (
    *("subject", "contrast", "other_contrast", "label", "ngf", "voxels"),
    *("label_name", "alignment", "scan", "other_scan"),
)
ROI = "roi"
FEWEST_LABEL_VOXELS = 50
SAME_GRID, RESAMPLED = "same grid", "resampled"
SKIPPED = "skipped: the other scan covers under half of the ROI"


def compare_real_contrasts(cohort: Cohort, progress: Progress) -> list[dict[str, Any]]:
    """Each scan is the source in turn: the grid, the ROI and the labels are its own."""
    subjects = [list(scans) for _, scans in groupby(cohort.scans, lambda scan: scan.subject)]
    subjects = [scans for scans in subjects if len({scan.contrast for scan in scans}) > 1]
    rows: list[dict[str, Any]] = []
    for done, scans in enumerate(subjects):
        progress("Comparing real contrasts", done / len(subjects))
        rows += _of_subject(cohort, scans)
    return rows


def _of_subject(cohort: Cohort, scans: Sequence[Scan]) -> Iterator[dict[str, Any]]:
    volumes = {scan: _in_ras(read(scan.image)) for scan in scans}
    for scan, source in volumes.items():
        texture, labels = Texture(source.array), np.zeros(source.array.shape, np.uint8)
        if scan.labels:
            labels = labels_onto(read_labels(scan.labels), source, LABELS_MAY_LOSE).array
        for other in _partners(scan, scans):
            for region in _regions(source, texture, labels, volumes[other]):
                yield {
                    "subject": scan.subject,
                    "contrast": scan.contrast,
                    "other_contrast": other.contrast,
                    "label_name": cohort.label_names.get(region["label"], ""),
                    "scan": cohort.file_name(scan.image),
                    "other_scan": cohort.file_name(other.image),
                    **region,
                }


def _in_ras(volume: Volume) -> Volume:
    ras = volume.in_ras()
    return replace(ras, array=finite(from_array(ras.array)).numpy())


def _partners(scan: Scan, scans: Sequence[Scan]) -> list[Scan]:
    """The scans of other contrasts; of each, those of the scan's own folder (its session) if it has any."""
    others = [other for other in scans if other.contrast != scan.contrast]
    beside = [other for other in others if other.image.parent == scan.image.parent]
    return beside + [other for other in others if all(other.contrast != near.contrast for near in beside)]


def _regions(source: Volume, texture: Texture, labels: np.ndarray, other: Volume) -> Iterator[dict[str, Any]]:
    values, roi, alignment = other.array, texture.roi.reshape(labels.shape), SAME_GRID
    if not same_grid(other, source):
        values, inside = image_onto(other, source)
        if not inside.any() or 2 * np.count_nonzero(roi & inside) < texture.roi_voxels:
            yield {"label": ROI, "ngf": None, "voxels": 0, "alignment": SKIPPED}
            return
        # A gradient needs all of a voxel's neighbours.
        inside = ndimage.minimum_filter(inside, 3, mode="nearest")
        roi, labels, alignment = roi & inside, labels * inside, RESAMPLED
    # The measure's epsilon is meant for z-scores.
    ngf = np.asarray(texture.compare(values / (values.std() or 1)).map)

    def region(label: int | str, total: float, voxels: int, fewest: int) -> dict[str, Any]:
        mean = float(total / voxels) if voxels >= fewest else None
        return {"label": label, "ngf": mean, "voxels": int(voxels), "alignment": alignment}

    yield region(ROI, ngf[roi].sum(dtype=float), int(np.count_nonzero(roi)), FEWEST_ROI_VOXELS)
    labelled = labels != 0
    sizes, totals = np.bincount(labels[labelled]), np.bincount(labels[labelled], ngf[labelled])
    for label in np.flatnonzero(sizes).tolist():
        yield region(label, totals[label], sizes[label], FEWEST_LABEL_VOXELS)
