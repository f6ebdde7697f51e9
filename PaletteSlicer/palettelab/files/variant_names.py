"""Where the files of one scan's variants go, for the command line and for Slicer alike."""

from dataclasses import dataclass
from pathlib import Path

from palettelab.files.documents import file_name, image_stem


@dataclass(frozen=True)
class VariantNames:
    """Paths relative to the output folder. Only the variants themselves lie directly in it."""

    image: Path
    recipe: str
    blur: bool
    as_trained: bool

    @property
    def stem(self) -> str:
        form = "_no-blur" * (not self.blur) + "_as-trained" * self.as_trained
        return f"{image_stem(self.image)}_{file_name(self.recipe)}{form}"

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
        }
