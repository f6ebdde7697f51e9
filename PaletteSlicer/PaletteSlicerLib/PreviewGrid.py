"""The layouts of a preview. Slicer loads this file as it starts, so it imports none of ours."""

import qt
import slicer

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


def registerLayouts() -> None:
    if not (manager := slicer.app.layoutManager()):
        return
    node = manager.layoutLogic().GetLayoutNode()
    if node.IsLayoutDescription(FIRST_LAYOUT_ID + 1):
        return
    manager.connect("layoutChanged(int)", _prepareViews)
    for count in range(1, MOST_VARIANTS + 1):
        rows = "".join(_row(names, prefix) for names, prefix in zip(viewNames(count), "VN", strict=True))
        node.AddLayoutDescription(FIRST_LAYOUT_ID + count, f'<layout type="vertical">{rows}</layout>')


def _prepareViews(layout: int) -> None:
    if 0 < (count := layout - FIRST_LAYOUT_ID) <= MOST_VARIANTS:
        for row in viewNames(count):
            for name in row:
                if widget := slicer.app.layoutManager().sliceWidget(name):
                    # Or the title bars widen the window past the screen.
                    policy = qt.QSizePolicy(qt.QSizePolicy.Ignored, widget.sizePolicy.verticalPolicy())
                    policy.setHorizontalStretch(1)
                    widget.setSizePolicy(policy)
                    widget.minimumWidth = NARROWEST_VIEW
                    widget.sliceController().sliceOffsetSlider().visible = name == SOURCE_VIEW
                    # Or removing any volume makes one view pass its layers on to all that are linked.
                    widget.mrmlSliceCompositeNode().SetInteractionFlagsModifier(0)


def _row(names: list[str], prefix: str) -> str:
    views = "".join(
        f'<item><view class="vtkMRMLSliceNode" singletontag="{name}">'
        '<property name="orientation" action="default">Axial</property>'
        f'<property name="viewlabel" action="default">{f"{prefix}{index}" if index else "S"}</property>'
        f'<property name="viewcolor" action="default">{"#56b4e9" if index else "#c8c8c8"}</property>'
        f'<property name="viewgroup" action="default">{VIEW_GROUP}</property></view></item>'
        for index, name in enumerate(names)
    )
    return f'<item><layout type="horizontal">{views}</layout></item>'
