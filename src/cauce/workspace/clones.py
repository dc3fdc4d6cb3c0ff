"""Copies that are private clones, for an agent in a sandbox.

A clone's config, hooks and files are all the agent's to write. So every git that opens a clone runs
in the sandbox, and the user's repository takes only objects from it, which it checks.
"""

import asyncio
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cauce.core.errors import StartError
from cauce.output.fences import literal
from cauce.sandbox.launcher import SandboxLauncher
from cauce.workspace.copies import Place, no_longer_a_worktree
from cauce.workspace.git import Git
from cauce.workspace.hand_back import Fetched
from cauce.workspace.lease import locked
from cauce.workspace.removal import remove_folder
from cauce.workspace.seed import BASE_REF, Seed, refuse_partial_clone
from cauce.workspace.untouched import seal_of, stamps

FETCH_SECONDS = 120.0
_UNDER_WAY = ("rebase-merge", "rebase-apply", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_HOLDS_WORK = "it began as a linked worktree"
"""A seal that no fingerprint matches."""


class PrivateClones:
    """`Copies` that share nothing with the repository. `Worktrees` owns it."""

    def __init__(self, git: Git, seed: Path, sandbox: SandboxLauncher) -> None:
        self._git = git
        self._seed = Seed(git, seed)
        self._sandbox = sandbox

    async def check(self, base: str) -> None:
        await refuse_partial_clone(self._git, base)

    async def make(self, place: Place, base: str | None) -> None:
        """It is made under another name, so that a folder under its own is always whole."""
        _seal(place).unlink(missing_ok=True)
        await self._forget_worktree(place)
        unfinished = await self._begin(place, base or await self._latest_commit(place))
        git = replace(self.git_in(unfinished), is_new=True)
        await git.output("checkout", "-q", "-b", place.branch, BASE_REF)
        unfinished.path.rename(place.path)

    async def take_over(self, place: Place) -> None:
        linked = self._git.worktree(place.path)
        if linked.git_dir.is_dir():
            await _refuse_if_not_whole(linked)
            await self._convert(place, linked)
        elif not (place.path / ".git").is_dir():
            raise no_longer_a_worktree(place, self._git)

    async def seal(self, place: Place) -> None:
        _seal(place).write_text(await asyncio.to_thread(_fingerprint, place.path))

    def is_sealed(self, place: Place) -> bool:
        return _seal(place).exists() and not self._git.worktree(place.path).git_dir.exists()

    async def is_untouched(self, place: Place, base: str) -> bool:
        commits = [*(await Fetched(self._git, place).commits()).values()]
        commits.append(await self._git.commit(f"refs/heads/{place.branch}") or base)
        if set(commits) != {base}:
            return False
        if not place.path.exists():
            return not self._git.worktree(place.path).git_dir.exists()
        if not self.is_sealed(place):
            return False
        return _seal(place).read_text() == await asyncio.to_thread(_fingerprint, place.path)

    async def remove(self, place: Place, branch_too: bool) -> None:
        await self._forget_worktree(place)
        if branch_too:
            async with locked(self._git.common_dir):
                if await self._git.commit(f"refs/heads/{place.branch}"):
                    await self._git.output("branch", "-D", place.branch)
                await Fetched(self._git, place).forget()
        await remove_folder(_unfinished(place).path)
        await remove_folder(place.path)
        _seal(place).unlink(missing_ok=True)

    async def hand_back(self, place: Place) -> str:
        try:
            async with asyncio.timeout(FETCH_SECONDS):
                notices = await Fetched(self._git, place).update(self.git_in(place), self._sandbox)
        except (StartError, OSError) as error:
            why = literal(str(error)) or f"it took over {FETCH_SECONDS:g} s."
            notices = [f"The clone's commits were not fetched: {why}"]
        return "\n\n".join(f"⚠ {notice}" for notice in notices)

    def git_in(self, place: Place) -> Git:
        git_dir, launcher = place.path / ".git", self._sandbox.sharing(place.path)
        return Git(git_dir, git_dir, place.path, place.path, self._git.env, launcher)

    async def _begin(self, place: Place, commit: str) -> Place:
        unfinished = _unfinished(place)
        await remove_folder(unfinished.path)
        unfinished.path.mkdir()
        await self._seed.copy(commit, unfinished.path / ".git")
        return unfinished

    async def _latest_commit(self, place: Place) -> str:
        """The branch may have been left behind, such as while the user had it checked out."""
        branch = f"refs/heads/{place.branch}"
        later = await Fetched(self._git, place).commits(f"--contains={branch}")
        return next(iter(later.values()), None) or str(await self._git.commit(branch))

    async def _convert(self, place: Place, linked: Git) -> None:
        """A linked worktree becomes a clone where it stands, so that paths into it stay right.

        The repository forgets it last. Until then, a move that was cut short is made again.
        """
        checked_out = await linked.output("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
        head, name = os.fsdecode(checked_out).split()
        own = await self._git.commit(f"refs/heads/{place.branch}") or head
        unfinished = await self._begin(place, own)
        await self._seed.add(head, unfinished.path / ".git")
        if (git_dir := place.path / ".git").is_symlink() or not git_dir.is_dir():
            git_dir.unlink(missing_ok=True)
        await remove_folder(git_dir)
        (unfinished.path / ".git").rename(git_dir)
        unfinished.path.rmdir()
        git = replace(self.git_in(place), is_new=True)
        await git.output("update-ref", f"refs/heads/{place.branch}", own)
        await git.output("update-ref", "--no-deref", name, head)
        if name != "HEAD":
            await git.output("symbolic-ref", "HEAD", name)
        await git.output("reset", "-q")
        if seal_of(self._git.common_dir, place.path).exists():  # Else `setup` has yet to run.
            _seal(place).write_text(_HOLDS_WORK)
        await Fetched(self._git, place).note(own)
        await self._forget_worktree(place)

    async def _forget_worktree(self, place: Place) -> None:
        """Remove the repository's record of a linked worktree in that place."""
        await remove_folder(self._git.worktree(place.path).git_dir)


async def _refuse_if_not_whole(linked: Git) -> None:
    """A worktree is left as it is if a clone would lack some of it."""
    unfiltered = (":(exclude,attr:!filter).", ":(exclude,attr:-filter).")
    if (linked.git_dir / "modules").exists():
        obstacle = "has submodules, whose commits"
    elif any((linked.git_dir / name).exists() for name in _UNDER_WAY):
        obstacle = "is in the middle of a rebase or a merge, which"
    elif await linked.output("ls-files", "--", ".", *unfiltered):
        obstacle = "has files of Git LFS, git-crypt or the like, whose filter"
    else:
        return
    raise StartError(
        f"This conversation's worktree, {linked.cwd}, {obstacle} a sandbox's clone would lack. So "
        "nothing was done. Finish the work there without `sandbox`, or start anew with /new."
    )


def _seal(place: Place) -> Path:
    return place.path.with_suffix(".seal")


def _unfinished(place: Place) -> Place:
    return Place(place.path.with_suffix(".new"), place.branch)


def _fingerprint(clone: Path) -> str:
    return stamps(_files_in(clone)).hex()


def _files_in(clone: Path) -> Iterator[Path]:
    """All but the index, which git writes when it only looks."""
    index = clone / ".git/index"
    for folder, folders, files in os.walk(clone):
        folders.sort()
        links = [name for name in folders if Path(folder, name).is_symlink()]
        paths = (Path(folder, name) for name in sorted([*files, *links]))
        yield from (path for path in paths if path != index)
