"""A picture of each case at its first lesion. It is drawn without a view, so it needs no screen."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from palettelab.files import UserError
from palettelab.files.atomic import is_vacant, staged_files
from palettelab.files.documents import file_name
from palettelab.files.tables import write_table
from palettelab.review.worklist import Worklist
from PaletteSlicerLib.ReviewImages import LoadedCase, loadCase

SIDE, MARGIN, OPACITY = 420, 28, 0.45


def writeSnapshots(worklist: Worklist, output: Path) -> list[dict[str, Any]]:
    if not is_vacant(output):
        raise UserError(f"{output}: already holds other files. Choose a new folder.")
    rows = []
    with staged_files(output) as stage:
        for place, case in enumerate(worklist.cases, 1):
            name, mask = f"{place:03}_{file_name(case.scan)}.png", case.masks[0]
            snapshot(loadCase(worklist, case)).save(stage / name)
            made = {"arm": mask.arm, "dice": mask.dice, "uncertainty": mask.uncertainty}
            rows.append({"picture": name, "subject": case.subject, "contrast": case.contrast, **made})
        write_table(stage / "snapshots.csv", list(rows[0]), rows)
    return rows


def snapshot(loaded: LoadedCase) -> Image.Image:
    """The bare scan, then the scan under each mask, with a legend below."""
    overlays, (low, high) = loaded.byOutcome or loaded.byLabel, loaded.windows[0]
    pixels, size = _cut(loaded, loaded.scan.array)
    grey = np.clip((np.nan_to_num(pixels.astype(float)) - low) / (high - low), 0, 1)[..., None] * np.full(
        3, 255
    )
    colours = np.array([(0, 0, 0), *(colour for _name, colour in overlays[0].legend)])
    panels = [(f"{loaded.case.subject}  {loaded.case.own_contrast}", grey)]
    for side, overlay in enumerate(overlays):
        codes = _cut(loaded, overlay.codes)[0]
        tinted = np.where(codes[..., None] > 0, (1 - OPACITY) * grey + OPACITY * colours[codes], grey)
        panels.append(("AB"[side] if len(overlays) == 2 else loaded.case.masks[0].arm, tinted))
    picture = Image.new("RGB", (SIDE * len(panels), SIDE + 2 * MARGIN))
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(16)
    for at, (title, panel) in enumerate(panels):
        tile = Image.fromarray(panel.astype(np.uint8)).resize(size, Image.Resampling.NEAREST)
        picture.paste(tile, (SIDE * at + (SIDE - size[0]) // 2, MARGIN + (SIDE - size[1]) // 2))
        draw.text((SIDE * at + 8, 4), title, font=font)
    left = 8.0
    for name, colour in overlays[0].legend:
        draw.text((left, SIDE + MARGIN + 4), name, colour, font)
        left += draw.textlength(name, font) + 24
    return picture


def _cut(loaded: LoadedCase, array: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """The slice as Slicer turns it, with the right or the front on the left; and its size on the page."""
    scan, normal = loaded.scan, loaded.scan.sliceAxis
    matrix, index = scan.ijkToRas, array.shape[2 - normal] // 2
    if loaded.lesions:
        index = round(np.linalg.solve(matrix, (*loaded.lesions[0], 1))[normal])
    world = np.abs(matrix[:3, :3]).argmax(axis=0)
    across, up = sorted({0, 1, 2} - {normal}, key=lambda axis: world[axis])
    pixels = array.T.transpose(normal, up, across)[index]
    pixels = np.flip(
        pixels, tuple(at for at, axis in enumerate((up, across)) if matrix[world[axis], axis] > 0)
    )
    extent = np.multiply(pixels.shape[::-1], (scan.spacing[across], scan.spacing[up]))
    width, height = np.maximum(np.rint(SIDE * extent / extent.max()), 1).astype(int).tolist()
    return pixels, (width, height)
