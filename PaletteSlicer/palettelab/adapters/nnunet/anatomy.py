"""What an nnU-Net dataset says of its axes and of its labels' sides."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from palettelab.adapters.axes import Axes, Pairs
from palettelab.data.label_names import left_right_pairs

_LPS_TO_RAS = np.diag([-1.0, -1, 1])


def case_axes(properties: Mapping[str, Any], transpose: Sequence[int], ndim: int) -> Axes | None:
    """The axes of a preprocessed case's patches, or None if its file has no orientation."""
    if nibabel := properties.get("nibabel_stuff"):
        directions = nibabel.get("reoriented_affine", nibabel["original_affine"])[:3, :3]
    elif len(cosines := properties.get("sitk_stuff", {}).get("direction", ())) == 9:
        directions = _LPS_TO_RAS @ np.reshape(cosines, (3, 3))
    else:
        return None
    # Readers reverse the file's axes, the plans transpose them, and 2-D training slices the first.
    axes = Axes.of(directions[:, ::-1][:, list(transpose)])
    return Axes(axes.world[-ndim:], axes.backwards[-ndim:])


def label_pairs(labels: Mapping[str, Any]) -> Pairs:
    """The pairs among the `labels` of a dataset.json; None if some label has a side and cannot swap."""
    named = {name: np.ravel(ids) for name, ids in labels.items() if name not in ("background", "ignore")}
    if any(len(ids) > 1 for ids in named.values()):
        # The names are those of regions, which do not say which label is whose partner.
        regions = dict(enumerate(named))
        return () if left_right_pairs(list(regions), regions) == [] else None
    names = {int(ids[0]): name for name, ids in named.items()}
    pairs = left_right_pairs(list(names), names)
    return None if pairs is None else tuple(pairs)
