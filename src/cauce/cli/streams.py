"""The standard streams, where a shell has made them pipes or files, or has closed them."""

import array
import fcntl
import os
import select
import stat
import sys
import termios
from collections.abc import Iterator
from contextlib import contextmanager


def tell(line: str) -> None:
    """On standard error, so that it stays out of what a script reads."""
    print(line, file=sys.stderr, flush=True)


def at_keyboard() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def input_may_hold_something() -> bool:
    """Whether standard input is a pipe or file that is not known to be empty. It reads nothing."""
    descriptor = sys.stdin.fileno()
    status = os.fstat(descriptor)
    if stat.S_ISREG(status.st_mode):
        return status.st_size > os.lseek(descriptor, 0, os.SEEK_CUR)
    if not stat.S_ISFIFO(status.st_mode):
        return False
    ready, _, _ = select.select([descriptor], [], [], 0)
    if not ready:
        return True  # It is empty so far, but its writer is still there.
    waiting = array.array("i", [0])
    fcntl.ioctl(descriptor, termios.FIONREAD, waiting)
    return waiting[0] > 0


@contextmanager
def closed_pipes_end_quietly() -> Iterator[None]:
    """A reader that leaves early, as `head` does, ends the command with 1 and no message."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # As after `<&-`.
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115, PTH123
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes both once more as it exits, and would complain then.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, sys.stdout.fileno())
        os.dup2(nowhere, sys.stderr.fileno())
        sys.exit(1)
