"""Keeps two cauce processes from working on one conversation at once."""

import asyncio
import fcntl
import zlib
from pathlib import Path

_LOOK_AGAIN_SECS = 0.1


class Claims:
    """A lock on one byte of a file for each conversation, so that all take one descriptor.

    A `Database` owns it. The locks belong to the process, and end with it.
    """

    def __init__(self, file: Path) -> None:
        file.touch(mode=0o600)
        self._file = file.open("ab")

    def try_to_take(self, conversation: str) -> bool:
        try:
            self._lock(conversation, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):  # POSIX allows either.
            return False
        return True

    async def take(self, conversation: str) -> None:
        while not self.try_to_take(conversation):
            await asyncio.sleep(_LOOK_AGAIN_SECS)

    def give_back(self, conversation: str) -> None:
        self._lock(conversation, fcntl.LOCK_UN)

    def close(self) -> None:
        self._file.close()

    def _lock(self, conversation: str, how: int) -> None:
        fcntl.lockf(self._file, how, 1, zlib.crc32(conversation.encode()))
