"""The error that users can fix, and help for wording it."""

import errno
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL = ".partial-"
"""How the name of unfinished work begins. Messages leave such folders out."""
_CAUSES = {
    errno.ENOSPC: "the disk is full. Make room, then try again.",
    errno.EDQUOT: "your disk quota is used up. Make room, then try again.",
    errno.EFBIG: "a file has passed the largest size that this disk or account allows.",
    errno.EROFS: "this place is read-only. Choose a folder that you can write to.",
    errno.EACCES: "permission denied. It is read-only, another user's, or open in another program.",
}
# As torch on each system, C++, CUDA's libraries and ITK word it.
_NO_MEMORY = re.compile(
    r"DefaultCPUAllocator|bad.alloc|ALLOC_FAILED|out of memory|(Cannot|Failed to) allocate memory"
)


class UserError(ValueError):
    """A mistake in the input. The message names the file and the cause, and is shown without a traceback."""


def require_file(path: Path) -> None:
    if not path.is_file():
        raise UserError(f"{path}: {'this is a folder, not a file' if path.is_dir() else 'no such file'}.")


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence with the choice nearest to a mistyped name, or with all of them."""
    from difflib import get_close_matches

    known = {choice.casefold(): choice for choice in choices}
    if nearest := get_close_matches(name.casefold(), known, n=1):
        return f"Did you mean '{known[nearest[0]]}'?"
    return f"Choose from: {', '.join(known.values())}."


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Blame `path` for a failed write that names no file, as on a full disk."""
    try:
        yield
    except Exception as error:
        if (refusal := _from_system(error)) and not refusal.filename:
            raise OSError(refusal.errno, refusal.strerror, str(path)) from error
        raise


def explain(error: BaseException) -> str | None:
    """The message for a failure that the user can mend; None for one that is a fault of the program."""
    # A reader that runs out of memory may take its file for damaged.
    if lack := next(filter(_is_lack_of_memory, (error, error.__context__)), None):
        if re.search("CUDA|CUBLAS|CUDNN", str(lack)):
            return "Out of memory on the GPU. Close what else uses it, or use a smaller budget or the CPU."
        return "Out of memory. Close other programs, or use a smaller scan or budget."
    if isinstance(error, UserError):
        return str(error)
    if refusal := _from_system(error):
        cause = _CAUSES.get(refusal.errno or 0, f"{refusal.strerror}.")
        if not (path := refusal.filename2 or refusal.filename):
            return cause[0].upper() + cause[1:]
        shown = Path(str(path).partition(PARTIAL)[0]) if refusal.errno in _CAUSES else path
        return f"{shown}: {cause}"
    return None


def _from_system(error: BaseException) -> OSError | None:
    """The system's own error, which NumPy and safetensors pass on only as text."""
    if isinstance(error, OSError) and error.strerror:
        return error
    if isinstance(error, OSError) and re.fullmatch(r"\d+ requested and \d+ written", str(error)):
        return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if os.name == "posix" and (found := re.search(r"(?:\(os error |Os \{ code: )(\d+)", str(error))):
        return OSError(int(found[1]), os.strerror(int(found[1])))
    return None


def _is_lack_of_memory(error: BaseException | None) -> bool:
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    return isinstance(error, RuntimeError) and bool(_NO_MEMORY.search(str(error)))
