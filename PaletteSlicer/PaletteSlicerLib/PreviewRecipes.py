"""The Preview tab's recipe: choosing, editing, loading and saving it, and handing it to a study."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from palettelab.files.atomic import staged_files
from PaletteSlicerLib.BackendClient import Message
from PaletteSlicerLib.Controls import messageOf
from PaletteSlicerLib.SchemaForm import schemaForm

CHANCES = ("p", "channel_p")


class PreviewRecipes:
    """The backend is asked for all that is known of recipes: their names, steps and parameters."""

    def __init__(self, panel: Any) -> None:
        self.panel, self.ui, ui = panel, panel.ui, panel.ui
        self.named: dict[str, str] = {}
        self.steps: list[Message] = []
        self.form: Any = None
        self._described: str | None = None
        self._isFilling = False
        panel.module.client.onStarted.append(self._askUnknown)  # it may be set up only later
        ui.recipeComboBox.connect("currentIndexChanged(int)", self._onRecipeChosen)
        ui.othersComboBox.connect("checkedIndexesChanged()", self._onOthersChecked)
        ui.stepComboBox.connect("currentIndexChanged(int)", self._showStep)
        ui.parametersGroup.connect("toggled(bool)", self.fetch)
        ui.resetButton.connect("clicked()", self.reset)
        ui.loadRecipeButton.connect("clicked()", self._onLoadClicked)
        ui.saveRecipeButton.connect("clicked()", self._onSaveClicked)
        ui.trainButton.connect("clicked()", self._onTrainClicked)

    @property
    def parameters(self) -> Any:
        return self.panel.parameters

    def enter(self) -> None:
        self._fillLists()
        self._forgetSteps()
        self.fetch()

    def fetch(self, *signalled: Any) -> None:
        """The first question also warms the backend up."""
        if self.panel.module.backendPanel.refresh():
            self._askUnknown()

    def _askUnknown(self) -> None:
        if not self.parameters:
            return
        client, recipe = self.panel.module.client, self.parameters.recipe
        if not self.named:
            client.ask({"command": "recipes"}, self._onNames)
        if self._described != recipe:
            self._described = recipe
            client.ask({"command": "recipe", "recipe": recipe}, lambda reply: self._onSteps(recipe, reply))

    def use(self, recipe: str) -> None:
        with slicer.util.NodeModify(self.parameters.parameterNode):
            self.parameters.recipe, self.parameters.edits = recipe, "{}"
        self.enter()

    def reset(self) -> None:
        self.parameters.edits = "{}"
        self._showStep()

    def load(self, path: Path) -> None:
        def adopt(reply: Message) -> None:
            self.use(str(path))
            self.panel.refresh()  # the file may be the one in use, changed since

        self._ask({"recipe": str(path)}, adopt)

    def save(self, path: Path, then: Callable[[], None] | None = None) -> None:
        """Write the recipe as edited, and carry on with that file."""

        def write(reply: Message) -> None:
            try:
                with staged_files(path.parent) as stage:
                    (stage / path.name).write_bytes(reply["yaml"].encode())
            except Exception as error:
                self.ui.statusLabel.text = messageOf(error)
                return
            self.use(str(path))
            self.ui.statusLabel.text = _("Saved {file}.").format(file=path)
            if then:
                then()

        self._ask({"recipe": self.parameters.recipe, "edits": json.loads(self.parameters.edits)}, write)

    def _ask(self, question: Message, onAnswer: Callable[[Message], None]) -> None:
        def listen(reply: Message) -> None:
            if reply["event"] == "error":
                self.ui.statusLabel.text = reply["message"]
            elif self.parameters:
                onAnswer(reply)

        if self.panel.module.backendPanel.require(self.ui.statusLabel):
            self.panel.module.client.ask({"command": "recipe", **question}, listen)

    def _onNames(self, reply: Message) -> None:
        if reply["event"] == "done" and not self.named:
            self.named = reply["recipes"]
            if self.parameters:
                self._fillLists()

    def _fillLists(self) -> None:
        """Until the backend has answered, they hold only what is chosen."""
        recipes, others = self.ui.recipeComboBox, self.ui.othersComboBox
        recipe, checked = self.parameters.recipe, self.parameters.others.split()
        self._isFilling = True
        for box, chosen in ((recipes, [recipe]), (others, checked)):
            box.clear()
            for row, name in enumerate(dict.fromkeys([*self.named, *chosen])):
                box.addItem(Path(name).name, name)
                box.setItemData(row, self.named.get(name, name), qt.Qt.ToolTipRole)
        recipes.currentIndex = recipes.findData(recipe)
        for row in range(others.count):
            state = qt.Qt.Checked if others.itemData(row) in checked else qt.Qt.Unchecked
            others.setCheckState(others.checkableModel().index(row, 0), state)
        self._isFilling = False

    def _onRecipeChosen(self, row: int) -> None:
        if not self._isFilling and self.parameters:
            with slicer.util.NodeModify(self.parameters.parameterNode):
                self.parameters.recipe, self.parameters.edits = self.ui.recipeComboBox.itemData(row), "{}"
            self._forgetSteps()
            self.fetch()

    def _onOthersChecked(self) -> None:
        if not self._isFilling and self.parameters:
            box = self.ui.othersComboBox
            self.parameters.others = " ".join(box.itemData(index.row()) for index in box.checkedIndexes())

    def _forgetSteps(self) -> None:
        self._described = None
        self._setSteps([], _("The parameters appear once the backend has answered."))

    def _onSteps(self, recipe: str, reply: Message) -> None:
        if recipe != self._described or not self.parameters:
            return
        if reply["event"] == "error":
            self._described = None
        self._setSteps(reply.get("steps", []), reply.get("message") or _("This recipe has no steps."))

    def _setSteps(self, steps: list[Message], otherwise: str) -> None:
        self.steps, box = steps, self.ui.stepComboBox
        self.ui.stepLabel.text = otherwise
        box.blockSignals(True)
        box.clear()
        box.addItems([step["key"] for step in steps])
        box.blockSignals(False)
        box.visible = len(steps) > 1
        self._showStep()

    def _showStep(self, *signalled: Any) -> None:
        if self.form is not None:
            self.form.hide()
            self.form.deleteLater()
            self.form = None
        if self.steps:
            step = self.steps[self.ui.stepComboBox.currentIndex]
            values = step["values"] | json.loads(self.parameters.edits).get(step["key"], {})
            properties = dict(sorted(step["properties"].items(), key=lambda item: item[0] in CHANCES))
            self.form = schemaForm(properties, values, lambda name, value: self._edit(step, name, value))
            self.ui.stepLabel.text = step["about"]
            self.ui.parametersGroup.layout().insertWidget(2, self.form)

    def _edit(self, step: Message, name: str, value: Any) -> None:
        if not self.parameters:  # an editor also reports as it loses the focus
            return
        edits = json.loads(self.parameters.edits)
        changes = edits.pop(step["key"], {}) | {name: value}
        if changes := {key: new for key, new in changes.items() if new != step["values"].get(key)}:
            edits[step["key"]] = changes
        self.parameters.edits = json.dumps(edits)

    def _onLoadClicked(self) -> None:
        if path := self._chooseFile(_("Load a recipe"), _("Recipes (*.yaml *.yml *.json)"), toSave=False):
            self.load(path)

    def _onSaveClicked(self) -> None:
        if path := self._chooseFile(_("Save the recipe"), _("Recipes (*.yaml *.yml)"), toSave=True):
            self.save(path)

    def _onTrainClicked(self) -> None:
        def train() -> None:
            recipe = self.parameters.recipe
            self.panel.module.showTab("Study").useRecipe(recipe)

        if not json.loads(self.parameters.edits):
            train()
        elif path := self._chooseFile(_("Save the edited recipe"), _("Recipes (*.yaml *.yml)"), toSave=True):
            self.save(path, train)

    def _chooseFile(self, title: str, kinds: str, toSave: bool) -> Path | None:
        """The dialog asks before a file is replaced."""
        recipe = Path(self.parameters.recipe)
        folder = str(recipe.parent) if recipe.is_absolute() else slicer.app.defaultScenePath
        dialog = qt.QFileDialog(self.panel.widget, title, folder, kinds)
        dialog.fileMode = qt.QFileDialog.AnyFile if toSave else qt.QFileDialog.ExistingFile
        if toSave:
            dialog.acceptMode, dialog.defaultSuffix = qt.QFileDialog.AcceptSave, "yaml"
            dialog.selectFile("my-recipe.yaml")
        chosen = Path(dialog.selectedFiles()[0]) if dialog.exec_() else None
        dialog.deleteLater()
        return chosen
