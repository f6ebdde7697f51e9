"""Talks to one warm backend worker, without ever blocking Slicer."""

import json
from collections import deque
from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from PaletteSlicerLib.Controls import messageOf
from PaletteSlicerLib.Interpreter import Interpreter

Message = dict[str, Any]
Listener = Callable[[Message], None]
STOP_MILLISECONDS = 3000


def failure(error: Exception) -> Message:
    """As the backend would report it."""
    return {"event": "error", "message": messageOf(error)}


def scratchFolder() -> TemporaryDirectory[str]:
    """For a request's files. It is made on this side, since a worker that is killed cannot remove it."""
    place = slicer.app.temporaryPath
    return TemporaryDirectory(prefix="PaletteSlicer-", dir=place, ignore_cleanup_errors=True)


class BackendClient:
    """A request ends in `done` or `error`. The newest wins: the one before ends as `superseded`."""

    def __init__(self, interpreter: Interpreter | None = None) -> None:
        self.interpreter = interpreter or Interpreter.fromSettings()
        self.onStarted: list[Callable[[], None]] = []
        self._process: qt.QProcess | None = None
        self._ending: list[qt.QProcess] = []
        self._hasRun = False
        self._lastId = 0
        self._newest = 0
        self._listeners: dict[int, Listener] = {}
        self._log: deque[str] = deque(maxlen=20)

    def start(self) -> None:
        if self._process is None:
            self._log.clear()
            self._hasRun = False
            self._process = process = self.interpreter.backendProcess("palettelab.worker")
            process.connect("readyReadStandardOutput()", self._onReplies)
            process.connect("readyReadStandardError()", self._onLog)
            process.connect("stateChanged(QProcess::ProcessState)", self._onState)
            for callback in self.onStarted:
                process.connect("started()", callback)
            process.start()

    def request(self, message: Message, listener: Listener) -> None:
        text = _("The backend was given something else to do.")
        self._deliver(self._newest, {"event": "error", "message": text, "superseded": True})
        self._newest = self._lastId + 1
        self._send(message, listener)

    def ask(self, message: Message, listener: Listener) -> None:
        """A quick question, answered between the steps of a request. Neither drops the other."""
        self._send({**message, "aside": True}, listener)

    def cancel(self) -> None:
        """Drop the newest request, whose listener hears no more."""
        if self._listeners.pop(self._newest, None):
            self._send({"command": "cancel"}, lambda reply: None)

    def stop(self, wait: bool = True) -> None:
        """Closing its input asks the worker to end, which killing PythonSlicer's launcher would not do."""
        process, self._process = self._process, None
        self._fail(_("The backend was stopped."))
        if process is not None:
            process.blockSignals(True)
            process.closeWriteChannel()
            self._ending.append(process)
        self._ending = [one for one in self._ending if one.state() != qt.QProcess.NotRunning]
        for process in self._ending if wait else ():
            if not process.waitForFinished(STOP_MILLISECONDS):
                process.kill()
                process.waitForFinished(STOP_MILLISECONDS)

    def _send(self, message: Message, listener: Listener) -> None:
        self._lastId += 1
        self._listeners[self._lastId] = listener
        line = json.dumps({"id": self._lastId, **message}) + "\n"
        self.start()
        if self._process is not None:
            self._process.write(qt.QByteArray(line.encode()))

    def _onReplies(self) -> None:
        """One reply at a time, so that the window gets a turn between those that have piled up."""
        if self._process is not None and self._process.canReadLine():
            qt.QTimer.singleShot(0, self._onReplies)
            line = bytes(self._process.readLine().data())
            if line.startswith(b'{"id"'):
                reply = json.loads(line)
                self._deliver(reply["id"], reply)

    def _onLog(self) -> None:
        if self._process is not None:
            self._log.append(bytes(self._process.readAllStandardError().data()).decode(errors="replace"))

    def _onState(self, state: int) -> None:
        self._hasRun |= state == qt.QProcess.Running
        if state != qt.QProcess.NotRunning or self._process is None:
            return
        self._onLog()
        # The process is still sending this signal, so it must outlive the call.
        self._ended, self._process = self._process, None
        details = "".join(self._log).strip()
        if "ModuleNotFoundError" in details:
            cause = _("It lacks a package. Install the backend's packages in the Backend section.")
        elif not self._hasRun:
            cause = _("It could not be started. Check its path in the Backend section.")
        else:
            cause = _("It may have run out of memory. Try again, or with a smaller volume.")
        message = _("The backend ({python}) stopped. {cause}").format(
            python=self.interpreter.executable, cause=cause
        )
        self._fail("\n".join([message, *details.splitlines()[-1:]]), details)

    def _fail(self, message: str, details: str = "") -> None:
        for requestId in list(self._listeners):
            self._deliver(requestId, {"event": "error", "message": message, "details": details})

    def _deliver(self, requestId: int, reply: Message) -> None:
        if listener := self._listeners.get(requestId):
            if reply["event"] in ("done", "error"):
                del self._listeners[requestId]
            listener(reply)
