"""A worktree that no conversation has adopted yet. If its process dies, a later one removes it."""

import fcntl
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec

from cauce.core.errors import StartError
from cauce.workspace.worktrees import Worktrees


class Lease:
    def __init__(self, worktrees: Worktrees, state: dict[str, str]) -> None:
        self.state = state
        self._worktrees = worktrees
        self._path = worktrees.root / f"{Path(state['worktree_branch']).name}.spare"
        self._file = self._path.open("ab")
        fcntl.flock(self._file, fcntl.LOCK_SH)
        self._file.truncate(0)
        self._file.write(msgspec.json.encode(state))
        self._file.flush()

    @classmethod
    async def take(cls, worktrees: Worktrees, state: dict[str, str]) -> Self:
        try:
            return cls(worktrees, state)
        except OSError as error:
            await worktrees.release(state)
            raise StartError(f"cannot write in {worktrees.root}: {error.strerror}.") from None

    def adopted(self) -> None:
        self._path.unlink(missing_ok=True)
        self._file.close()

    async def give_up(self) -> None:
        await self._worktrees.release(self.state)
        self.adopted()


async def reclaim(worktrees: Worktrees) -> None:
    for path in worktrees.root.glob(f"{worktrees.prefix}-*.spare"):
        with suppress(OSError, msgspec.DecodeError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            await worktrees.release(msgspec.json.decode(file.read(), type=dict[str, str]))
            path.unlink()
