"""Ending what a child process left behind, wherever it moved. Linux only.

A process can leave its group and its session, but it hands its environment down. So each child
gets a mark there, and whatever carries the mark is the child's work.
"""

import os
import secrets
import signal
from contextlib import suppress
from pathlib import Path

MARK = "CAUCE_OWNER"

_PASSES = 5  # A process can fork between being found and being killed.


def new_owner() -> str:
    """The start of all the marks of one launcher."""
    return secrets.token_hex(8)


def new_mark(owner: str) -> str:
    return owner + secrets.token_hex(8)


def sweep(mark: str) -> None:
    """Kill every process that carries a mark that begins with `mark`."""
    needle = f"{MARK}={mark}".encode()
    for _ in range(_PASSES):
        found = False
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if int(folder.name) != os.getpid() and needle in (folder / "environ").read_bytes():
                    os.kill(int(folder.name), signal.SIGKILL)
                    found = True
        if not found:
            return
