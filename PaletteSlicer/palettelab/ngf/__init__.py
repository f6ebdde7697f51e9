"""The normalised gradient field (NGF): how much of a scan's texture a variant keeps."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from palettelab.ngf.measure import Image


def ngf(source: "Image", variant: "Image", *, ct: bool | None = None) -> float | None:
    """The mean NGF of two arrays or tensors over the source's standard ROI; None if that is too small.

    1 means that all edges keep their direction. Independent noise gives 1/3 in 3-D and 1/2 in 2-D.
    `ct` says whether the source is in Hounsfield units, which is otherwise judged from its air.
    """
    from palettelab.ngf.measure import Texture

    return Texture(source, ct=ct).compare(variant, with_map=False).mean
