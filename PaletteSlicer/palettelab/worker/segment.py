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
from palettelab.worker.arrays import load, save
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
    labels, regions = np.asfortranarray(predicted.labels.array), cards[0].plan.regions
    assert predicted.doubt is not None
    save(labels, Path(request["folder"], "labels.npy"))
    save(predicted.doubt, Path(request["folder"], "doubt.npy"))
    box, (places, found) = (bounding_box(labels.T) or (slice(0, 1),) * 3)[::-1], _runs(labels)
    segments, values = volume_rows(predicted, cards), region_values(regions)
    for index, row in enumerate(segments):
        row["value"] = values[index] if regions else row["label"]
        row["kept"] = segments_of(cards)[index].value if regions else row["value"]
        row["members"] = list(regions.get(row["label"], [row["value"]]))
        row["middle"] = _middle(places[np.isin(found, row["members"], kind="sort")], labels.shape)
        if np.isnan(row["uncertainty"]):
            row["uncertainty"] = None
    return {
        "segments": segments,
        "box": [[int(side.start), int(side.stop)] for side in box],
        "overlapping": bool(regions),
        "models": len(models),
        "device": describe_device(device),
    }


def _runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle and the value of each stretch of one label in memory: few voxels, and no label is missed."""
    flat = labels.ravel("F")
    edges = np.r_[0, np.flatnonzero(flat[1:] != flat[:-1]) + 1, flat.size]
    places = (edges[:-1] + edges[1:]) // 2
    return places, flat[places]


def _middle(places: np.ndarray, shape: tuple[int, ...]) -> list[int] | None:
    """The centre of scattered lesions lies in none of them, so this is the place nearest to it."""
    if not len(places):
        return None
    voxels = np.transpose(np.unravel_index(places, shape, order="F"))
    return voxels[np.square(voxels - np.median(voxels, 0)).sum(1).argmin()].tolist()
