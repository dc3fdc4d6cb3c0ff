"""The contract of the place where an agent works."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

from cauce.core.errors import CauceError
from cauce.core.processes import Sandbox
from cauce.core.removal import IF_UNUSED, Removal
from cauce.core.session import Changes
from cauce.core.state import WORKDIR, State, WorktreeRecord
from cauce.core.work import Comparison
from cauce.workspace.branch import Branch
from cauce.workspace.snapshots import Snapshots


@dataclass(frozen=True)
class Checkout:
    """The folder in which one conversation works."""

    path: Path
    state: dict[str, str] = field(default_factory=dict)
    """What the conversation must store, to be given the same folder again."""
    provisional: bool = field(default=False, compare=False)
    """No stored conversation leads to it yet, so it must be adopted or released."""
    notice: str = field(default="", compare=False)
    """What the room must be told about it."""


class Untracked(CauceError):
    """git cannot tell what has changed in a folder."""


class Workspace(ABC):
    """Gives each conversation its folder. An agent has one, for as long as it lives."""

    is_slow_to_acquire = False
    """If so, a service keeps a checkout ready, whatever the model."""

    @abstractmethod
    async def acquire(self, state: State, sandbox: Sandbox | None = None) -> Checkout:
        """The folder that `state` leads to, made and set up if need be.

        `sandbox` is the conversation's own, if it has one. `setup` runs in it.
        """

    @abstractmethod
    async def changes(self, state: State, since: float, path: str = "") -> Changes:
        """What a conversation that began at `since` has changed, in all or under `path`."""

    @abstractmethod
    async def snapshots(self, checkout: Checkout) -> Snapshots:
        """Raises if the folder cannot be recorded."""

    @abstractmethod
    def holds(self, state: State) -> bool:
        """False if the conversation began in another place, which is still there."""

    async def compare(self, state: State, between: Comparison, path: str) -> Changes:
        """Compare two trees of a race's attempt, which only a private clone can hold."""
        raise CauceError("That attempt's folder is gone.")

    def adopt(self, checkout: Checkout) -> None:
        """Keep a provisional checkout for good, as its state is stored now."""
        return None

    def own_branch(self, checkout: Checkout) -> str:
        """The name of its branch. Empty unless the folder is this conversation's alone."""
        return ""

    async def branch(self, checkout: Checkout) -> Branch | None:
        """None if the work is on no branch of its own."""
        return None

    async def branch_name(self, state: State) -> str:
        """The branch that the conversation works on. Empty if there is none, or none yet."""
        return WorktreeRecord.read(state).branch

    async def after_turn(self, checkout: Checkout) -> str:
        """Returns what the room must be told, if anything."""
        return ""

    async def still_suits(self, provisional: Checkout, state: State) -> bool:
        """Whether a checkout made ahead is what `acquire` would make for `state` now."""
        return True

    async def release(self, state: State, removal: Removal = IF_UNUSED) -> list[str]:
        """Remove the conversation's folder as `removal` says. Returns the branches that stay."""
        return []

    def elsewhere(self, state: State) -> str | None:
        """The folder in which the conversation began, if that is not of this workspace."""
        if self.holds(state):
            return None
        return WORKDIR.read(state) or WorktreeRecord.read(state).repository

    def refuse_if_elsewhere(self, state: State) -> None:
        """The rules in force are for this folder, and the conversation is about that one."""
        if folder := self.elsewhere(state):
            raise CauceError(
                f"This conversation began in {folder}, and stays with that folder. The agent now "
                "works in another, so nothing was done. /new starts a conversation there."
            )


def is_same_or_gone(stored: str, ours: Path) -> bool:
    """Whether a stored path leads to `ours`, or to no folder at all."""
    return not stored or not Path(stored).is_dir() or Path(stored).resolve() == ours
