"""What the batch scripts share: their arguments, a backend to wait for, and true exit codes."""

import argparse
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import qt
import slicer

from palettelab.files import UserError
from palettelab.files.errors import explain
from PaletteSlicerLib.BackendClient import BackendClient, Listener, Message
from PaletteSlicerLib.Interpreter import Interpreter


def newParser(description: str | None, needsBackend: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    if needsBackend:
        parser.add_argument("--python", help="the backend's interpreter; by default the module's setting")
    return parser


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Slicer passes on the `--` that parts its own arguments from the script's."""
    return parser.parse_args([argument for argument in sys.argv[1:] if argument != "--"])


def interpreter(options: argparse.Namespace) -> Interpreter:
    return Interpreter(options.python) if options.python else Interpreter.fromSettings()


@contextmanager
def backend(options: argparse.Namespace) -> Iterator[BackendClient]:
    """A worker that warms up while the script loads its files, and is stopped afterwards."""
    client = BackendClient(interpreter(options))
    try:
        client.start()
        yield client
    finally:
        client.stop()


def waitFor(start: Callable[[Listener], None], onReply: Listener | None = None) -> Message:
    """Call `start` with a listener and return the `done` that it hears. An `error` is raised."""
    loop = qt.QEventLoop()
    endings: list[Message] = []

    def listen(reply: Message) -> None:
        if reply["event"] in ("done", "error"):
            endings.append(reply)
            loop.quit()
        elif onReply:
            onReply(reply)

    start(listen)
    if not endings:
        loop.exec_()
    if endings[0]["event"] == "error":
        raise UserError(endings[0]["message"])
    return endings[0]


def run(main: Callable[[], int | None]) -> None:
    """A script's last call. Slicer exits with what `main` returns, 2 for a user's mistake or 1 for ours."""
    try:
        code = main() or 0
    except SystemExit as stop:
        code = int(stop.code or 0)
    except Exception as error:
        message = explain(error)
        print(f"Error: {message}" if message else traceback.format_exc(), file=sys.stderr)
        code = 2 if message else 1
    slicer.util.exit(code)
