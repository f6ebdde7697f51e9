"""The layouts of a preview. Slicer loads this file as it starts, so it imports next to nothing."""

import qt
import slicer

from PaletteSlicerLib.SliceViews import BLUE, GREY, View, sliceWidget

MOST_VARIANTS = 6
FIRST_LAYOUT_ID = 7240
VIEW_GROUP = 72
NARROWEST_VIEW = 60
SOURCE_VIEW, LABELS_VIEW = "PaletteSource", "PaletteLabels"


def viewNames(count: int) -> tuple[list[str], list[str]]:
    return (
        [SOURCE_VIEW, *(f"PaletteVariant{index + 1}" for index in range(count))],
        [LABELS_VIEW, *(f"PaletteNgf{index + 1}" for index in range(count))],
    )


def viewRows(count: int) -> list[list[View]]:
    return [
        [
            View(name, f"{row}{at}" if at else "S", VIEW_GROUP, BLUE if at else GREY)
            for at, name in enumerate(names)
        ]
        for names, row in zip(viewNames(count), "VN", strict=True)
    ]


def registerLayouts() -> None:
    if not (manager := slicer.app.layoutManager()):
        return
    node = manager.layoutLogic().GetLayoutNode()
    if node.IsLayoutDescription(FIRST_LAYOUT_ID + 1):
        return
    manager.connect("layoutChanged(int)", _prepareViews)
    for count in range(1, MOST_VARIANTS + 1):
        item = '<item><layout type="horizontal">{}</layout></item>'
        rows = "".join(item.format("".join(view.xml for view in row)) for row in viewRows(count))
        node.AddLayoutDescription(FIRST_LAYOUT_ID + count, f'<layout type="vertical">{rows}</layout>')


def _prepareViews(layout: int) -> None:
    if 0 < (count := layout - FIRST_LAYOUT_ID) <= MOST_VARIANTS:
        for row in viewNames(count):
            for name in row:
                if widget := sliceWidget(name):
                    # Or the title bars widen the window past the screen.
                    policy = qt.QSizePolicy(qt.QSizePolicy.Ignored, widget.sizePolicy.verticalPolicy())
                    policy.setHorizontalStretch(1)
                    widget.setSizePolicy(policy)
                    widget.minimumWidth = NARROWEST_VIEW
                    widget.sliceController().sliceOffsetSlider().visible = name == SOURCE_VIEW
                    # Or removing any volume makes one view pass its layers on to all that are linked.
                    widget.mrmlSliceCompositeNode().SetInteractionFlagsModifier(0)
