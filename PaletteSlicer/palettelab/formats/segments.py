"""Named segments, which may overlap, as one label map."""

import colorsys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from palettelab.files import UserError
from palettelab.metrics.labelmaps import LARGEST_LABEL, as_labels

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("e69f00", "56b4e9", "009e73", "f0e442", "0072b2", "d55e00", "cc79a7")
# Slicer renumbers overlapping segments when it saves them, but keeps their tags.
VALUE_TAG = "PaletteSlicer.Value"


@dataclass(frozen=True)
class Segment:
    """It covers the voxels with its `value`, and those with the values that it `shares` with others."""

    name: str
    value: int
    colour: tuple[float, ...] = ()
    shares: tuple[int, ...] = ()

    @property
    def members(self) -> tuple[int, ...]:
        return tuple(sorted({self.value, *self.shares}))


def segment_colour(index: int) -> tuple[float, ...]:
    if index < len(COLOURS):
        return tuple(part / 255 for part in bytes.fromhex(COLOURS[index]))
    return colorsys.hsv_to_rgb(index * 0.618034 % 1, 0.45 + 0.2 * (index % 3), 0.95)


def is_flat(layered: Mapping[tuple[int, int], Segment]) -> bool:
    """Whether the first layer already is the label map."""
    return all(place == (0, segment.value) for place, segment in layered.items())


def flatten(
    layers: Sequence[np.ndarray], layered: Mapping[tuple[int, int], Segment], source: object
) -> tuple[np.ndarray, tuple[Segment, ...]]:
    """One label map that loses nothing, from layers and the segment of each layer and stored value.

    A segment keeps its value, unless an earlier one has it. Inside another, it keeps its voxels too. Where
    segments only cross, their shared voxels get a value above all of theirs.
    """
    index_at = {place: index for index, place in enumerate(layered)}
    # Every combination of segments that occurs gets a code, one layer after another.
    codes, groups = np.zeros_like(layers[0], np.uint16), [frozenset[int]()]
    for number, layer in enumerate(layers):
        where = layer.T != 0
        pairs, inverse = np.unique(
            codes.T[where].astype(np.uint32) << 16 | layer.T[where], return_inverse=True
        )
        if len(groups) + len(pairs) > LARGEST_LABEL:
            raise UserError(f"{source}: its segments overlap in more than {LARGEST_LABEL:,} ways.")
        codes.T[where] = len(groups) + inverse
        found = [(groups[pair >> 16], index_at.get((number, pair & 0xFFFF))) for pair in pairs.tolist()]
        groups += [group if index is None else group | {index} for group, index in found]
    present = {groups[code] for code in np.unique(codes[codes != 0]).tolist()} - {frozenset()}

    values: list[int] = []
    fresh = count(max((segment.value for segment in layered.values()), default=0) + 1)
    for segment in layered.values():
        values.append(next(fresh) if segment.value in values else segment.value)
    value_of = {frozenset[int](): 0}
    for index, value in enumerate(values):  # of segments with the very same voxels, the last is the inner
        if own := [group for group in present if index in group]:
            value_of[frozenset.intersection(*own)] = value
    value_of |= {group: next(fresh) for group in sorted(present - set(value_of), key=sorted)}
    shares = [{value_of[group] for group in present if index in group} for index in range(len(values))]
    segments = tuple(
        replace(segment, value=value, shares=tuple(sorted(shared - {value})))
        for segment, value, shared in zip(layered.values(), values, shares, strict=True)
    )
    return as_labels([value_of.get(group, 0) for group in groups], str(source))[codes], segments


def label_names(segments: Sequence[Segment]) -> dict[int, str]:
    """Of each value. That of crossing segments has all of their names."""
    crossings = {value: " + ".join(sorted(names)) for value, names in _holders(segments).items()}
    return crossings | {segment.value: segment.name for segment in segments}


def regions_of(segments: Iterable[Segment]) -> dict[str, tuple[int, ...]]:
    """The values that each name covers."""
    regions: dict[str, tuple[int, ...]] = {}
    for segment in segments:
        regions[segment.name] = tuple(sorted({*regions.get(segment.name, ()), *segment.members}))
    return regions


def overlap(segments: Iterable[Segment]) -> bool:
    return any(segment.shares for segment in segments)


def match_by_name(ours: Sequence[Segment], theirs: Sequence[Segment]) -> dict[int, int]:
    """For each of our values, the one that stands for the same segments among theirs, or else a free one.

    It is empty where names say nothing: if none is on both sides, or one side has a name twice.
    """
    our_names, their_names = ({segment.name for segment in side} for side in (ours, theirs))
    if not our_names & their_names or len(our_names) < len(ours) or len(their_names) < len(theirs):
        return {}
    mine, known = _holders(ours), _holders(theirs)
    value_of = {names: value for value, names in known.items()}
    table = {value: value_of[names] for value, names in mine.items() if names in value_of}
    fresh, taken = count(max([*mine, *known]) + 1), set(table.values())
    for value in sorted(mine.keys() - table.keys()):
        # Two names for one value, neither of them known to the other side, are spellings of one.
        names = mine[value], known.get(value, frozenset())
        stays = value not in taken and (not names[1] or len(names[0]) == len(names[1]) == 1)
        table[value] = value if stays else next(fresh)
    return table


def renumbered(segments: Iterable[Segment], table: Mapping[int, int]) -> tuple[Segment, ...]:
    return tuple(
        replace(one, value=table[one.value], shares=tuple(table[value] for value in one.shares))
        for one in segments
    )


def _holders(segments: Sequence[Segment]) -> dict[int, frozenset[str]]:
    """The names of the segments that cover each value."""
    holders: dict[int, frozenset[str]] = {}
    for segment in segments:
        for value in segment.members:
            holders[value] = holders.get(value, frozenset()) | {segment.name}
    return dict(sorted(holders.items()))
