"""What every tab has in common."""

from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic


class Panel:
    """`form` names a file in Resources/UI. Its top widget is a qMRMLWidget, which is given the scene."""

    form: str

    def __init__(self, module: Any) -> None:
        self.module = module
        self.widget = slicer.util.loadUI(module.resourcePath(f"UI/{self.form}.ui"))
        self.widget.setMRMLScene(slicer.mrmlScene)
        self.ui = slicer.util.childWidgetVariables(self.widget)

    def parameterNode(self) -> Any:
        """The tab's own node, so that tabs may use the same names. Preview's bears the module's name."""
        logic = ScriptedLoadableModuleLogic()
        logic.moduleName = "PaletteSlicer" + self.form.removeprefix("Preview")
        return logic.getParameterNode()

    def enter(self) -> None:
        """The tab is shown, or the scene has been closed or loaded while it was."""

    def exit(self) -> None:
        """The tab, the module or the scene is left."""

    def sceneClosing(self) -> None:
        """Shown or not, and before `exit`."""

    def cleanup(self) -> None:
        """Slicer is closing, or the module is being reloaded."""
