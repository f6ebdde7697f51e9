"""What a cohort's label values mean."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations

from palettelab.files import UserError

log = logging.getLogger(__name__)
Regions = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Targets:
    """Regions are named unions of labels. Voxels with the value `ignore` were never labelled."""

    names: Mapping[int, str] = field(default_factory=dict)
    regions: Regions = field(default_factory=dict)
    ignore: int | None = None

    def require_in(self, labels: list[int], source: object) -> None:
        for name, members in self.regions.items():
            if self.ignore in members or not set(members) & set(labels):
                raise UserError(
                    f"{source}: the region '{name}' is {list(members)}, and the labels are {labels}."
                )
            if absent := sorted(set(members) - set(labels)):
                log.warning("%s: no scan has the label %d of the region '%s'.", source, absent[0], name)

    def outside_in(self) -> Regions:
        """The regions in the order in which they are painted into a label map."""
        for (first, one), (second, other) in combinations(self.regions.items(), 2):
            if set(one) & set(other) and not (set(one) < set(other) or set(other) < set(one)):
                raise UserError(f"The regions '{first}' and '{second}' must be nested, or share no label.")
        return dict(sorted(self.regions.items(), key=lambda region: (-len(set(region[1])), region[0])))


def nesting(regions: Regions) -> list[tuple[list[int], bool]]:
    """For the whole scan and then each region: the regions directly inside, and whether they fill it."""
    members = [set(labels) for labels in regions.values()]
    parents = [max((i for i in range(at) if own < members[i]), default=-1) for at, own in enumerate(members)]
    inside = [
        [at for at, parent in enumerate(parents) if parent == outer] for outer in range(-1, len(members))
    ]
    filled = [
        own == set().union(*(members[at] for at in inner))
        for own, inner in zip(members, inside[1:], strict=True)
    ]
    return list(zip(inside, [False, *filled], strict=True))


def region_values(regions: Regions) -> list[int]:
    """The label that stands for each region in a label map: its lowest that no later region has."""
    members = [set(labels) for labels in regions.values()]
    return [min(own.difference(*members[at + 1 :]) or own) for at, own in enumerate(members)]
