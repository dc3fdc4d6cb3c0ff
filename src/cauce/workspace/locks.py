"""File locks that let several cauce processes share a repository and a folder of worktrees."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path


@contextmanager
def claimed(folder: Path, alone: bool) -> Iterator[bool]:
    """Try to lock a folder without waiting, and say whether that worked.

    Sessions share the lock. Whoever would remove the folder needs it `alone`.
    """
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
    """Wait for a lock across processes. git would fail, and not wait, at one of its own."""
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
