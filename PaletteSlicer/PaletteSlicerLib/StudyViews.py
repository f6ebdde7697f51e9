"""A study's results and curves as table and plot nodes. They come from its folder: no scene saves them."""

from collections.abc import Mapping, Sequence
from typing import Any

import slicer
import vtk
from slicer.i18n import tr as _

from PaletteSlicerLib.BackendClient import Message
from PaletteSlicerLib.Steps import Steps, Work

# Okabe and Ito's colours, which colour-blind readers can tell apart. Further arms repeat them, dashed.
COLOURS = ("0072b2", "e69f00", "009e73", "d55e00", "cc79a7", "56b4e9", "999999", "f0e442")
PLOT_LAYOUT = slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpPlotView
Columns = Mapping[str, Sequence[Any]]


def resultColumns(results: Message) -> dict[str, list[Any]]:
    titles = {
        "arm": _("Arm"),
        "contrast": _("Contrast"),
        "mean": results["metrics"][results["metric"]],
        "delta": _("Difference"),
        "interval": _("95% CI"),
        "p": "p",
        "n": "n",
        "setting": _("Setting"),
    }
    columns = {title: [row[key] for row in results["rows"]] for key, title in titles.items()}
    return {title: values for title, values in columns.items() if any(value != "" for value in values)}


def _span(series: list[Sequence[float]]) -> tuple[float, float]:
    low, high = min(map(min, series)), max(map(max, series))
    margin = 0.05 * (high - low or abs(high) or 1)
    return low - margin, high + margin


class StudyViews:
    def __init__(self) -> None:
        self._nodes: dict[tuple[str, str], Any] = {}
        self._earlierLayout: int | None = None
        self._showing = Steps()

    def table(self, results: Message) -> Any:
        return self._table(_("Study results"), resultColumns(results))

    def show(self, chart: Any) -> None:
        if layouts := slicer.app.layoutManager():
            self._showing.run(self._show(layouts, chart))

    def _show(self, layouts: Any, chart: Any) -> Work:
        if layouts.layout != PLOT_LAYOUT:
            yield
            self._earlierLayout = layouts.layout
            layouts.setLayout(PLOT_LAYOUT)
            yield
        slicer.modules.plots.logic().ShowChartInLayout(chart)

    def leave(self) -> None:
        """Give the views back as they were, unless the user has chosen others since."""
        self._showing.stop()
        earlier, self._earlierLayout = self._earlierLayout, None
        if earlier is not None and slicer.app.layoutManager().layout == PLOT_LAYOUT:
            slicer.app.layoutManager().setLayout(earlier)

    def clear(self) -> None:
        self.leave()
        self._remove(list(self._nodes))

    def plot(
        self, lines: Mapping[str, tuple[Sequence[float], Sequence[float]]], xTitle: str, yTitle: str
    ) -> Any:
        chart = self._node("vtkMRMLPlotChartNode", _("Study plot"))
        wanted = []
        for index, (name, (x, y)) in enumerate(lines.items()):
            if len(y) == 1:  # VTK complains of a line with one point
                x, y = [*x, *x], [*y, *y]
            table = self._table(_("{} (plotted)").format(name), {"x": x, "y": y}, role="series")
            node = self._node("vtkMRMLPlotSeriesNode", name, role="series")
            with slicer.util.NodeModify(node):
                node.SetAndObserveTableNodeID(table.GetID())
                node.SetPlotType(node.PlotTypeScatter)
                node.SetXColumnName("x")
                node.SetYColumnName("y")
                node.SetColor(*(level / 255 for level in bytes.fromhex(COLOURS[index % len(COLOURS)])))
                node.SetLineStyle(node.LineStyleSolid if index < len(COLOURS) else node.LineStyleDash)
                node.SetMarkerStyle(node.MarkerStyleCircle if len(y) < 60 else node.MarkerStyleNone)
            wanted += [table, node]
        with slicer.util.NodeModify(chart):
            shown = [chart.GetNthPlotSeriesNode(n) for n in range(chart.GetNumberOfPlotSeriesNodes())]
            if shown != wanted[1::2]:
                chart.RemoveAllPlotSeriesNodeIDs()
                for node in wanted[1::2]:
                    chart.AddAndObservePlotSeriesNodeID(node.GetID())
            # The view's own range would stay that of the first points.
            chart.XAxisRangeAutoOff()
            chart.YAxisRangeAutoOff()
            chart.SetXAxisRange(0, _span([x for x, _y in lines.values()])[1])
            chart.SetYAxisRange(*_span([y for _x, y in lines.values()]))
            chart.SetXAxisTitle(xTitle)
            chart.SetYAxisTitle(yTitle)
            chart.SetTitleVisibility(False)
            chart.SetEnablePointMoveAlongX(False)
            chart.SetEnablePointMoveAlongY(False)
        self._remove([key for key, node in self._nodes.items() if "series" in key[0] and node not in wanted])
        return chart

    def _table(self, name: str, columns: Columns, role: str = "") -> Any:
        table = vtk.vtkTable()
        for title, values in columns.items():
            array = vtk.vtkStringArray() if isinstance(values[0], str) else vtk.vtkDoubleArray()
            array.SetName(title)
            for value in values:
                array.InsertNextValue(value)
            table.AddColumn(array)
        node = self._node("vtkMRMLTableNode", name, role)
        with slicer.util.NodeModify(node):
            node.SetAndObserveTable(table)
            node.SetUseColumnTitleAsColumnHeader(True)
            node.SetLocked(True)
        return node

    def _node(self, nodeClass: str, name: str, role: str = "") -> Any:
        key = (nodeClass + role, name)
        if key not in self._nodes or not slicer.mrmlScene.IsNodePresent(self._nodes[key]):
            self._nodes[key] = slicer.mrmlScene.AddNewNodeByClass(nodeClass, name)
            self._nodes[key].SaveWithSceneOff()
        return self._nodes[key]

    def _remove(self, keys: list[tuple[str, str]]) -> None:
        for node in map(self._nodes.pop, keys):
            if slicer.mrmlScene.IsNodePresent(node):
                slicer.mrmlScene.RemoveNode(node)
