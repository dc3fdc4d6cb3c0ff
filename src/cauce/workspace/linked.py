"""Copies that are git's own linked worktrees, for an agent with no sandbox."""

from pathlib import Path

from cauce.core.errors import StartError
from cauce.workspace.copies import Place, no_longer_a_worktree
from cauce.workspace.git import Git
from cauce.workspace.lease import locked
from cauce.workspace.untouched import fingerprint, is_untouched, seal_of

# Included only in cauce's worktrees, which git knows by their folders' names. The usual way,
# `extensions.worktreeConfig`, would change the format of the user's repository.
_INCLUDE_KEY = "includeIf.gitdir:./worktrees/cauce-*.path"
_INCLUDED_FILE = "cauce.gitconfig"
_INCLUDED = "[push]\ndefault = current\nautoSetupRemote = true\n[core]\nlogAllRefUpdates = true\n"


class LinkedWorktrees:
    """`Copies` that share the repository's objects and branches. `Worktrees` owns it."""

    def __init__(self, git: Git) -> None:
        self._git = git
        self._repository = git.common_dir

    async def check(self, base: str) -> None:
        return None

    async def make(self, place: Place, base: str | None) -> None:
        async with locked(self._repository):
            await self._configure()
            await self._unlink(place)
            if base:
                await self._git.output("branch", "--no-track", place.branch, base)
            await self._git.output("worktree", "add", "--quiet", str(place.path), place.branch)

    async def take_over(self, place: Place) -> None:
        if (place.path / ".git").is_dir():
            raise StartError(
                f"{place.path} is a sandbox's private clone, which is never opened outside one. "
                "Turn `sandbox` on again, or delete the folder to go on from its fetched branch."
            )
        if not self._seal(place).parent.is_dir():
            raise no_longer_a_worktree(place, self._git)

    async def seal(self, place: Place) -> None:
        self._seal(place).write_text(await fingerprint(self.git_in(place)))

    def is_sealed(self, place: Place) -> bool:
        return self._seal(place).exists()

    async def is_untouched(self, place: Place, base: str) -> bool:
        return await is_untouched(self._git, self._repository, place.path, place.branch, base)

    async def remove(self, place: Place, branch_too: bool) -> None:
        async with locked(self._repository):
            await self._unlink(place)
            if branch_too and await self._git.commit(f"refs/heads/{place.branch}"):
                await self._git.output("branch", "-D", place.branch)

    async def hand_back(self, place: Place) -> str:
        return ""  # Its commits are made there.

    def git_in(self, place: Place) -> Git:
        return self._git.worktree(place.path)

    def _seal(self, place: Place) -> Path:
        return seal_of(self._repository, place.path)

    async def _unlink(self, place: Place) -> None:
        if self._seal(place).parent.exists():
            await self._git.output("worktree", "remove", "--force", str(place.path))

    async def _configure(self) -> None:
        if not (included := self._repository / _INCLUDED_FILE).exists():
            included.write_text(_INCLUDED)
        if not (await self._git.run("config", "--local", "--get", _INCLUDE_KEY)).ok:
            await self._git.output("config", "--local", _INCLUDE_KEY, _INCLUDED_FILE)
