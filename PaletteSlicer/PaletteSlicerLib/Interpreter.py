"""The Python that runs the backend: Slicer's own, or one that the user chose."""

import shutil
from dataclasses import dataclass

import qt
import slicer

import palettelab

_SETTING = "PaletteSlicer/BackendPython"
# Whichever interpreter it is, it runs this extension's copy of the backend. Only that package is taken
# from the folder, which in an installed extension may hold other things too.
_LAUNCH = (
    "import importlib.util as util, runpy, sys; "
    "spec = util.spec_from_file_location('palettelab', sys.argv.pop(1)); "
    "spec.loader.exec_module(sys.modules.setdefault('palettelab', util.module_from_spec(spec))); "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)


@dataclass(frozen=True)
class Interpreter:
    """An empty `path` is Slicer's own Python."""

    path: str = ""

    @classmethod
    def fromSettings(cls) -> "Interpreter":
        return cls(qt.QSettings().value(_SETTING) or "")

    def saveToSettings(self) -> None:
        qt.QSettings().setValue(_SETTING, self.path)

    @property
    def executable(self) -> str:
        return self.path or shutil.which("PythonSlicer") or "PythonSlicer"

    def process(self, arguments: list[str]) -> qt.QProcess:
        """A process that is ready to start. An outside Python gets none of Slicer's variables."""
        environment = qt.QProcessEnvironment.systemEnvironment()
        if self.path:
            environment.clear()
            for name, value in slicer.util.startupEnvironment().items():
                environment.insert(name, value)
        environment.insert("PYTHONUTF8", "1")
        process = qt.QProcess()
        process.setProcessEnvironment(environment)
        process.setProgram(self.executable)
        process.setArguments(["-P", *arguments])  # -P keeps the working folder's files from being imported
        return process

    def backendProcess(self, module: str) -> qt.QProcess:
        return self.process(["-c", _LAUNCH, palettelab.__file__, module])
