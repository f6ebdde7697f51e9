"""The slice views that a tab adds to Slicer's. Slicer loads this file as it starts."""

from typing import Any, NamedTuple

import slicer

GREY, BLUE = "c8c8c8", "56b4e9"


def sliceWidget(name: str) -> Any:
    return slicer.app.layoutManager().sliceWidget(name)


class View(NamedTuple):
    name: str
    label: str
    group: int
    colour: str = GREY

    @property
    def xml(self) -> str:
        """For a layout's description."""
        return (
            f'<item><view class="vtkMRMLSliceNode" singletontag="{self.name}">'
            '<property name="orientation" action="default">Axial</property>'
            f'<property name="viewlabel" action="default">{self.label}</property>'
            f'<property name="viewcolor" action="default">#{self.colour}</property>'
            f'<property name="viewgroup" action="default">{self.group}</property></view></item>'
        )
