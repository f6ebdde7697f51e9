"""What a case's files say beyond their names: further volumes, and the names of segments.

A file that cannot be read is passed over here, and is named when its case is opened.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from palettelab.files import UserError
from palettelab.files.images import IMAGE_ENDINGS, image_ending, split_volume, volume_path
from palettelab.formats import open_image, segments_in
from palettelab.formats.segments import Segment, label_names, match_by_name, renumbered
from palettelab.review.worklist import Case


def with_volumes(case: Case) -> Case:
    """A 4-D scan is shown by one volume, with the others beside it."""
    (file, chosen), count = split_volume(case.image), 1
    with suppress(UserError, OSError):
        count = open_image(file).count if image_ending(file) in IMAGE_ENDINGS else 1
    if count == 1:
        return case
    others = [(f"volume {at}", volume_path(file, at)) for at in range(count) if at != (chosen or 0)]
    return replace(case, image=volume_path(file, chosen or 0), others=tuple(others))


def by_segment_names(cases: list[Case]) -> tuple[list[Case], dict[int, str]]:
    """The cases with each reference's values matched to its mask's, and the names that the files agree on."""
    matched, names = [], defaultdict(set)
    for case in cases:
        ours, theirs = _segments(case.masks[0].file), _segments(case.reference)
        table = match_by_name(theirs, ours)
        if any(old != new for old, new in table.items()):
            case, theirs = replace(case, mapping=tuple(table.items())), renumbered(theirs, table)
        for value, name in (label_names(theirs) | label_names(ours)).items():
            names[value].add(name)
        matched.append(case)
    return matched, {value: min(found) for value, found in sorted(names.items()) if len(found) == 1}


def _segments(path: Path | None) -> tuple[Segment, ...]:
    with suppress(UserError, OSError):
        return segments_in(path) if path else ()
    return ()
