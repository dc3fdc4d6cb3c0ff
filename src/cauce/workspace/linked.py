"""Copies that are git's own linked worktrees, for an agent with no sandbox."""

from pathlib import Path

from cauce.core.errors import StartError
from cauce.workspace.copies import Copy, no_longer_a_worktree
from cauce.workspace.git import Git
from cauce.workspace.locks import locked
from cauce.workspace.untouched import fingerprint, is_untouched, seal_of

# Included only in cauce's worktrees, which git knows by their folders' names. The usual way,
# `extensions.worktreeConfig`, would change the format of the user's repository.
_INCLUDE_KEY = "includeIf.gitdir:./worktrees/cauce-*.path"
_INCLUDED_FILE = "cauce.gitconfig"
_INCLUDED = "[push]\ndefault = current\nautoSetupRemote = true\n[core]\nlogAllRefUpdates = true\n"


def opened_only_in_a_sandbox(copy: Copy) -> StartError:
    return StartError(
        f"{copy.path} is a sandbox's private clone, which is never opened outside one. "
        "Turn `sandbox` on again, or delete the folder to go on from its fetched branch."
    )


class LinkedWorktrees:
    """`Copies` that share the repository's objects and branches. `AgentCopies` owns it."""

    def __init__(self, git: Git) -> None:
        self._git = git
        self._repository = git.common_dir

    async def check(self, base: str) -> None:
        return None

    async def make(self, copy: Copy, base: str | None) -> None:
        async with locked(self._repository):
            await self._configure()
            await self._unlink(copy)
            if base:
                await self._git.output("branch", "--no-track", copy.branch, base)
            await self._git.output("worktree", "add", "--quiet", str(copy.path), copy.branch)

    async def take_over(self, copy: Copy) -> None:
        if (copy.path / ".git").is_dir():
            raise opened_only_in_a_sandbox(copy)
        if not self._seal(copy).parent.is_dir():
            raise no_longer_a_worktree(copy, self._git)

    async def seal(self, copy: Copy) -> None:
        self._seal(copy).write_text(await fingerprint(self.git_in(copy)))

    def unseal(self, copy: Copy) -> None:
        self._seal(copy).unlink(missing_ok=True)

    def is_sealed(self, copy: Copy) -> bool:
        return self._seal(copy).exists()

    async def is_untouched(self, copy: Copy, base: str) -> bool:
        return await is_untouched(self._git, copy.path, copy.branch, base)

    async def remove(self, copy: Copy, branch_too: bool) -> None:
        async with locked(self._repository):
            await self._unlink(copy)
            if branch_too and await self._git.branch_tip(copy.branch):
                await self._git.output("branch", "-D", copy.branch)

    async def hand_back(self, copy: Copy) -> str:
        return ""  # Its commits are made there.

    async def repair(self, copy: Copy) -> None:
        if copy.path.is_dir():
            async with locked(self._repository):
                await self._git.output("worktree", "repair", str(copy.path))

    def git_in(self, copy: Copy) -> Git:
        return self._git.worktree(copy.path)

    def _seal(self, copy: Copy) -> Path:
        return seal_of(self._repository, copy.path)

    async def _unlink(self, copy: Copy) -> None:
        if self._seal(copy).parent.exists():
            await self._git.output("worktree", "remove", "--force", str(copy.path))

    async def _configure(self) -> None:
        if not (included := self._repository / _INCLUDED_FILE).exists():
            included.write_text(_INCLUDED)
        if not (await self._git.run("config", "--local", "--get", _INCLUDE_KEY)).ok:
            await self._git.output("config", "--local", _INCLUDE_KEY, _INCLUDED_FILE)
