"""Writes docs/transforms.md from the transforms' parameter models, with a picture of each.

Run it after changing a transform or a built-in recipe: `python scripts/reference.py`.
"""

import inspect
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from palettelab.augment.built_in import BASES, BUILT_IN
from palettelab.augment.foreground import normalise, tissue_sd
from palettelab.augment.pipeline import Pipeline
from palettelab.augment.transform import Spatial, Transform
from palettelab.augment.transforms import GROUPS, TRANSFORMS
from palettelab.demo.simulate import simulate_subject, template_tissues
from palettelab.report.slices import Plane
from palettelab.tensors.primitives import from_array

ROOT = Path(__file__).parents[1]
PAGE, PICTURES = ROOT / "docs/transforms.md", ROOT / "docs/transforms"
DRAWS = 4
# What each draw of a picture sets, where the defaults would not show the step's range.
EXAMPLES: dict[str, list[dict[str, Any]]] = {
    "synthseg": [{}, {}, {"em": True}, {"em": True}],
    "function": [{"curve": curve} for curve in ("log", "sqrt", "exp", "logistic")],
    "noise": [{"sd": (sd, sd)} for sd in (0.05, 0.1, 0.5, 1)],
    "call": [{"path": f"torchio.Random{fault}"} for fault in ("Ghosting", "Motion", "Spike", "BiasField")],
}
INTRODUCTION = """# Transforms

<!-- Written by scripts/reference.py. Edit the parameter models, not this page. -->

Every step takes `p`, the chance that a sample gets it (default 1). Steps that are neither spatial nor `call`
also take `channel_p`, the chance for each channel of that sample. A range is `[low, high]`, drawn uniformly.
[Recipes](recipes.md) has the file format, and [Augmentation methods](augmentation.md) the formulas.

Each picture shows a simulated T1w scan and four draws. Grey levels are the same across a picture.
"""


def page() -> str:
    return "\n".join([INTRODUCTION, *_recipes(), *_transforms()])


def _recipes() -> Iterator[str]:
    yield "## Built-in recipes\n\n| Name | What it is | Base | Adds |\n|---|---|---|---|"
    for name, (about, base, step) in BUILT_IN.items():
        yield f"| `{name}` | {about} | `{base}` | {_as_typed(step) if step else ''} |"
    for name, steps in BASES.items():
        if steps:
            yield f"\nThe steps of `{name}`, in order: {', '.join(map(_as_typed, steps))}."


def _as_typed(step: Transform) -> str:
    changed = step.model_dump(mode="json", exclude_defaults=True)
    settings = ", ".join(f"{key}: {_value(value)}" for key, value in changed.items())
    return f"`{step.name}: {{{settings}}}`" if settings else f"`{step.name}`"


def _value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    return f"{value:g}" if isinstance(value, float) else json.dumps(value).strip('"')


def _transforms() -> Iterator[str]:
    for group, transforms in GROUPS.items():
        yield f"\n## {group}"
        for transform in transforms:
            name = transform.name
            yield f"\n### {name}\n\n{inspect.getdoc(transform)}\n\n![{name}](transforms/{name}.jpg)"
            if name in EXAMPLES:
                shown = (
                    ", ".join(f"`{k}: {_value(v)}`" for k, v in given.items()) for given in EXAMPLES[name]
                )
                yield f"\nThe draws show: {'; '.join(text or 'the defaults' for text in shown)}."
            fields = {
                key: field for key, field in transform.model_fields.items() if key not in ("p", "channel_p")
            }
            if fields:
                yield "\n| Parameter | Default | Meaning |\n|---|---|---|"
            for key, field in fields.items():
                default = "required" if field.is_required() else f"`{_value(field.default)}`"
                yield f"| `{key}` | {default} | {field.description} |"
    yield ""


def draw_pictures() -> None:
    scans, mask = simulate_subject(template_tissues(2), np.random.default_rng(1))
    scan, classes = scans["T1w"].in_ras(), mask.in_ras().array
    raw, labels = from_array(scan.array), from_array(classes)[None, None]
    image = normalise(raw)
    plane = Plane.through(classes == classes.max(), scan.spacing)
    PICTURES.mkdir(exist_ok=True)
    for name, transform in TRANSFORMS.items():
        tiles = [plane.cut(image.numpy())]
        for seed, settings in enumerate(EXAMPLES.get(name, [{}] * DRAWS)):
            step = Pipeline(name, (transform(**settings),))
            # A movement is shown on the slice alone, so that the anatomy stays the same.
            flat = issubclass(transform, Spatial)
            kept = (..., slice(plane.index, plane.index + 1) if flat else slice(None))
            made, _ = step(
                image[None, None][kept],
                labels[kept],
                seed=seed,
                spacing=scan.spacing,
                hu_per_unit=tissue_sd(raw),
            )
            tiles.append((replace(plane, index=0) if flat else plane).cut(made[0, 0].numpy()))
        _save(name, [_grey(tile, -3, 3) for tile in tiles])
    stages: dict[str, torch.Tensor] = {}
    Pipeline("", (TRANSFORMS["palette"](),))(raw[None, None], labels, seed=3, on_stage=stages.__setitem__)
    colours = np.random.default_rng(0).integers(50, 256, (256, 3), np.uint8) * (np.arange(256) > 0)[:, None]
    slices = [plane.cut(stage.numpy()) for stage in stages.values()]
    pictures = [colours[cut] if cut.dtype == np.uint8 else _grey(cut, 0, 1) for cut in slices]
    _save("stages", [_grey(plane.cut(raw.numpy()), 0, float(raw.max())), *pictures])


def _grey(pixels: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.dstack([np.interp(pixels, (low, high), (0, 255))] * 3)


def _save(name: str, tiles: list[np.ndarray]) -> None:
    picture = Image.fromarray(np.hstack(tiles).astype(np.uint8))
    picture.resize((picture.width * 3 // 2, picture.height * 3 // 2)).save(
        PICTURES / f"{name}.jpg", quality=80
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    draw_pictures()
