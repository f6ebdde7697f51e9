"""The Segment tab's section that adapts its model to unlabelled scans."""

import logging
from typing import Any

from slicer.i18n import tr as _

from palettelab.review.adapted import MODEL, is_adaptation
from PaletteSlicerLib.BackendClient import BackendClient, Message
from PaletteSlicerLib.Controls import onPathChanged, pathIn, say
from PaletteSlicerLib.Panel import Panel

FIELDS = {"scansEdit": "currentPath", "contrastEdit": "text", "folderEdit": "currentPath"}


class AdaptPanel(Panel):
    """It has a backend process of its own, which neither other tabs nor closing the scene disturb."""

    form = "Adapt"

    def __init__(self, module: Any, segment: Any) -> None:
        super().__init__(module)
        self.segment, self.client, ui = segment, BackendClient(), self.ui
        self.isBusy = self._isShown = False
        for edit in (ui.scansEdit, ui.folderEdit):
            onPathChanged(edit, self._onEdited)
        ui.contrastEdit.connect("textChanged(QString)", self._onEdited)
        ui.adaptButton.connect("clicked()", self.adapt)
        ui.stopButton.connect("clicked()", self.cancel)
        ui.reviewButton.connect("clicked()", self.review)
        ui.useButton.connect("clicked()", self.use)
        say(ui.adaptLabel, "")

    def enter(self) -> None:
        """The fields are saved with the scene."""
        before = self._typed()
        if not self.isBusy:
            for name, field in FIELDS.items():
                setattr(getattr(self.ui, name), field, self.parameterNode().GetParameter(name))
        self._isShown = True
        if self._typed() != before:
            say(self.ui.adaptLabel, "")
        self._store()

    def exit(self) -> None:
        self._isShown = False

    def cleanup(self) -> None:
        self.client.cancel()
        self.client.stop()

    def adapt(self) -> None:
        ui = self.ui
        if not self.module.backendPanel.require(ui.adaptLabel):
            return
        scans, folder, contrast = pathIn(ui.scansEdit), pathIn(ui.folderEdit), ui.contrastEdit.text.strip()
        message = self.segment.model.adaptation(scans, folder, contrast, self.segment.device)
        self.client.stop()  # one that was cancelled may still be at work in the folder
        self.client.interpreter = self.module.client.interpreter
        self._show(_("Reading the scans…"), isBusy=True)
        self.client.request(message, self._onReply)

    def cancel(self) -> None:
        self.client.cancel()
        self.client.stop(wait=False)
        self._show(_("Stopped. Press Adapt to carry on."))

    def review(self) -> None:
        folder, review = pathIn(self.ui.folderEdit), self.module.showTab("Review")
        review.ui.returnedEdit.currentPath = str(folder)  # for merging, which says which model won
        review.openStudy(folder)

    def use(self) -> None:
        if folder := pathIn(self.ui.folderEdit):
            self.segment.useModel(folder / MODEL)

    def updateButtons(self) -> None:
        ui, folder = self.ui, pathIn(self.ui.folderEdit)
        ui.adaptButton.enabled = bool(self.segment.model and folder and pathIn(ui.scansEdit))
        ui.inputsFrame.enabled = ui.adaptButton.visible = not self.isBusy
        ui.adaptProgressBar.visible = ui.stopButton.visible = self.isBusy
        isDone = folder is not None and not self.isBusy and is_adaptation(folder)
        ui.reviewButton.visible = ui.useButton.visible = isDone

    def _onReply(self, reply: Message) -> None:
        if reply["event"] == "progress":
            self.ui.adaptProgressBar.maximum = 100
            self.ui.adaptProgressBar.value = round(100 * reply["done"])
            return say(self.ui.adaptLabel, f"{reply['task']}…")
        self.client.stop(wait=False)  # it holds the GPU's memory
        if reply["event"] == "error":
            logging.info(reply.get("details", ""))
            return self._show(reply["message"])
        self._show("\n".join([reply["verdict"], *reply["cautions"]]))
        if self._isShown:
            self.review()

    def _show(self, text: str, isBusy: bool = False) -> None:
        self.isBusy, self.ui.adaptProgressBar.maximum = isBusy, 0
        say(self.ui.adaptLabel, text)
        self.updateButtons()

    def _typed(self) -> dict[str, str]:
        return {name: getattr(getattr(self.ui, name), field) for name, field in FIELDS.items()}

    def _onEdited(self, changed: object) -> None:
        if self._isShown and not self.isBusy:
            say(self.ui.adaptLabel, "")
            self._store()

    def _store(self) -> None:
        for name, text in self._typed().items():
            self.parameterNode().SetParameter(name, text)
        self.updateButtons()
