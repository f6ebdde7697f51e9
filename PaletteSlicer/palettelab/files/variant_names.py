"""Where the files of one scan's variants go, for the command line and for Slicer alike."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from palettelab.files.documents import file_name, read_json, write_document
from palettelab.files.errors import UserError
from palettelab.files.images import image_stem
from palettelab.files.overwrites import require_no_strangers

AS_TRAINED = "_as-trained"
STAGES = ("clusters", "cells", "fill", "label_remap")


@dataclass(frozen=True)
class VariantNames:
    """Paths relative to the output folder. Only the variants themselves lie directly in it."""

    image: Path
    recipe: str
    blur: bool
    as_trained: bool

    @property
    def form(self) -> str:
        return "_no-blur" * (not self.blur) + AS_TRAINED * self.as_trained

    @property
    def stem(self) -> str:
        return f"{image_stem(self.image)}_{file_name(self.recipe)}{self.form}"

    @property
    def summary(self) -> str:
        return f"{self.stem}.json"

    @property
    def sheet(self) -> str:
        return f"{self.stem}.png"

    def volumes(self, seed: int) -> dict[str, str]:
        name = f"{self.stem}_seed{seed}"
        return {
            "image": f"{name}.nii.gz",
            "labels": f"labels/{name}_labels.nii.gz",
            "ngf_map": f"ngf/{name}_ngf.nii.gz",
            **{stage: f"stages/{name}_{stage}.nii.gz" for stage in STAGES},
        }

    def are_of(self, output: Path, summary: dict[str, Any]) -> bool:
        """Whether what `output` has under these names was made of the same voxels, not only the same name."""
        earlier = read_json(output / self.summary) if (output / self.summary).is_file() else {}
        if "source_digest" in earlier:
            return earlier["source_digest"] == summary["source_digest"]
        # Records from before there was a digest show it by a variant that has the very same NGF.
        ngfs = {one["seed"]: one["ngf"] for one in earlier.get("variants", ())}
        return any(
            one["ngf"] and abs(one["ngf"] - (ngfs.get(one["seed"]) or 0)) < 1e-6
            for one in summary["variants"]
        )

    def write_records(self, folder: Path, summary: dict[str, Any]) -> None:
        """The summary, and a copy for each variant alone, which outlasts later runs with other seeds.

        `folder` is the stage inside the output, and by now holds all else that is to move there.
        """
        document = {"form": self.form, **summary}
        write_document(folder / self.summary, "variants", document)
        (folder / "recipes").mkdir(exist_ok=True)
        for variant in summary["variants"]:
            record = folder / "recipes" / f"{self.stem}_seed{variant['seed']}.json"
            write_document(record, "variants", {**document, "variants": [variant]})
        if not self.are_of(folder.parent, summary):
            require_no_strangers(folder, folder.parent)


def choose_seeds(recipe: str, seed: int | None, count: int | None, labelled: bool) -> range:
    """The seeds to run. Where the recipe is the record of earlier variants, they default to its own."""
    path = Path(recipe)
    record = read_json(path) if path.suffix.lower() == ".json" and path.is_file() else {}
    if seed is None and (variants := record.get("variants")):
        if record.get("source_labels") and not labelled:
            raise UserError(
                f"{path}: made with the labels {record['source_labels']}. Give them with --labels."
            )
        seed, count = variants[0]["seed"], count or len(variants)
    return range(seed or 0, (seed or 0) + (count or 4))
