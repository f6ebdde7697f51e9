"""A case in linked slice views. Every case goes into the same few nodes, none of which a scene saves."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from palettelab.review.overlays import Overlay
from palettelab.review.verdicts import Mark
from PaletteSlicerLib.Confinement import Confinement
from PaletteSlicerLib.LinkedViews import LinkedViews, align, face, opening, regroup, setLayout
from PaletteSlicerLib.ReviewImages import LoadedCase, Scan
from PaletteSlicerLib.SliceViews import View, sliceWidget
from PaletteSlicerLib.Steps import Work

FIRST_LAYOUT_ID, VIEW_GROUP = 7400, 74
MASK_VIEWS = ("ReviewA", "ReviewB")
Window = tuple[float, float]


class ReviewViews(LinkedViews):
    """`onClick` hears of each left click in a mask's view, with that mask's number and the point in RAS."""

    def __init__(self, onClick: Callable[[int, Sequence[float]], None]) -> None:
        super().__init__()
        self.nodes: dict[str, Any] = {}
        self.names: list[str] = []
        self.correction: Any = None  # the one segmentation that belongs in these views
        self._onClick, self._confinement = onClick, Confinement(VIEW_GROUP)
        self._loaded: LoadedCase | None = None
        self._chosenWindows: dict[str, Window] = {}
        self._setWindows: list[tuple[str, Any, Window]] = []
        self._layout = self._usersLayout = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView
        scene = slicer.mrmlScene
        self._observers = [
            (scene, scene.AddObserver(scene.StartSaveEvent, self._onSaving)),
            (scene, scene.AddObserver(scene.EndSaveEvent, self._onSaved)),
        ]
        self._isSaving = False

    def show(self, loaded: LoadedCase) -> Work:
        """Its scans, in views that have been cleared."""
        sides = len(loaded.masks)
        names = [*MASK_VIEWS[:sides], *(f"ReviewOther{at}" for at in range(1, len(loaded.scans)))]
        yield from self._arrange(names, sides)
        self._keepOthersOut()
        volumes = []
        for at, (contrast, scan) in enumerate(loaded.scans):
            volumes.append(self._showScan(at, contrast, scan, loaded.windows[at]))
            yield
        self._loaded, self.names = loaded, names
        for place, name in enumerate(names):
            at = max(place - sides + 1, 0)
            prefix = _("Mask {side}, ").format(side="AB"[place]) if sides == 2 and place < 2 else ""
            self.fill(name, prefix + loaded.scans[at][0], volumes[at])
        self._frame(loaded, volumes[0])
        yield

    def showMasks(self, overlays: Sequence[Overlay], isOutline: bool, isHidden: bool) -> None:
        assert self._loaded
        colours = self._node("vtkMRMLColorTableNode", "Review colours")
        with slicer.util.NodeModify(colours):
            colours.SetTypeToUser()
            colours.SetNumberOfColors(len(overlays[0].legend) + 1)
            colours.SetColor(0, _("background"), 0, 0, 0, 0)
            for code, (name, colour) in enumerate(overlays[0].legend, 1):
                colours.SetColor(code, name, *np.divide(colour, 255), 1)
        for side, overlay in enumerate(overlays):
            node = self._node("vtkMRMLLabelMapVolumeNode", f"Review mask {'AB'[side]}")
            _update(node, self._loaded.scan, overlay.codes)
            node.GetDisplayNode().SetAndObserveColorNodeID(colours.GetID())
            node.GetDisplayNode().SetSliceIntersectionThickness(2)
            widget = sliceWidget(MASK_VIEWS[side])
            widget.mrmlSliceNode().SetUseLabelOutline(isOutline)
            widget.mrmlSliceCompositeNode().SetLabelVolumeID(node.GetID())
            widget.mrmlSliceCompositeNode().SetLabelOpacity(0 if isHidden else 1 if isOutline else 0.45)

    def hideMasks(self) -> None:
        for name in set(self.names) & set(MASK_VIEWS):
            sliceWidget(name).mrmlSliceCompositeNode().SetLabelOpacity(0)

    def showMarks(self, marks: Sequence[Mark]) -> None:
        for side, view in enumerate(MASK_VIEWS):
            own, name = [mark for mark in marks if mark.side == side], f"Review marks {'AB'[side]}"
            if not own and name not in self.nodes:
                continue
            node = self._node("vtkMRMLMarkupsFiducialNode", name)
            node.SetLocked(True)
            node.RemoveAllControlPoints()
            node.GetDisplayNode().SetViewNodeIDs([sliceWidget(view).mrmlSliceNode().GetID()])
            node.GetDisplayNode().SetSelectedColor(1, 1, 1)
            for mark in own:
                node.AddControlPoint(mark.point, _("false") if mark.kind == "false" else _("missed"))

    def centre(self, point: Sequence[float] | np.ndarray) -> None:
        for name in self.names:
            sliceWidget(name).mrmlSliceNode().JumpSliceByCentering(*point)

    def pointer(self) -> tuple[int, Sequence[float]] | None:
        """The mask and the point under the mouse."""
        crosshair, point = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode"), [0.0] * 3
        view = crosshair.GetCursorPositionXYZ([0.0] * 3)
        if view and view.GetLayoutName() in MASK_VIEWS and crosshair.GetCursorPositionRAS(point):
            return MASK_VIEWS.index(view.GetLayoutName()), point
        return None

    def resetWindows(self) -> None:
        self._chosenWindows.clear()
        if self._loaded:
            for at, (contrast, display, _window) in enumerate(self._setWindows):
                display.SetWindowLevelMinMax(*self._loaded.windows[at])
                self._setWindows[at] = contrast, display, self._loaded.windows[at]

    def clear(self) -> None:
        """Show nothing, and note any window that the user has set."""
        for contrast, display, window in self._setWindows:
            now = display.GetWindowLevelMin(), display.GetWindowLevelMax()
            if not np.allclose(now, window, rtol=0, atol=1e-6 * (window[1] - window[0])):
                self._chosenWindows[contrast] = now
        for name in self.names:
            if sliceWidget(name):
                self.fill(name, "")
        self._loaded, self._setWindows, self.names = None, [], []
        if self.nodes:
            self.showMarks(())

    def close(self) -> None:
        """Leave the scene and the layout as they were found."""
        self.clear()
        for node in self.nodes.values():
            if node.GetScene():
                slicer.mrmlScene.RemoveNode(node)
        self.nodes = {}
        self.restoreLayout()

    def restoreLayout(self) -> None:
        self._confinement.release()
        if _isOurs(_currentLayout()):
            slicer.app.layoutManager().setLayout(self._usersLayout)

    def takeLayout(self) -> None:
        if not _isOurs(_currentLayout()):
            self._usersLayout = _currentLayout()
        setLayout(self._layout)
        self._keepOthersOut()

    def _keepOthersOut(self) -> None:
        regroup("Review", VIEW_GROUP)
        self._confinement.release()
        for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
            if node is not self.correction:
                self._confinement.confine(node)

    def cleanup(self) -> None:
        for observed, tag in self._observers:
            observed.RemoveObserver(tag)

    def _onSaving(self, caller: Any, event: Any) -> None:
        """A Slicer that has not opened this tab would not know the layout in the saved scene."""
        self._isSaving = _isOurs(_currentLayout())
        self.restoreLayout()

    def _onSaved(self, caller: Any, event: Any) -> None:
        if self._isSaving:
            self.takeLayout()

    def _arrange(self, names: list[str], sides: int) -> Work:
        views = [View(name, name[-1], VIEW_GROUP) for name in names]
        self._layout = FIRST_LAYOUT_ID + 10 * sides + len(views[sides:])
        node = slicer.app.layoutManager().layoutLogic().GetLayoutNode()
        if not node.IsLayoutDescription(self._layout):
            outer, inner = ("vertical", "horizontal") if sides == 2 else ("horizontal", "vertical")
            item = '<item splitSize="{}"><layout type="{}">{}</layout></item>'
            groups = "".join(
                item.format(size, inner, "".join(view.xml for view in group))
                for group, size in ((views[:sides], 640), (views[sides:], 360))
                if group
            )
            node.AddLayoutDescription(self._layout, f'<layout type="{outer}" split="true">{groups}</layout>')
        if _currentLayout() != self._layout:
            yield from opening(views, self.takeLayout)
        for name in names[:sides]:
            self._hearClicks(name)

    def _node(self, nodeClass: str, name: str) -> Any:
        if name not in self.nodes or not self.nodes[name].GetScene():
            self.nodes[name] = node = getattr(slicer, nodeClass)()
            node.SetName(name)
            node.SetSaveWithScene(False)
            node.SetHideFromEditors(True)  # or a saved scene lists it as an empty item
            slicer.mrmlScene.AddNode(node)
            if node.IsA("vtkMRMLDisplayableNode"):
                node.CreateDefaultDisplayNodes()
                node.GetDisplayNode().SetSaveWithScene(False)
        return self.nodes[name]

    def _showScan(self, at: int, contrast: str, scan: Scan, window: Window) -> Any:
        """The user's window holds for a contrast, but not on a scan that it would show all black or white."""
        node = self._node("vtkMRMLScalarVolumeNode", f"Review scan {at + 1}")
        node.GetDisplayNode().SetAutoWindowLevel(False)
        _update(node, scan, scan.array)
        low, high = self._chosenWindows.get(contrast, window)
        overlap = min(high, window[1]) - max(low, window[0])
        if overlap > 0.1 * min(high - low, window[1] - window[0]):
            window = low, high
        node.GetDisplayNode().SetWindowLevelMinMax(*window)
        self._setWindows.append((contrast, node.GetDisplayNode(), window))
        return node

    def _hearClicks(self, name: str) -> None:
        interactor = sliceWidget(name).sliceView().interactor()
        if all(observed is not interactor for observed, _tag in self._observers):
            tag = interactor.AddObserver(
                "LeftButtonPressEvent", lambda caller, event: self._clicked(name, caller), 1.0
            )
            self._observers.append((interactor, tag))

    def _clicked(self, name: str, interactor: Any) -> None:
        xyToRas = sliceWidget(name).mrmlSliceNode().GetXYToRAS()
        self._onClick(
            MASK_VIEWS.index(name), xyToRas.MultiplyPoint((*interactor.GetEventPosition(), 0, 1))[:3]
        )

    def _frame(self, loaded: LoadedCase, volume: Any) -> None:
        """Fit the scan, or more if a view centred on the first lesion would leave out another."""
        face(self.names[0], volume)
        first = sliceWidget(self.names[0]).mrmlSliceNode()
        side = min(first.GetFieldOfView()[:2])
        if loaded.lesions:
            inPlane = slicer.util.arrayFromVTKMatrix(first.GetSliceToRAS())[:3, :2]
            side = max(side, 2 * np.abs((loaded.corners - loaded.lesions[0]) @ inPlane).max())
            first.JumpSliceByCentering(*loaded.lesions[0])
        for name in self.names:
            columns, rows, _slices = sliceWidget(name).mrmlSliceNode().GetDimensions()
            align(name, self.names[0], side * max(1, columns / rows))


def _update(node: Any, grid: Scan, array: np.ndarray) -> None:
    with slicer.util.NodeModify(node):
        node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(grid.ijkToRas))
        slicer.util.updateVolumeFromArray(node, array)
        node.GetImageData().Modified()


def _currentLayout() -> int:
    manager = slicer.app.layoutManager()
    return manager.layout if manager else 0


def _isOurs(layout: int) -> bool:
    return FIRST_LAYOUT_ID <= layout < FIRST_LAYOUT_ID + 30
