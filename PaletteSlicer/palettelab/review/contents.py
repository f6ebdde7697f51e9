"""What a case's files say beyond their names: further volumes, and the names of segments.

A file that cannot be read is passed over here, and is named when its case is opened.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from palettelab.files import UserError
from palettelab.files.images import IMAGE_ENDINGS, image_ending, split_volume, volume_path
from palettelab.formats import open_image, segments_in
from palettelab.formats.segments import Segment, label_names, match_by_name, renumbered
from palettelab.review.worklist import Case


def with_volumes(case: Case) -> Case:
    """A 4-D scan is shown by one volume, with the others beside it."""
    (file, chosen), volumes = split_volume(case.image), 1
    with suppress(UserError, OSError):
        volumes = open_image(file).count if image_ending(file) in IMAGE_ENDINGS else 1
    if volumes == 1:
        return case
    others = [(f"volume {at}", volume_path(file, at)) for at in range(volumes) if at != (chosen or 0)]
    return replace(case, image=volume_path(file, chosen or 0), others=tuple(others))


def by_segment_names(cases: list[Case]) -> tuple[list[Case], dict[int, str]]:
    """The cases with each reference's values matched to its mask's, and the names that the files agree on."""
    matched, names = [], defaultdict(set)
    files = [(_segments(case.masks[0].file), _segments(case.reference)) for case in cases]
    # A reference that shares no name with its mask is compared by value, so the values must stay.
    by_name = all(
        not case.reference or match_by_name(theirs, ours)
        for case, (ours, theirs) in zip(cases, files, strict=True)
    )
    values = _common_values([label_names(ours) for ours, _ in files]) if by_name else {}
    for case, (ours, theirs) in zip(cases, files, strict=True):
        table = {value: values.get(name, value) for value, name in label_names(ours).items()}
        if any(old != new for old, new in table.items()):
            masks = tuple(replace(mask, mapping=tuple(table.items())) for mask in case.masks)
            case, ours = replace(case, masks=masks), renumbered(ours, table)
        table = match_by_name(theirs, ours)
        if any(old != new for old, new in table.items()):
            case, theirs = replace(case, mapping=tuple(table.items())), renumbered(theirs, table)
        for value, name in (label_names(theirs) | label_names(ours)).items():
            names[value].add(name)
        matched.append(case)
    return matched, {value: min(found) for value, found in sorted(names.items()) if len(found) == 1}


def _common_values(files: list[dict[int, str]]) -> dict[str, int]:
    """A value for each name, if a name has several: Slicer numbers segments as they are drawn."""
    pairs = dict.fromkeys(pair for names in files for pair in names.items())
    values: dict[str, int] = {}
    if len(pairs) > len({name for _, name in pairs}) and all(
        len({*one.values()}) == len(one) for one in files
    ):
        fresh = count(max(value for value, _ in pairs) + 1)
        for value, name in pairs:
            if name not in values:
                values[name] = next(fresh) if value in values.values() else value
    return values


def _segments(path: Path | None) -> tuple[Segment, ...]:
    with suppress(UserError, OSError):
        return segments_in(path) if path else ()
    return ()
