"""What the Preview tab asks for."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from palettelab.augment.recipes import find_recipe
from palettelab.data.volume import IMAGE_ENDINGS, Volume, read
from palettelab.metrics.labelmaps import as_labels
from palettelab.tensors.device import choose_device, describe_device
from palettelab.texture.sheet import Sheet
from palettelab.texture.variants import Source

Message = dict[str, Any]


def _load(description: Message) -> Volume:
    return Volume(np.load(description["file"]), np.array(description["affine"]), description["name"])


def preview(request: Message) -> Iterator[Message]:
    """Variants of `image`, saved in `folder`. Arrays are indexed (i, j, k), with i fastest in the file."""
    for path in request["verify"]:
        if path.lower().endswith(IMAGE_ENDINGS):
            read(path)
    pipeline = find_recipe(request["recipe"]).pipeline(training=request["as_trained"], blur=request["blur"])
    labels = _load(request["labels"]) if request["labels"] else None
    if labels:
        labels = Volume(as_labels(labels.array, labels.name), labels.affine, labels.name)
    device = choose_device(request["device"])
    source = Source(_load(request["image"]), labels, device)
    sheet = Sheet(source)
    for variant in source.variants(
        pipeline, request["seeds"], with_maps=True, with_stages=request.get("stages", False)
    ):
        files = {}
        for kind, volume in variant.volumes().items():
            files[kind] = str(Path(request["folder"], f"{variant.seed}-{kind}.npy"))
            np.save(files[kind], np.asfortranarray(volume.array))
        sheet.add(variant)
        yield {"event": "variant", "seed": variant.seed, "ngf": variant.ngf, "files": files}
    if request["sheet"]:
        Path(request["sheet"]).write_bytes(sheet.png())
    summary, cautions = source.describe(pipeline), list(source.cautions(pipeline))
    yield {"event": "done", "device": describe_device(device), "summary": summary, "cautions": cautions}
