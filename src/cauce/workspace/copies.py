"""The contract of the two ways to give a conversation its own copy of a repository."""

from pathlib import Path
from typing import NamedTuple, Protocol

from cauce.core.errors import StartError
from cauce.workspace.git import Git


class Copy(NamedTuple):
    """Where a copy is, and the branch that its work goes on."""

    path: Path
    branch: str


class Copies(Protocol):
    """Makes and removes copies of the user's repository. `AgentCopies` names them."""

    async def check(self, base: str) -> None:
        """Raises if no copy could be made from that commit."""

    async def make(self, copy: Copy, base: str | None) -> None:
        """With a `base` the branch is new, and starts there. Else it is in the repository."""

    async def take_over(self, copy: Copy) -> None:
        """Make a folder usable that is there but is not sealed. Raises if it cannot be."""

    async def seal(self, copy: Copy) -> None:
        """Store its fingerprint. That marks it as set up, and later tells if it was touched."""

    def unseal(self, copy: Copy) -> None: ...

    def is_sealed(self, copy: Copy) -> bool: ...

    async def is_untouched(self, copy: Copy, base: str) -> bool:
        """Whether nothing has happened since it was sealed. In doubt, something has."""

    async def remove(self, copy: Copy, branch_too: bool) -> None: ...

    async def hand_back(self, copy: Copy) -> str:
        """Bring its commits to the user's repository. Returns what the room must be told."""

    async def repair(self, copy: Copy) -> None:
        """Link it to its repository again, after that has moved."""

    def git_in(self, copy: Copy) -> Git: ...


def no_longer_a_worktree(copy: Copy, repository: Git) -> StartError:
    return StartError(
        f"{copy.path} is no longer a worktree of {repository.cwd}. "
        "Save what you need from it, then delete it."
    )
