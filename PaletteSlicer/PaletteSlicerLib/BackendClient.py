"""Talks to one warm backend worker, without ever blocking Slicer."""

import json
from collections import deque
from collections.abc import Callable
from typing import Any

import qt
from slicer.i18n import tr as _

from PaletteSlicerLib.Interpreter import Interpreter

Message = dict[str, Any]
STOP_MILLISECONDS = 3000


class BackendClient:
    """The newest request wins: replies to earlier ones are dropped. It ends in `done` or `error`."""

    def __init__(self, interpreter: Interpreter | None = None) -> None:
        self.interpreter = interpreter or Interpreter.fromSettings()
        self._process: qt.QProcess | None = None
        self._hasRun = False
        self._lastId = 0
        self._listener: Callable[[Message], None] | None = None
        self._log: deque[str] = deque(maxlen=20)

    def start(self) -> None:
        if self._process is None:
            self._log.clear()
            self._hasRun = False
            self._process = process = self.interpreter.backendProcess("palettelab.worker")
            process.connect("readyReadStandardOutput()", self._onReplies)
            process.connect("readyReadStandardError()", self._onLog)
            process.connect("stateChanged(QProcess::ProcessState)", self._onState)
            process.start()

    def request(self, message: Message, listener: Callable[[Message], None]) -> None:
        self._listener = listener
        self.start()
        self._send(message)

    def cancel(self) -> None:
        if self._listener:
            self._listener = None
            self._send({"command": "cancel"})

    def stop(self) -> None:
        """Closing its input asks the worker to end, which killing PythonSlicer's launcher would not do."""
        process, self._process = self._process, None
        self._deliver({"event": "error", "message": _("The backend was stopped.")})
        if process is not None:
            process.blockSignals(True)
            process.closeWriteChannel()
            if not process.waitForFinished(STOP_MILLISECONDS):
                process.kill()
                process.waitForFinished(STOP_MILLISECONDS)

    def _send(self, message: Message) -> None:
        self._lastId += 1
        if self._process is not None:
            self._process.write(qt.QByteArray((json.dumps({"id": self._lastId, **message}) + "\n").encode()))

    def _onReplies(self) -> None:
        while self._process is not None and self._process.canReadLine():
            line = bytes(self._process.readLine().data())
            if line.startswith(b'{"id"') and (reply := json.loads(line))["id"] == self._lastId:
                self._deliver(reply)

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
        self._deliver(
            {
                "event": "error",
                "message": "\n".join([message, *details.splitlines()[-1:]]),
                "details": details,
            }
        )

    def _deliver(self, reply: Message) -> None:
        if listener := self._listener:
            if reply["event"] in ("done", "error"):
                self._listener = None
            listener(reply)
