"""What a cohort's label values mean."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations

from palettelab.files import UserError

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

    def outside_in(self) -> Regions:
        """The regions in the order in which they are painted into a label map."""
        for (first, one), (second, other) in combinations(self.regions.items(), 2):
            if set(one) & set(other) and not (set(one) < set(other) or set(other) < set(one)):
                raise UserError(f"The regions '{first}' and '{second}' must be nested, or share no label.")
        return dict(sorted(self.regions.items(), key=lambda region: (-len(set(region[1])), region[0])))


def region_values(regions: Regions) -> list[int]:
    """The label that stands for each region in a label map: its lowest that no later region has."""
    members = [set(labels) for labels in regions.values()]
    return [min(own.difference(*members[at + 1 :]) or own) for at, own in enumerate(members)]
