"""The Segment tab's selectors, one for each of a model's channels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from palettelab.files.channel_names import case_named, channels_named

CHANNEL = "Channel"  # with its index, the parameter node's reference to each input


class SegmentInputs:
    """A further channel is guessed only where its name is like the first's, so that cases are not mixed."""

    def __init__(self, form: Any, parameterNode: Callable[[], Any], onChanged: Callable[[], None]) -> None:
        self.selectors: list[Any] = []
        self._channels: tuple[str, ...] = ()
        self._form, self._parameterNode, self._onChanged = form, parameterNode, onChanged

    @property
    def volumes(self) -> list[Any]:
        return [selector.currentNode() for selector in self.selectors]

    def show(self, channels: tuple[str, ...]) -> None:
        """With the scene's own choices, unless their names are other channels'."""
        self._channels = channels
        while self.selectors:
            self._form.removeRow(self.selectors.pop())
        for index, channel in enumerate(channels):
            label = qt.QLabel(f"{channel}:" if len(channels) > 1 else _("Volume:"))
            label.textFormat = qt.Qt.PlainText
            self.selectors.append(selector := self._newSelector(index))
            self._form.addRow(label, selector)
            saved = self._parameterNode().GetNodeReference(f"{CHANNEL}{index}")
            if saved and channel in (channels_named(saved.GetName(), channels) or channels):
                selector.setCurrentNode(saved)
        self._fillEmpty()

    def _newSelector(self, index: int) -> Any:
        selector = slicer.qMRMLNodeComboBox()
        selector.nodeTypes = ["vtkMRMLScalarVolumeNode"]
        selector.showChildNodeTypes = selector.addEnabled = selector.removeEnabled = False
        selector.noneEnabled, selector.selectNodeUponCreation = True, False
        selector.setMRMLScene(slicer.mrmlScene)
        selector.connect("currentNodeIDChanged(QString)", partial(self._onSelected, index))
        if index:
            selector.toolTip = _("A further channel of the same case, aligned with the first in world space.")
        else:
            selector.toolTip = _("The scan to segment. The result lies on its grid, under its transform.")
            selector.connect("nodeActivated(vtkMRMLNode*)", self._onCasePicked)
            selector.connect("nodeAdded(vtkMRMLNode*)", lambda node: qt.QTimer.singleShot(0, self._fillEmpty))
        return selector

    def _onSelected(self, index: int, nodeId: str) -> None:
        if not slicer.mrmlScene.IsBatchProcessing():
            self._parameterNode().SetNodeReferenceID(f"{CHANNEL}{index}", nodeId or None)
        self._onChanged()

    def _onCasePicked(self, node: Any) -> None:
        for index, selector in enumerate(self.selectors[1:], 1):
            selector.setCurrentNode(self._guess(index, node))

    def _fillEmpty(self) -> None:
        for index, selector in enumerate(self.selectors):
            if not selector.currentNode():
                selector.setCurrentNode(self._guess(index, self.volumes[0]))

    def _guess(self, index: int, first: Any) -> Any:
        selector, channels = self.selectors[index], self._channels
        nodes = [selector.nodeFromIndex(row) for row in range(selector.nodeCount())]
        if len(channels) > 1:
            nodes = [node for node in nodes if channels[index] in channels_named(node.GetName(), channels)]
        if index:
            case = first and case_named(first.GetName(), channels[0])
            nodes = [node for node in nodes if case_named(node.GetName(), channels[index]) == case]
        return next(iter(nodes), None)
