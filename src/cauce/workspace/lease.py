"""File locks that let several cauce processes share a repository and a folder of worktrees."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import msgspec

from cauce.core.state import State


class Lease:
    """A claim on a folder that no conversation has adopted yet. Whoever makes the folder holds it.

    It is a locked file, so a later process can tell when its holder has died.
    """

    def __init__(self, root: Path, name: str, entries: State) -> None:
        """`entries` are what a conversation would store in order to find the folder."""
        self._path = root / f"{name}.spare"
        self._file = self._path.open("ab", buffering=0)
        try:
            fcntl.flock(self._file, fcntl.LOCK_SH)
            self._file.write(msgspec.json.encode(entries))
        except OSError:
            self.end()
            raise

    def end(self) -> None:
        self._path.unlink(missing_ok=True)
        self._file.close()


def abandoned_leases(root: Path, prefix: str) -> Iterator[State]:
    """Those whose holder has died. Each is deleted once the caller asks for the next."""
    for path in root.glob(f"{prefix}-*.spare"):
        with suppress(OSError, msgspec.DecodeError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield msgspec.json.decode(file.read(), type=dict[str, str])
            path.unlink()


@contextmanager
def claimed(folder: Path, alone: bool) -> Iterator[bool]:
    """Whether the claim holds. Sessions share a folder, and who would remove it needs it alone."""
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            _lock(fd, alone)
        except BlockingIOError:
            yield False
        else:
            yield True
    finally:
        os.close(fd)


@asynccontextmanager
async def locked(path: Path, flags: int = 0, alone: bool = True) -> AsyncIterator[None]:
    """A lock across processes. git fails, and does not wait, when it meets one of its own."""
    fd = os.open(path, os.O_RDONLY | flags, 0o600)
    try:
        while True:
            try:
                _lock(fd, alone)
                break
            except BlockingIOError:
                await asyncio.sleep(0.02)
        yield
    finally:
        os.close(fd)


def _lock(fd: int, alone: bool) -> None:
    """Raises `BlockingIOError` rather than wait."""
    fcntl.flock(fd, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
