"""Variants and NGF maps, from files to files."""

import logging
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from palettelab.augment.recipes import find_recipe
from palettelab.data.grids import require_same_grid
from palettelab.data.volume import read, read_labels, write
from palettelab.files import UserError
from palettelab.files.atomic import staged_files
from palettelab.files.default_recipes import VARIANT_RECIPE
from palettelab.files.images import NIFTI, image_files
from palettelab.files.overwrites import require_no_strangers
from palettelab.files.progress import Progress, silent
from palettelab.files.variant_names import VariantNames, choose_seeds
from palettelab.formats import open_image
from palettelab.formats.streams import in_file_order
from palettelab.ngf.measure import Texture
from palettelab.tensors.device import choose_device
from palettelab.texture.sheet import Sheet
from palettelab.texture.variants import Source

log = logging.getLogger(__name__)
WRITERS = 4


def augment_file(
    image: Path,
    output: Path,
    *,
    labels: Path | None = None,
    recipe: str = VARIANT_RECIPE,
    count: int | None = None,
    seed: int | None = None,
    blur: bool = True,
    as_trained: bool = False,
    maps: bool = False,
    sheet: bool = False,
    stages: bool = False,
    device: str = "auto",
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write variants with seeds counting up from `seed`, and return the summary that lies beside them."""
    pipeline = find_recipe(recipe).pipeline(training=as_trained, blur=blur)
    seeds = choose_seeds(recipe, seed, count, labels is not None)
    volume, mask = read(image), read_labels(labels) if labels else None
    source = Source(volume, mask, choose_device(device))
    for caution in source.cautions(pipeline):
        log.warning("%s", caution)
    names = VariantNames(image, pipeline.name, blur, as_trained)
    summary: dict[str, Any] = {
        "source": image.name,
        "source_labels": labels and labels.name,
        **source.describe(pipeline),
        "variants": [],
    }
    contact_sheet = Sheet(source) if sheet else None
    inputs = {file.resolve() for path in (image, labels) if path for file in image_files(path)}
    # Compressing runs in threads, a few files behind.
    with staged_files(output, inputs) as stage, ThreadPoolExecutor(WRITERS) as pool:
        writes: list[Future[None]] = []
        for done, variant in enumerate(source.variants(pipeline, seeds, maps or sheet, stages), 1):
            files = {}
            for kind, made in variant.volumes().items():
                if maps or kind != "ngf_map":
                    files[kind] = name = names.volumes(variant.seed)[kind]
                    (stage / name).parent.mkdir(exist_ok=True)
                    writes.append(pool.submit(write, stage / name, made))
            while len(writes) > (WRITERS if done < len(seeds) else 0):
                writes.pop(0).result()
            summary["variants"].append({"seed": variant.seed, "ngf": variant.ngf, **files})
            if contact_sheet:
                contact_sheet.add(variant)
            progress("Making variants", done / len(seeds))
        if contact_sheet:
            (stage / names.sheet).write_bytes(contact_sheet.png())
        again = names.are_of(output, summary)
        names.write_records(stage, summary)
    # What an earlier run left for these seeds, such as maps, belongs to variants that are now replaced.
    for entry in summary["variants"] if again else ():
        for kind, name in names.volumes(entry["seed"]).items():
            if kind not in entry and (output / name).resolve() not in inputs:
                (output / name).unlink(missing_ok=True)
    return summary


def ngf_of_files(source: Path, variant: Path, map_file: Path | None = None) -> dict[str, Any]:
    if map_file and not map_file.name.lower().endswith(NIFTI):
        raise UserError(f"{map_file}: the map's name must end in .nii or .nii.gz.")
    original, changed = read(source), read(variant)
    require_same_grid(changed, original)
    texture = Texture(original.in_ras().array)
    similarity = texture.compare(changed.in_ras().array, with_map=map_file is not None)
    if map_file and similarity.map is not None:
        mark = b"NGF map of the scan %08x" % zlib.crc32(in_file_order(original.array).T.data)
        inputs = [*image_files(source), *image_files(variant)]
        with staged_files(map_file.parent, inputs) as stage:
            write(stage / map_file.name, original.with_ras_array(similarity.map.numpy()), mark)
            require_no_strangers(stage, map_file.parent, inputs + [map_file] * _has_mark(map_file, mark))
    return {"ngf": similarity.mean, "chance": texture.chance, "roi_voxels": texture.roi_voxels}


def _has_mark(path: Path, mark: bytes) -> bool:
    with suppress(UserError):
        return mark in (open_image(path).header or b"")
    return False
