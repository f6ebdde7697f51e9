"""The Preview tab as a batch job, with the arguments of `palettelab augment`.

Slicer --no-splash --no-main-window --python-script scripts/slicer_preview.py -- IMAGE --recipe palette -o DIR
"""

import argparse
import json
import sys
import traceback
from pathlib import Path
from typing import Any

import qt
import slicer

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "PaletteSlicer"))

from palettelab.files import UserError
from palettelab.files.atomic import staged_files
from palettelab.files.errors import explain
from palettelab.files.variant_names import VariantNames, choose_seeds
from PaletteSlicerLib.BackendClient import BackendClient, Message
from PaletteSlicerLib.Interpreter import Interpreter
from PaletteSlicerLib.PreviewLogic import PreviewLogic, PreviewRequest
from PaletteSlicerLib.SceneFiles import loadSegmentation, loadVolume, saveVolume


def parseArguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("image", type=Path, help="the scan, in any format that Slicer reads")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--labels", type=Path, metavar="FILE", help="its labels or segmentation")
    parser.add_argument("--recipe", default="palette", metavar="NAME|FILE")
    parser.add_argument("-n", "--count", type=int)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--no-blur", action="store_true")
    parser.add_argument("--as-trained", action="store_true")
    parser.add_argument("--maps", action="store_true", help="accepted; the NGF maps are always written")
    parser.add_argument("--sheet", action="store_true", help="also write a picture of variants and maps")
    parser.add_argument("--stages", action="store_true", help="also write PALETTE's four stages")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--python", help="the backend's interpreter; by default the one set in the module")
    options = parser.parse_args([argument for argument in sys.argv[1:] if argument != "--"])
    if (options.count is not None and options.count < 1) or (options.seed or 0) < 0:
        parser.error("the count must be at least 1, and the seed at least 0")
    return options


def preview(options: argparse.Namespace, client: BackendClient) -> dict[str, Any]:
    client.start()
    seeds = choose_seeds(options.recipe, options.seed, options.count, options.labels is not None)
    volume = loadVolume(options.image)
    segmentation = options.labels and loadSegmentation(options.labels)
    logic, loop = PreviewLogic(client), qt.QEventLoop()
    endings: list[Message] = []

    def onReply(reply: Message) -> None:
        if reply["event"] != "variant":
            endings.append(reply)
            loop.quit()

    inputs = tuple(filter(None, [options.image, options.labels]))
    with staged_files(options.output, inputs) as stage:
        request = PreviewRequest(
            volume=volume,
            segmentation=segmentation,
            recipe=options.recipe,
            count=len(seeds),
            seed=seeds[0],
            blur=not options.no_blur,
            asTrained=options.as_trained,
            device=options.device,
            sheet=stage / "sheet" if options.sheet else None,
            stages=options.stages,
            verify=inputs,
        )
        logic.start(request, onReply)
        if not endings:
            loop.exec_()
        if endings[0]["event"] == "error":
            raise UserError(endings[0]["message"])
        print(f"Device: {endings[0]['device']}", file=sys.stderr)
        for caution in endings[0]["cautions"]:
            print(f"Warning: {caution}", file=sys.stderr)
        summary = {
            "source": options.image.name,
            "source_labels": options.labels and options.labels.name,
            **endings[0]["summary"],
            "variants": [],
        }
        names = VariantNames(options.image, summary["recipe"], request.blur, request.asTrained)
        for variant in logic.variants:
            files = {kind: names.volumes(variant.seed)[kind] for kind in variant.nodes}
            for kind, node in variant.nodes.items():
                saveVolume(node, stage / files[kind])
            summary["variants"].append({"seed": variant.seed, "ngf": variant.ngf, **files})
        if request.sheet:
            request.sheet.rename(stage / names.sheet)
        names.write_records(stage, summary)
    return summary


def main() -> int:
    try:
        options = parseArguments()
    except SystemExit as stop:
        return int(stop.code or 0)
    client = BackendClient(Interpreter(options.python) if options.python else None)
    try:
        summary = preview(options, client)
    except Exception as error:
        message = explain(error)
        print(f"Error: {message}" if message else traceback.format_exc(), file=sys.stderr)
        return 2 if message else 1
    finally:
        client.stop()
    if options.json:
        print(json.dumps(summary, indent=2))
        return 0
    for variant in summary["variants"]:
        mean = "-" if variant["ngf"] is None else f"{variant['ngf']:.3f}"
        print(f"{options.output / variant['image']}  NGF {mean}")
    return 0


if __name__ == "__main__":
    slicer.util.exit(main())
