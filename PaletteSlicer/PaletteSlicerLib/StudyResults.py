"""The Study tab's results and plots, and the ways from them to Review, Segment and the report."""

from functools import partial
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from PaletteSlicerLib.BackendClient import Message
from PaletteSlicerLib.Controls import say
from PaletteSlicerLib.StudyCurves import StudyCurves, modified
from PaletteSlicerLib.StudyLogic import StudyLogic
from PaletteSlicerLib.StudyViews import StudyViews

MOST_CAUTIONS, WIDEST_TABLE = 2, 560


def _plotTitle(row: Message) -> str:
    return _("Scores: {}").format(", ".join(filter(None, [row["contrast"], row["setting"]])))


class StudyResults:
    def __init__(self, ui: Any, logic: StudyLogic, module: Any) -> None:
        self.ui, self.logic, self.module = ui, logic, module
        self.views = StudyViews()
        self.folder: Path | None = None
        self.results: Message | None = None
        self._scores: dict[str, list[Message]] = {}  # the rows of each plot of scores
        self._curves: StudyCurves | None = None
        self._loaded, self._isShown, self._isDrawn = 0, False, False
        self._plots = {
            "loss": _("Training loss"),
            "validation_dice": _("Dice on validation patches"),
            "synthesised_dice": _("Dice on synthesised validation patches"),
        }
        ui.segmentButton.setMenu(qt.QMenu(ui.segmentButton))
        ui.metricComboBox.connect("activated(int)", self._load)
        ui.plotComboBox.connect("activated(int)", self._draw)
        ui.resultsTable.connect("clicked(QModelIndex)", self._openCases)
        ui.reportButton.connect("clicked()", self._openReport)
        self.open(None)

    def open(self, folder: Path | None) -> None:
        self._forgetResults()
        self.views.clear()
        self.folder, self._curves = folder, StudyCurves(folder) if folder else None
        self.ui.metricComboBox.clear()
        self._isShown = self._isDrawn = False
        self._offerPlots()

    def follow(self, isActive: bool, canAsk: bool) -> None:
        """Catch up with the folder. While a study is at work there, its earlier scores are not shown."""
        if self.folder is None or self._curves is None:
            return
        written = 0 if isActive else max(modified(self.folder / f) for f in ("scores.csv", "texture.csv"))
        if written != self._loaded and (canAsk or not written):
            self._forgetResults()
            self._loaded, self._isDrawn = written, False
            if written:
                self._load()
        if self._curves.update() or not self._isDrawn:
            self._offerPlots()
            self._draw()

    def leave(self) -> None:
        self.views.leave()
        self._isShown = self._isDrawn = False
        if self.results is None:  # a failure to load them is tried again
            self._forgetResults()

    def _forgetResults(self) -> None:
        self.logic.forget("results")
        self.results, self._scores, self._loaded = None, {}, 0
        self.ui.resultsTable.setMRMLTableNode(None)
        self.ui.resultsSection.visible = False

    def _load(self, index: int = 0) -> None:
        assert self.folder is not None
        if self.results is None:
            self._say(_("Reading the scores…"))
        self.logic.results(self.folder, self.ui.metricComboBox.currentData or "", self._onResults)

    def _say(self, text: str) -> None:
        self.ui.answerLabel.text = text
        self.ui.resultsSection.visible = True
        self.ui.resultsBox.visible = self.results is not None

    def _onResults(self, reply: Message) -> None:
        ui, isNew = self.ui, self.results is None
        self.results, self._scores, self._isDrawn = None, {}, False
        if reply["event"] == "error":
            return self._say(reply["message"])
        self.results = reply
        for row in reply["rows"]:
            self._scores.setdefault(_plotTitle(row), []).append(row)
        cautions = [_("Caution: {}").format(caution) for caution in reply["cautions"][:MOST_CAUTIONS]]
        if more := len(reply["cautions"][MOST_CAUTIONS:]):
            cautions.append(_("Further cautions in the report: {}.").format(more))
        self._say("\n".join([*reply["answers"], *cautions]))
        ui.metricComboBox.clear()
        for name, title in reply["metrics"].items():
            ui.metricComboBox.addItem(title, name)
        ui.metricComboBox.currentIndex = ui.metricComboBox.findData(reply["metric"])
        ui.resultsTable.setMRMLTableNode(self.views.table(reply))
        ui.resultsTable.verticalHeader().hide()
        ui.resultsTable.horizontalHeader().minimumSectionSize = 0
        ui.resultsTable.resizeColumnsToContents()
        ui.resultsTable.resizeRowsToContents()
        # Or the panel's edge cuts p short, to another number.
        ui.resultsTable.minimumWidth = min(ui.resultsTable.horizontalHeader().length() + 24, WIDEST_TABLE)
        hint = _("Click a row to review its cases.") if any("cases" in row for row in reply["rows"]) else ""
        ui.tableLabel.text = f"{_('Differences are from {}.').format(reply['against'])} {hint}"
        menu, several = ui.segmentButton.menu(), len({one["trainContrast"] for one in reply["models"]}) > 1
        menu.clear()
        for model in reply["models"]:
            title = _("{arm} on {trainContrast}").format(**model) if several else model["arm"]
            menu.addAction(title.replace("&", "&&")).connect("triggered()", partial(self._segment, model))
        ui.segmentButton.visible = bool(reply["models"])
        self._offerPlots()
        if isNew and (rows := reply["rows"]):  # the first setting's last contrast is the report's headline
            headline = [row for row in rows if row["setting"] == rows[0]["setting"]][-1]
            ui.plotComboBox.currentIndex = ui.plotComboBox.findData(_plotTitle(headline))
        if ui.resultsSection.visible:  # or else the user has gone to another tab
            self._draw()

    def _offerPlots(self) -> None:
        box = self.ui.plotComboBox
        offered = {title: title for title in self._scores}
        offered |= {name: title for name, title in self._plots.items() if self._has(name)}
        if list(offered) != [box.itemData(index) for index in range(box.count)]:
            chosen = box.currentData
            box.clear()
            for name, title in offered.items():
                box.addItem(title, name)
            box.currentIndex = max(0, box.findData(chosen))
        self.ui.plotBox.visible = bool(offered)

    def _has(self, column: str) -> bool:
        return self._curves is not None and self._curves.has(column)

    def _draw(self, clicked: int | None = None) -> None:
        """The plot takes over the views once, and again when it is chosen."""
        self._isDrawn, chosen = True, self.ui.plotComboBox.currentData
        if chosen in self._scores and self.results:
            lines = {
                row["arm"]: (range(1, row["n"] + 1), row["values"][::-1]) for row in self._scores[chosen]
            }
            chart = self.views.plot(
                lines, _("Subjects, from each arm's highest score down"), self.results["title"]
            )
        elif chosen in self._plots and self._curves:
            curves, scale = self._curves.curves(chosen), 1 if chosen == "loss" else 100
            lines = {name: (x.tolist(), (scale * y).tolist()) for name, (x, y) in curves.items()}
            chart = self.views.plot(lines, _("Step"), self._plots[chosen])
        else:
            return self.views.clear()
        if clicked is not None or not self._isShown:
            self._isShown = True
            self.views.show(chart)

    def _openCases(self, index: Any) -> None:
        row = self.ui.resultsTable.sortFilterProxyModel().mapToSource(index).row()
        if self.results and (cases := self.results["rows"][row].get("cases")):
            self.module.showTab("Review").openStudy(self.folder, **cases)

    def _segment(self, model: Message) -> None:
        self.module.showTab("Segment").useModel(self.folder, **model)

    def _openReport(self) -> None:
        assert self.folder is not None
        report = self.folder / "report.html"
        if not (report.is_file() and qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(report)))):
            say(self.ui.noteLabel, _("{file}: could not be opened in a browser.").format(file=report))
