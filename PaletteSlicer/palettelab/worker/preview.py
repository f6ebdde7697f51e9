"""What the Preview tab asks for."""

from collections.abc import Iterator
from pathlib import Path

from palettelab.augment.built_in import BUILT_IN
from palettelab.augment.editing import describe, edited
from palettelab.augment.recipes import find_recipe
from palettelab.data.volume import Volume
from palettelab.files.default_recipes import TRAINING_RECIPE, VARIANT_RECIPE
from palettelab.metrics.labelmaps import as_labels
from palettelab.tensors.device import choose_device, describe_device
from palettelab.texture.sheet import Sheet
from palettelab.texture.variants import Source
from palettelab.worker.arrays import load, save
from palettelab.worker.reporting import Message

# The last scan, prepared, by the key that it came with.
_warm: dict[str, Source] = {}


def recipes(request: Message) -> Iterator[Message]:
    """What each named recipe is, with the defaults first."""
    about = dict.fromkeys((VARIANT_RECIPE, TRAINING_RECIPE), "")
    about |= {name: entry.about for name, entry in BUILT_IN.items()}
    about[TRAINING_RECIPE] = f"The default for training. {about[TRAINING_RECIPE]}".strip()
    yield {"event": "done", "recipes": about}


def recipe(request: Message) -> Iterator[Message]:
    """A recipe with any `edits`, as forms and as the text of its file."""
    found = edited(find_recipe(request["recipe"]), request.get("edits", {}))
    yield {"event": "done", "steps": describe(found), "yaml": found.to_yaml()}


def preview(request: Message) -> Iterator[Message]:
    """Variants of a scan by `recipe` with its `edits`, and then by any `others`, saved in `folder`.

    Without an `image`, the scan is the one that last came with this `key`; if that has gone, the answer is
    `cold`.
    """
    chosen = edited(find_recipe(request["recipe"]), request["edits"]), *map(find_recipe, request["others"])
    pipelines = [each.pipeline(training=request["as_trained"], blur=request["blur"]) for each in chosen]
    device = choose_device(request["device"])
    if "image" in request:
        _warm.clear()
        labels = request["labels"] and load(request["labels"])
        labels = labels and Volume(as_labels(labels.array, labels.name), labels.affine, labels.name)
        _warm[request["key"]] = Source(load(request["image"]), labels, device)
    if not (source := _warm.get(request["key"])):
        yield {"event": "done", "cold": True}
        return
    sheet = Sheet(source) if request["sheet"] else None
    for column, pipeline in enumerate(pipelines):
        for variant in source.variants(pipeline, request["seeds"], True, request["stages"]):
            files = {
                kind: save(volume.array, Path(request["folder"], f"{column}-{variant.seed}-{kind}.npy"))
                for kind, volume in variant.volumes().items()
            }
            if sheet:
                sheet.add(variant)
            measures = {"ngf": variant.ngf, "chance": source.texture.chance}
            yield {
                "event": "variant",
                "recipe": pipeline.name,
                "seed": variant.seed,
                "files": files,
                **measures,
            }
    if sheet:
        Path(request["sheet"]).write_bytes(sheet.png())
    yield {
        "event": "done",
        "device": describe_device(device),
        "summary": source.describe(pipelines[0]),
        "cautions": list(dict.fromkeys(text for each in pipelines for text in source.cautions(each))),
    }
