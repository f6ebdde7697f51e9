"""The Study tab's form for a new study: the cohort with its findings, the preset and the arms."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from PaletteSlicerLib.BackendClient import Message
from PaletteSlicerLib.Controls import pathIn, say
from PaletteSlicerLib.StudyLogic import TEXTURE, StudyChoices, StudyLogic

MOST_LABELS = 6
ON_ALL_CONTRASTS = (TEXTURE, "fill-swap", "three-views")


def presetTitles() -> dict[str, str]:
    return {
        "recipes": _("Compare recipes"),
        "rivals": _("PALETTE against its rivals"),
        "ladder": _("Ablation ladder"),
        "ladder-auglab": _("Ablation ladder on AugLab"),
        "v000-v100": _("Real against synthesised validation"),
        "fill-swap": _("Real texture against noise"),
        "screening": _("Screen single transforms"),
        "three-views": _("Three views of a 2-D U-Net"),
        "adaptation": _("Adapt to another contrast"),
        TEXTURE: _("Texture study (no training)"),
    }


class StudySetup:
    """`parameters` gives the tab's `StudyParameters`, which hold all that is chosen here."""

    def __init__(
        self, ui: Any, logic: StudyLogic, parameters: Callable[[], Any], onChanged: Callable[[], None]
    ) -> None:
        self.ui, self.logic, self._parameters, self._onChanged = ui, logic, parameters, onChanged
        self.findings: Message | None = None
        self._checked = ""
        self._filling = False
        for name, title in presetTitles().items():
            ui.presetComboBox.addItem(title, name)
        ui.presetComboBox.connect("currentIndexChanged(int)", self._onPreset)
        ui.contrastComboBox.connect("currentTextChanged(QString)", self._onEdited)
        ui.armsList.connect("itemChanged(QListWidgetItem*)", self._onEdited)
        ui.armsList.model().connect("rowsMoved(QModelIndex,int,int,QModelIndex,int)", self._onEdited)
        ui.tableButton.connect("clicked()", self._browseForTable)
        ui.checkButton.connect("clicked()", self.check)
        ui.addRecipeButton.connect("clicked()", self._browseForRecipe)
        self._showFindings("")

    def choices(self) -> StudyChoices:
        given = self._parameters()
        budget = "" if given.budget == "auto" else given.budget
        lengths = given.steps, given.folds, given.seeds, given.variants
        contrast = "" if given.contrast == _("all") else given.contrast
        return StudyChoices(self._cohort(), given.preset, contrast, self._ticked(), budget, *lengths)

    def fill(self) -> None:
        """Show the parameters. Lists that depend on the cohort are completed once it has been checked."""
        given, ui = self._parameters(), self.ui
        offer = (self.findings or {}).get("presets", {}).get(given.preset, {"arms": [], "ticked": 0})
        ticked = list(given.arms) or offer["arms"][: offer["ticked"]]
        contrasts = list(
            (self.findings or {}).get("contrasts" if given.preset == TEXTURE else "labelled", [])
        )
        if given.preset in ON_ALL_CONTRASTS:
            contrasts.insert(0, _("all"))
        self._filling = True
        ui.presetComboBox.currentIndex = ui.presetComboBox.findData(given.preset)
        ui.contrastComboBox.clear()
        ui.contrastComboBox.addItems(contrasts)
        if self.findings and given.contrast not in contrasts and "+" not in given.contrast:
            given.contrast = next(iter(contrasts), "")
        ui.contrastComboBox.currentIndex = ui.contrastComboBox.findText(given.contrast)
        ui.contrastComboBox.setEditText(given.contrast)
        ui.armsList.clear()
        for arm in dict.fromkeys([*ticked, *offer["arms"]]):
            item = qt.QListWidgetItem(Path(arm).stem if Path(arm).is_absolute() else arm)
            item.setToolTip(arm)
            item.setData(qt.Qt.UserRole, arm)
            item.setCheckState(qt.Qt.Checked if arm in ticked else qt.Qt.Unchecked)
            ui.armsList.addItem(item)
        self._filling = False
        ui.contrastLabel.text = _("Contrast:") if given.preset == TEXTURE else _("Train on:")
        ui.lengthGroup.visible = given.preset != TEXTURE
        ui.variantsLabel.visible = ui.variantsSpinBox.visible = given.preset == TEXTURE

    def followCohort(self) -> None:
        if self._cohort() != self._checked:
            self.check()

    def check(self) -> None:
        self._checked, self.findings = self._cohort(), None
        self.logic.forget("check")
        self._showFindings(_("Checking every file…") if self._checked else "")
        if self._checked:
            self.logic.check(self._checked, self._onFindings)

    def forget(self) -> None:
        self._checked, self.findings = "", None
        self.logic.forget("check")
        self._showFindings("")

    def addRecipe(self, recipe: str) -> None:
        given = self._parameters()
        given.arms = list(dict.fromkeys([*(self._ticked() or ["baseline"]), recipe]))
        self.fill()
        self._onChanged()

    def _cohort(self) -> str:
        return str(pathIn(self.ui.cohortEdit) or "")

    def _ticked(self) -> list[str]:
        items = map(self.ui.armsList.item, range(self.ui.armsList.count))
        return [item.data(qt.Qt.UserRole) for item in items if item.checkState() == qt.Qt.Checked]

    def _onFindings(self, reply: Message) -> None:
        if reply["event"] == "error":
            return self._showFindings(reply["message"])
        self.findings = reply
        labels = [f"{value} {name}".strip() for value, name in reply["labels"].items()]
        text = _("{subjects} subjects: {contrasts}. Labels: {labels}.").format(
            subjects=reply["subjects"],
            contrasts=", ".join(f"{name} ({scans})" for name, scans in reply["contrasts"].items()),
            labels=", ".join(labels[:MOST_LABELS]) + ", …" * (len(labels) > MOST_LABELS) or _("none"),
        )
        verdict = _("Mend the errors, then check again.") if reply["errors"] else _("No errors.")
        details = [_("Error: {}").format(error) for error in reply["errors"]]
        details += [_("Warning: {}").format(warning) for warning in reply["warnings"]]
        self._showFindings(f"{text} {verdict}", details)
        self.fill()

    def _showFindings(self, text: str, details: list[str] | None = None) -> None:
        say(self.ui.findingsLabel, text)
        self.ui.findingsText.plainText, self.ui.findingsText.visible = "\n".join(details or []), bool(details)

    def _onPreset(self, index: int) -> None:
        if not self._filling:
            given = self._parameters()
            given.preset, given.arms = self.ui.presetComboBox.itemData(index), []
            if given.preset in ON_ALL_CONTRASTS:
                given.contrast = _("all")
            self.fill()
            self._onChanged()

    def _onEdited(self, *signalled: object) -> None:
        if not self._filling:
            given = self._parameters()
            given.contrast, given.arms = self.ui.contrastComboBox.currentText.strip(), self._ticked()
            self._onChanged()

    def _browseForTable(self) -> None:
        if path := qt.QFileDialog.getOpenFileName(None, _("Cohort"), "", _("Tables (*.csv *.tsv *.txt)")):
            self.ui.cohortEdit.currentPath = path

    def _browseForRecipe(self) -> None:
        if path := qt.QFileDialog.getOpenFileName(None, _("Recipe"), "", _("Recipes (*.yaml *.yml *.json)")):
            self.addRecipe(path)
