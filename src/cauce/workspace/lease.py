"""Marks the folders that were made ahead, so that those of a process which died are found."""

import fcntl
from collections.abc import Iterator
from contextlib import suppress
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
    """The entries of each lease whose holder has died. It is deleted when the caller reads on."""
    for path in root.glob(f"{prefix}-*.spare"):
        with suppress(OSError, msgspec.DecodeError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield msgspec.json.decode(file.read(), type=dict[str, str])
            path.unlink()
