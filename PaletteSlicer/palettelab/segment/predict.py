"""From a model folder and image files to segmentation files."""

from collections.abc import Sequence
from pathlib import Path

from palettelab.data.volume import read, write
from palettelab.files import UserError, require_file
from palettelab.files.atomic import staged_files
from palettelab.files.documents import image_stem
from palettelab.files.progress import Progress, silent
from palettelab.segment.model import load_model, read_card
from palettelab.segment.predictor import segment
from palettelab.tensors.device import choose_device


def predict(
    model: Path, images: Sequence[Path], output: Path, *, device: str = "auto", progress: Progress = silent
) -> list[Path]:
    """Write `<name>_pred.nii.gz` for every image, or for none if one of them cannot be read."""
    read_card(model)
    sources: dict[str, Path] = {}
    for image in images:
        require_file(image)
        if (other := sources.setdefault(image_stem(image).casefold(), image)) != image:
            raise UserError(f"{image}: has the same name as {other}. Predict them into separate folders.")
    names = {image: f"{image_stem(image)}_pred.nii.gz" for image in images}
    loaded = load_model(model, choose_device(device))
    with staged_files(output, inputs=images) as stage:
        for done, (image, name) in enumerate(names.items(), 1):
            write(stage / name, segment(loaded, read(image)))
            progress("Predicting", done / len(names))
    return [output / name for name in names.values()]
