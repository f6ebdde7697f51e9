"""Keeps the scene's segmentations out of a tab's own views, where they would lie over another picture."""

from collections.abc import Sequence
from typing import Any

import slicer


class Confinement:
    def __init__(self, viewGroup: int) -> None:
        self._viewGroup = viewGroup
        self._confined: list[tuple[Any, list[str]]] = []

    def confine(self, segmentation: Any, allowedViews: Sequence[str] = ()) -> None:
        segmentation.CreateDefaultDisplayNodes()
        display = segmentation.GetDisplayNode()
        before = [display.GetNthViewNodeID(index) for index in range(display.GetNumberOfViewNodeIDs())]
        # The other views keep the labels, in case the scene is saved as it now stands.
        shown = [
            view.GetID()
            for view in slicer.util.getNodesByClass("vtkMRMLAbstractViewNode")
            if view.GetViewGroup() != self._viewGroup and display.IsDisplayableInView(view.GetID())
        ]
        display.SetViewNodeIDs([*shown, *allowedViews] or ["no view"])  # an empty list means every view
        self._confined.append((display, before))

    def release(self) -> None:
        while self._confined:
            display, views = self._confined.pop()
            display.SetViewNodeIDs(views)
