"""The layouts of a preview. Slicer loads this file as it starts, so it imports nothing else."""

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
    manager.connect("layoutChanged(int)", _narrowViews)
    for count in range(1, MOST_VARIANTS + 1):
        rows = "".join(_row(names, prefix) for names, prefix in zip(viewNames(count), "VN", strict=True))
        node.AddLayoutDescription(FIRST_LAYOUT_ID + count, f'<layout type="vertical">{rows}</layout>')


def _narrowViews(layout: int) -> None:
    """Or their title bars would widen the window past the screen. The source's slider moves them all."""
    if 0 < (count := layout - FIRST_LAYOUT_ID) <= MOST_VARIANTS:
        for row in viewNames(count):
            for name in row:
                if widget := slicer.app.layoutManager().sliceWidget(name):
                    widget.minimumWidth = NARROWEST_VIEW
                    widget.sliceController().sliceOffsetSlider().visible = name == SOURCE_VIEW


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
