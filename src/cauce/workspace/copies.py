"""The contract of the two ways to give a conversation its own copy of a repository."""

from pathlib import Path
from typing import NamedTuple, Protocol

from cauce.core.errors import StartError
from cauce.workspace.git import Git


class Place(NamedTuple):
    """Where a copy is, and the branch that its work goes on."""

    path: Path
    branch: str


class Copies(Protocol):
    """Makes and removes copies of the user's repository. `Worktrees` says when, and names them."""

    async def check(self, base: str) -> None:
        """Raises if no copy could be made from that commit."""

    async def make(self, place: Place, base: str | None) -> None:
        """With a `base` the branch is new, and starts there. Else it is in the repository."""

    async def take_over(self, place: Place) -> None:
        """For a folder that is there, but is not sealed. Raises unless it can be used."""

    async def seal(self, place: Place) -> None:
        """Note that it is set up, and how it stands now."""

    def is_sealed(self, place: Place) -> bool: ...

    async def is_untouched(self, place: Place, base: str) -> bool:
        """Whether nothing has happened since it was sealed. In doubt, something has."""

    async def remove(self, place: Place, branch_too: bool) -> None: ...

    async def hand_back(self, place: Place) -> str:
        """Bring its commits to the user's repository. Returns what the room must be told."""

    def git_in(self, place: Place) -> Git: ...


def no_longer_a_worktree(place: Place, repository: Git) -> StartError:
    return StartError(
        f"{place.path} is no longer a worktree of {repository.cwd}. "
        "Save what you need from it, then delete it."
    )
