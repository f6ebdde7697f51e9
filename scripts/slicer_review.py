"""Pictures of a worklist's cases, each at its first lesion. It needs no backend.

Slicer --no-splash --no-main-window --python-script scripts/slicer_review.py -- RESULTS -n 10 -o DIR
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "PaletteSlicer"))

from palettelab.files import UserError
from palettelab.review.locate import remember_cohort
from palettelab.review.studies import FILTERS, Selection, is_study
from palettelab.review.worklist import ORDERS, WORKLIST, read_worklist
from PaletteSlicerLib import Batch
from PaletteSlicerLib.ReviewLogic import ReviewRequest, makeWorklist
from PaletteSlicerLib.ReviewSnapshots import writeSnapshots


def main() -> None:
    parser = Batch.newParser(__doc__, needsBackend=False)
    parser.add_argument("source", type=Path, help="a review, a study's results, or a folder of segmentations")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("-n", "--count", type=int, help="only the first cases")
    parser.add_argument("--order", choices=ORDERS, default="", help="by default the first that is possible")
    parser.add_argument(
        "--scans", type=Path, metavar="DIR", help="where the scans are, if they are not found"
    )
    parser.add_argument("--references", type=Path, metavar="DIR", help="for a folder of segmentations")
    for column in FILTERS:
        parser.add_argument(f"--{column.replace('_', '-')}", default="", help="only these cases of a study")
    options = Batch.parse(parser)
    if options.count is not None and options.count < 1:
        parser.error("the count must be at least 1")
    selection = Selection(**{column: getattr(options, column) for column in FILTERS})
    request = ReviewRequest(options.source, options.scans, options.references, selection, options.order)
    if (options.source / WORKLIST).is_file():
        if request != ReviewRequest(options.source):
            raise UserError(
                f"{options.source}: is a review, whose cases and order are settled. Give only -n."
            )
        worklist = read_worklist(options.source)
    else:
        if options.scans and is_study(options.source):
            remember_cohort(options.source, options.scans)
        worklist = makeWorklist(request)
    rows = writeSnapshots(replace(worklist, cases=worklist.cases[: options.count]), options.output)
    pictures = (str(options.output / row["picture"]) for row in rows)
    print(json.dumps(rows, indent=2) if options.json else "\n".join(pictures))


if __name__ == "__main__":
    Batch.run(main)
