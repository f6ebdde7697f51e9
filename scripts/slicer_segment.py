"""The Segment tab as a batch job, with the arguments of `palettelab predict`.

Slicer --no-splash --no-main-window --python-script scripts/slicer_segment.py -- MODEL IMAGE... -o DIR
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import slicer

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "PaletteSlicer"))

from palettelab.files import UserError
from palettelab.files.channel_names import require_in_order
from palettelab.files.images import image_stem, require_image
from palettelab.files.predictions import COLUMNS, slicer_files, staged_predictions
from PaletteSlicerLib import Batch
from PaletteSlicerLib.SceneFiles import loadVolume, saveVolume
from PaletteSlicerLib.SegmentLogic import SegmentLogic, SegmentRequest
from PaletteSlicerLib.SegmentModels import ModelChoice, matching, modelsIn


def parseArguments() -> argparse.Namespace:
    parser = Batch.newParser(__doc__)
    parser.add_argument("model", type=Path, help="a model folder, or a study's results for an ensemble")
    parser.add_argument("images", type=Path, nargs="+", help="scans, or the channels of one case")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--arm", help="of a study, the arm")
    parser.add_argument("--trained-on", help="of a study, the training contrast")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--adapt", action="store_true", help="adapt the model to one folder of scans instead")
    parser.add_argument("--contrast", default="", help="with --adapt, the contrast, if there are several")
    options = Batch.parse(parser)
    if len(options.images) > 1 if options.adapt else options.contrast:
        parser.error("--adapt takes one folder or cohort, and --contrast needs --adapt")
    return options


def chooseModel(options: argparse.Namespace) -> ModelChoice:
    choices = matching(modelsIn(options.model), options.arm, options.trained_on)
    if len(choices) > 1:
        offer = "; ".join(f"--arm '{one.arm}' --trained-on '{one.trainContrast}'" for one in choices)
        raise UserError(f"{options.model}: choose its models with one of: {offer}.")
    return choices[0]


def casesOf(images: list[Path], model: ModelChoice) -> dict[str, list[Path]]:
    """Each prediction's name, and the files of its channels."""
    for image in images:
        require_image(image)
    if len(model.channels) > 1:
        require_in_order(images, model.channels)
    cases: dict[str, list[Path]] = {}
    for files in [images] if len(model.channels) > 1 else [[image] for image in images]:
        name = f"{image_stem(files[0])}_pred.nii.gz"
        if name.casefold() in map(str.casefold, cases):
            raise UserError(f"{files[0]}: another scan has this name. Segment them into separate folders.")
        cases[name] = files
    return cases


def segmentCase(
    logic: SegmentLogic, request: SegmentRequest, image: Path, prediction: Path
) -> list[dict[str, Any]]:
    done = Batch.waitFor(partial(logic.start, request))
    for note in (f"{image}: {done['device']}", *(f"Warning: {one}" for one in done["cautions"])):
        print(note, file=sys.stderr)
    assert logic.result
    labels = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
    labels.CopyOrientation(request.volumes[0])
    slicer.util.updateVolumeFromArray(labels, logic.result.labels)
    nodes = labels, logic.result.segmentation, logic.result.uncertainty
    for node, path in zip(nodes, (prediction, *slicer_files(prediction)), strict=True):
        saveVolume(node, path)
    slicer.mrmlScene.Clear()
    contrast = request.model.trainContrast if len(request.volumes) > 1 else ""
    shared = {"prediction": prediction.name, "contrast": contrast, "image": str(image.resolve())}
    return [{column: (row | shared).get(column) for column in COLUMNS} for row in done["segments"]]


def adapt(options: argparse.Namespace) -> None:
    message = chooseModel(options).adaptation(
        options.images[0], options.output, options.contrast, options.device
    )
    with Batch.backend(options) as client:
        done = Batch.waitFor(partial(client.request, message))
    for caution in done["cautions"]:
        print(f"Warning: {caution}", file=sys.stderr)
    print(json.dumps({"verdict": done["verdict"]}) if options.json else done["verdict"])


def main() -> None:
    options = parseArguments()
    if options.adapt:
        return adapt(options)
    model, images = chooseModel(options), list(dict.fromkeys(options.images))
    cases = casesOf(images, model)
    firsts = {name: files[0] for name, files in cases.items()}
    with (
        Batch.backend(options) as client,
        staged_predictions(options.output, firsts, images) as (stage, rows),
    ):
        for name, files in cases.items():
            request = SegmentRequest(model, list(map(loadVolume, files)), options.device)
            rows += segmentCase(SegmentLogic(client), request, files[0], stage / name)
    if options.json:
        print(json.dumps([row for row in rows if row["prediction"] in cases], indent=2))
    else:
        print(*(options.output / name for name in cases), sep="\n")


if __name__ == "__main__":
    Batch.run(main)
