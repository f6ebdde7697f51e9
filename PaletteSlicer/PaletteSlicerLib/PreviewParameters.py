"""The Preview tab's settings, which are saved with the scene, and the request that they mean."""

import json
from enum import Enum
from typing import Annotated, Any

from slicer import vtkMRMLScalarVolumeNode, vtkMRMLSegmentationNode
from slicer.i18n import tr as _
from slicer.parameterNodeWrapper import WithinRange, parameterNodeWrapper

from palettelab.files.default_recipes import VARIANT_RECIPE
from PaletteSlicerLib.PreviewGrid import MOST_VARIANTS
from PaletteSlicerLib.PreviewLogic import PreviewRequest

LAST_SEED = 1_000_000_000


class Show(Enum):
    SEEDS, RECIPES, STAGES = range(3)

    def label(self) -> str:
        return (_("Variants of the recipe"), _("One column per recipe"), _("PALETTE's stages"))[self.value]


@parameterNodeWrapper
class PreviewParameters:
    """`recipe` is a name or a file's path, `edits` is JSON, and `others` has names between spaces."""

    volume: vtkMRMLScalarVolumeNode
    segmentation: vtkMRMLSegmentationNode
    recipe: str = VARIANT_RECIPE
    edits: str = "{}"
    show: Show = Show.SEEDS
    others: str = "noise-fill synthseg-em gin"
    count: Annotated[int, WithinRange(1, MOST_VARIANTS)] = 3
    seed: Annotated[int, WithinRange(0, LAST_SEED)] = 0
    blur: bool = True
    asTrained: bool = False
    overlay: Annotated[int, WithinRange(0, 100)] = 70


def requestOf(given: Any) -> PreviewRequest:
    edits = json.loads(given.edits)
    # An edited recipe may be compared with its original.
    others = [name for name in given.others.split() if edits or name != given.recipe]
    return PreviewRequest(
        given.volume,
        given.segmentation,
        given.recipe,
        count=given.count if given.show is Show.SEEDS else 1,
        seed=given.seed,
        blur=given.blur,
        asTrained=given.asTrained,
        stages=given.show is Show.STAGES,
        edits=edits,
        others=tuple(others) if given.show is Show.RECIPES else (),
    )
