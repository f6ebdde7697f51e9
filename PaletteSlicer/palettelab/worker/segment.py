"""The Segment tab's command."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from palettelab.data.grids import channel_onto
from palettelab.data.targets import region_values
from palettelab.files.progress import Progress
from palettelab.metrics.labelmaps import bounding_box
from palettelab.tensors.device import choose_device, describe_device
from palettelab.worker.arrays import load
from palettelab.worker.reporting import Message, reporting


def segment(request: Message) -> Iterator[Message]:
    """Segment `channels` with `model`, and leave labels.npy and doubt.npy in `folder`.

    Each of the reply's `segments` is a row of `predict`'s table, with its `value` in the labels, the values
    of its `members`, the value that a file keeps for it (`kept`), and a voxel in its `middle`. `box` holds
    all of them.
    """
    return reporting(partial(_segment, request))


def _segment(request: Message, progress: Progress) -> Message:
    # Imported here, so that a worker that only previews starts sooner.
    from palettelab.segment import predictor
    from palettelab.segment.model import load_model
    from palettelab.segment.predict import read_cards, segments_of, volume_rows
    from palettelab.study.manifest import models_of

    folders = models_of(Path(request["model"]), request["arm"], request["trained_on"])
    cards, device = read_cards(folders), choose_device(request["device"])
    first, *others = map(load, request["channels"])
    channels = [first, *(channel_onto(other, first) for other in others)]
    progress("Segmenting", 0)
    models = [load_model(folder, device) for folder in folders]
    predicted = predictor.segment(models, channels, doubt=True, progress=progress)
    labels, regions = predicted.labels.array, cards[0].plan.regions
    for name, array in (("labels", labels), ("doubt", predicted.doubt)):
        np.save(Path(request["folder"], f"{name}.npy"), np.asarray(array, order="F"))
    box = bounding_box(labels > 0) or (slice(0, 1),) * 3
    corner, values = np.array([side.start for side in box]), region_values(regions)
    segments = volume_rows(predicted, cards)
    for index, row in enumerate(segments):
        row["value"] = values[index] if regions else row["label"]
        row["kept"] = segments_of(cards)[index].value if regions else row["value"]
        row["members"] = list(regions.get(row["label"], [row["value"]]))
        row["middle"] = _middle(np.argwhere(np.isin(labels[box], row["members"])) + corner)
        if np.isnan(row["uncertainty"]):
            row["uncertainty"] = None
    return {
        "segments": segments,
        "box": [[int(side.start), int(side.stop)] for side in box],
        "overlapping": bool(regions),
        "models": len(models),
        "device": describe_device(device),
    }


def _middle(voxels: np.ndarray) -> list[int] | None:
    """The centre of scattered lesions lies in none of them, so this is the voxel nearest to it."""
    if not len(voxels):
        return None
    return voxels[np.square(voxels - np.median(voxels, 0)).sum(1).argmin()].tolist()
