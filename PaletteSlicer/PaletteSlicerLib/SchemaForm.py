"""A form made from the JSON Schema of some parameters."""

from collections.abc import Callable
from typing import Any

import qt
from slicer.i18n import tr as _

Schema = dict[str, Any]
Report = Callable[[Any], None]
DECIMALS = 3
UNBOUNDED = 1_000_000


def schemaForm(
    properties: dict[str, Schema], values: dict[str, Any], onEdit: Callable[[str, Any], None]
) -> qt.QWidget:
    """Each editor has its parameter's name as its object name. `onEdit` gets that name and the new value."""
    form = qt.QWidget()
    rows = qt.QFormLayout(form)
    rows.setContentsMargins(0, 0, 0, 0)
    for name, schema in properties.items():
        editor = _editor(schema, values[name], lambda value, name=name: onEdit(name, value))  # type: ignore[misc]
        label = qt.QLabel(f"{name}:")
        editor.objectName = name
        editor.toolTip = label.toolTip = schema.get("description", "")
        rows.addRow(label, editor)
    return form


def _editor(schema: Schema, value: Any, report: Report) -> qt.QWidget:
    if "enum" in schema:
        choice = qt.QComboBox()
        choice.addItems(schema["enum"])
        choice.currentIndex = schema["enum"].index(value)
        choice.connect("currentTextChanged(QString)", report)
        return choice
    if schema["type"] == "boolean":
        box = qt.QCheckBox()
        box.checked = value
        box.connect("toggled(bool)", report)
        return box
    if "prefixItems" in schema:
        return _range(schema["prefixItems"], list(value), report)
    if schema["type"] == "array":
        return _list(value, report)
    return _number(schema, value, report)


def _number(schema: Schema, value: float, report: Report) -> qt.QWidget:
    whole = schema["type"] == "integer"
    box, least = (qt.QSpinBox(), 1) if whole else (qt.QDoubleSpinBox(), 10**-DECIMALS)
    low = schema.get("minimum", schema.get("exclusiveMinimum", -UNBOUNDED) + least)
    high = schema.get("maximum", schema.get("exclusiveMaximum", UNBOUNDED) - least)
    if not whole:
        box.decimals = DECIMALS
        box.singleStep = 1 if value >= 3 else 0.1 if high > 1 else 0.05
    box.setRange(low, high)
    box.value = value
    box.keyboardTracking = False
    box.connect(
        "valueChanged(int)" if whole else "valueChanged(double)", lambda new: report(round(new, DECIMALS))
    )
    return box


def _range(schemas: list[Schema], bounds: list[float], report: Report) -> qt.QWidget:
    """Two numbers, of which each pushes the other along."""
    pair = qt.QWidget()
    row = qt.QHBoxLayout(pair)
    row.setContentsMargins(0, 0, 0, 0)

    def move(end: int, value: float) -> None:
        bounds[end] = value
        if bounds[0] > bounds[1]:
            pair.layout().itemAt(2 - 2 * end).widget().value = value
        report(list(bounds))

    row.addWidget(_number(schemas[0], bounds[0], lambda value: move(0, value)), 1)
    row.addWidget(qt.QLabel(_("to")))
    row.addWidget(_number(schemas[1], bounds[1], lambda value: move(1, value)), 1)
    return pair


def _list(values: list[Any], report: Report) -> qt.QWidget:
    """The items stay text, for the backend to convert or refuse."""
    line = qt.QLineEdit(", ".join(str(value).removesuffix(".0") for value in values))

    def finish() -> None:
        if line.modified:
            items = line.text.replace(",", " ").replace(";", " ").strip("[] ").split()
            line.text = ", ".join(items)
            report(items)

    line.connect("editingFinished()", finish)
    return line
