"""Work in a forked copy of the test's process, which has torch loaded already, under a real fault."""

import ctypes
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from palettelab.cli import main

_NEW_USER, _NEW_MOUNTS, _READ_ONLY, _REMOUNT = 0x10000000, 0x20000, 1, 32
_NOT_ALLOWED = 77


def command(*arguments):
    def run():
        sys.argv = ["palettelab", *map(str, arguments)]
        main()

    return run


def in_child(*steps, seconds=300):
    """Call each step, until it is killed after `seconds`, and return the exit code with what was printed."""
    with tempfile.TemporaryFile("w+", buffering=1, encoding="utf-8") as printed:
        if (pid := os.fork()) == 0:
            code = 1
            try:
                sys.stdout = sys.stderr = printed
                for step in steps:
                    step()
                code = 0
            except SystemExit as stop:
                code = stop.code or 0
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(code)
        deadline = time.monotonic() + seconds
        while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
            if time.monotonic() > deadline:
                os.kill(pid, signal.SIGKILL)
            time.sleep(0.001)
        printed.seek(0)
        run = SimpleNamespace(code=os.waitstatus_to_exitcode(ended[1]), text=printed.read())
    if run.code == _NOT_ALLOWED:
        pytest.skip("this system allows no private user namespace")
    run.last = run.text.strip().rpartition("\n")[2]
    return run


def on_each_change(call):
    """Call with a running number before each file is written, made, renamed or removed."""
    numbers = count(1)

    def watch(event, arguments):
        writing = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if writing or event in ("os.rename", "os.mkdir", "os.remove", "os.rmdir"):
            call(next(numbers))

    sys.addaudithook(watch)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def killed_at_change(number):
    return lambda: on_each_change(lambda now: now == number and die())


def _unshare(flags):
    assert len(list(Path("/proc/self/task").iterdir())) == 1, "only a process of one thread may"
    if ctypes.CDLL(None).unshare(flags):
        sys.exit(_NOT_ALLOWED)


def unprivileged():
    """Even root then has only the owner's rights to its files."""
    if os.geteuid() == 0:
        _unshare(_NEW_USER)


def small_disk(folder, kilobytes, read_only=False):
    """A file system at `folder` that only the child sees."""

    def mount():
        system, user, group = ctypes.CDLL(None), os.geteuid(), os.getegid()
        folder.mkdir(exist_ok=True)
        try:
            _unshare(_NEW_USER | _NEW_MOUNTS)
            for name, text in (
                ("setgroups", "deny"),
                ("uid_map", f"0 {user} 1"),
                ("gid_map", f"0 {group} 1"),
            ):
                Path("/proc/self", name).write_text(text)
            flags = ctypes.c_ulong(_READ_ONLY * read_only)
            if system.mount(b"none", bytes(folder), b"tmpfs", flags, b"size=%dk" % kilobytes):
                raise OSError
        except OSError:
            sys.exit(_NOT_ALLOWED)

    return mount


def make_room(folder):
    """Let a `small_disk` grow."""
    flags = ctypes.c_ulong(_REMOUNT)
    assert ctypes.CDLL(None).mount(b"none", bytes(folder), b"tmpfs", flags, b"size=100m") == 0


def little_memory(megabytes):
    """Only so much more than the child has now."""

    def limit():
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 2**20,) * 2)

    return limit
