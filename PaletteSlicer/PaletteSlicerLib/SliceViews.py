"""The slice views that a tab adds to Slicer's. Slicer loads this file as it starts."""

from typing import Any, NamedTuple

import slicer

GREY, BLUE = "c8c8c8", "56b4e9"


def sliceWidget(name: str) -> Any:
    return slicer.app.layoutManager().sliceWidget(name)


def regroup(prefix: str, group: int) -> None:
    """Slicer reads the number of any view group in a saved scene as 1."""
    for node in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        if node.GetLayoutName().startswith(prefix):
            node.SetViewGroup(group)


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

    def create(self) -> None:
        """Ahead of its layout, which would make all of its views in one long stop."""
        node = slicer.mrmlScene.CreateNodeByClass("vtkMRMLSliceNode")
        node.UnRegister(None)
        node.SetName(self.name)
        node.SetLayoutName(self.name)
        node.SetOrientation("Axial")
        node.SetLayoutLabel(self.label)
        node.SetLayoutColor(*(level / 255 for level in bytes.fromhex(self.colour)))
        node.SetViewGroup(self.group)
        slicer.mrmlScene.AddNode(node)
