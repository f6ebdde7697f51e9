"""The Preview tab as a batch job, with the arguments of `palettelab augment`.

Slicer --no-splash --no-main-window --python-script scripts/slicer_preview.py -- IMAGE --recipe palette -o DIR
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "PaletteSlicer"))

from palettelab.files.atomic import staged_files
from palettelab.files.default_recipes import VARIANT_RECIPE
from palettelab.files.variant_names import VariantNames, choose_seeds
from PaletteSlicerLib import Batch
from PaletteSlicerLib.BackendClient import BackendClient
from PaletteSlicerLib.PreviewLogic import PreviewLogic, PreviewRequest
from PaletteSlicerLib.SceneFiles import loadSegmentation, loadVolume, saveVolume


def parseArguments() -> argparse.Namespace:
    parser = Batch.newParser(__doc__)
    parser.add_argument("image", type=Path, help="the scan, in any format that Slicer reads")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--labels", type=Path, metavar="FILE", help="its labels or segmentation")
    parser.add_argument("--recipe", default=VARIANT_RECIPE, metavar="NAME|FILE")
    parser.add_argument("-n", "--count", type=int)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--no-blur", action="store_true")
    parser.add_argument("--as-trained", action="store_true")
    parser.add_argument("--maps", action="store_true", help="accepted; the NGF maps are always written")
    parser.add_argument("--sheet", action="store_true", help="also write a picture of variants and maps")
    parser.add_argument("--stages", action="store_true", help="also write PALETTE's four stages")
    parser.add_argument("--device", default="auto")
    options = Batch.parse(parser)
    if (options.count is not None and options.count < 1) or (options.seed or 0) < 0:
        parser.error("the count must be at least 1, and the seed at least 0")
    return options


def preview(options: argparse.Namespace, client: BackendClient) -> dict[str, Any]:
    seeds = choose_seeds(options.recipe, options.seed, options.count, options.labels is not None)
    volume = loadVolume(options.image)
    segmentation = options.labels and loadSegmentation(options.labels)
    logic = PreviewLogic(client)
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
        )
        done = Batch.waitFor(lambda listener: logic.start(request, listener))
        print(f"Device: {done['device']}", file=sys.stderr)
        for caution in done["cautions"]:
            print(f"Warning: {caution}", file=sys.stderr)
        summary = {
            "source": options.image.name,
            "source_labels": options.labels and options.labels.name,
            **done["summary"],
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
    options = parseArguments()
    with Batch.backend(options) as client:
        summary = preview(options, client)
    if options.json:
        print(json.dumps(summary, indent=2))
        return 0
    for variant in summary["variants"]:
        mean = "-" if variant["ngf"] is None else f"{variant['ngf']:.3f}"
        print(f"{options.output / variant['image']}  NGF {mean}")
    return 0


if __name__ == "__main__":
    Batch.run(main)
