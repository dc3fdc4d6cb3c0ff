"""Copies that are private clones, for an agent in a sandbox.

A clone's config, hooks and files are all the agent's to write. So every git that opens a clone runs
in the sandbox, and the user's repository takes only objects from it, which it checks.
"""

import asyncio
import os
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cauce.core.errors import StartError
from cauce.output.fences import code_span, literal
from cauce.sandbox.launcher import SandboxLauncher
from cauce.workspace.copies import Place
from cauce.workspace.git import Git
from cauce.workspace.lease import locked
from cauce.workspace.removal import remove_folder
from cauce.workspace.seed import BASE_REF, Seed
from cauce.workspace.untouched import stamps

_FETCH_ONLY = (
    *("-q", "--no-tags", "--no-prune", "--no-recurse-submodules", "--no-write-fetch-head"),
    "--no-auto-gc",
)
_HOLDS_WORK = "it began as a linked worktree"
"""A seal that no fingerprint matches."""


class PrivateClones:
    """`Copies` that share nothing with the repository. `Worktrees` owns it."""

    def __init__(self, git: Git, seed: Path, sandbox: SandboxLauncher) -> None:
        self._git = git
        self._seed = Seed(git, seed)
        self._sandbox = sandbox

    async def make(self, place: Place, base: str | None) -> None:
        """It is made under another name, so that a folder under its own is always whole."""
        _seal(place).unlink(missing_ok=True)
        await self._forget_worktree(place)
        commit = base or await self._git.commit(f"refs/heads/{place.branch}")
        unfinished = await self._begin(place, str(commit))
        git = replace(self.git_in(unfinished), is_new=True)
        await git.output("checkout", "-q", "-b", place.branch, BASE_REF)
        unfinished.path.rename(place.path)

    async def take_over(self, place: Place) -> None:
        """A linked worktree becomes a clone where it stands, so that paths into it stay right.

        The repository forgets it last. Until then, a move that was cut short is made again.
        """
        linked = self._git.worktree(place.path)
        if not linked.git_dir.is_dir():
            if (place.path / ".git").is_dir():
                return
            raise StartError(
                f"{place.path} is no longer a worktree of {self._git.cwd}. "
                "Save what you need from it, then delete it."
            )
        head = await self._git.commit(f"worktrees/{place.path.name}/HEAD")
        if head is None:
            raise StartError(f"{place.path} has no commit checked out. Check one out there.")
        unfinished = await self._begin(place, head)
        if (git_dir := place.path / ".git").is_symlink() or not git_dir.is_dir():
            git_dir.unlink(missing_ok=True)
        await remove_folder(git_dir)
        (unfinished.path / ".git").rename(git_dir)
        unfinished.path.rmdir()
        git = self.git_in(place)
        await git.output("symbolic-ref", "HEAD", f"refs/heads/{place.branch}")
        await git.output("reset", "-q", BASE_REF)
        if (linked.git_dir / "cauce-fingerprint").exists():  # Else `setup` has yet to run.
            _seal(place).write_text(_HOLDS_WORK)
        await self._git.output("update-ref", _fetched_ref(place), head)
        await self._forget_worktree(place)

    async def seal(self, place: Place) -> None:
        _seal(place).write_text(await asyncio.to_thread(_fingerprint, place.path))

    def is_sealed(self, place: Place) -> bool:
        return _seal(place).exists() and not self._git.worktree(place.path).git_dir.exists()

    async def is_untouched(self, place: Place, base: str) -> bool:
        if await self._git.commit(f"refs/heads/{place.branch}") not in (None, base):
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
                await self._git.output("update-ref", "-d", _fetched_ref(place))
        await remove_folder(_unfinished(place).path)
        await remove_folder(place.path)
        _seal(place).unlink(missing_ok=True)

    async def hand_back(self, place: Place) -> str:
        try:
            before = await self._git.commit(_fetched_ref(place))
            tip = await self._fetch(place, before)
            async with locked(self._git.common_dir):
                obstacle = await self._move_branch(place, before, tip)
        except (StartError, OSError) as error:
            return f"⚠ The clone's commits were not fetched: {literal(str(error))}"
        if not obstacle or tip == before:
            return ""
        return (
            f"⚠ {code_span(place.branch)} {obstacle}, so it was left as it is. "
            f"The agent's commits are at {code_span(_fetched_ref(place))}."
        )

    def git_in(self, place: Place) -> Git:
        git_dir, launcher = place.path / ".git", self._sandbox.sharing(place.path)
        return Git(git_dir, git_dir, place.path, place.path, self._git.env, launcher)

    async def _begin(self, place: Place, commit: str) -> Place:
        unfinished = _unfinished(place)
        await remove_folder(unfinished.path)
        unfinished.path.mkdir()
        await self._seed.copy(commit, unfinished.path / ".git")
        return unfinished

    async def _fetch(self, place: Place, before: str | None) -> str:
        """The branch that is checked out, since an agent may rename its own or begin another."""
        head = await self.git_in(place).output("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
        commit, _, name = os.fsdecode(head).strip().partition("\n")
        is_detached = name == "HEAD"  # As in the middle of a rebase.
        if before and commit == before and not is_detached:
            return before
        source = f"refs/heads/{place.branch}" if is_detached else "HEAD"
        sandbox = self._sandbox.showing(place.path)
        server = shlex.join(sandbox.command_line(["git", "upload-pack"], self._git.env))
        await self._git.with_settings("fetch.fsckObjects=true").output(
            "fetch",
            *_FETCH_ONLY,
            f"--upload-pack={server}",
            str(place.path),
            f"+{source}:{_fetched_ref(place)}",
        )
        if tip := await self._git.commit(_fetched_ref(place)):
            return tip
        raise StartError("its branch is not at a commit.")

    async def _move_branch(self, place: Place, before: str | None, tip: str) -> str:
        """Returns why it stays where it is, if it does."""
        theirs = await self._git.commit(f"refs/heads/{place.branch}")
        if theirs == tip:
            return ""
        if theirs and theirs != before and not await self._git.is_ancestor(theirs, tip):
            return "has commits in your repository that the clone lacks"
        moved = await self._git.run("branch", "--force", "--no-track", place.branch, tip)
        return "" if moved.ok else "is checked out or locked in your repository"

    async def _forget_worktree(self, place: Place) -> None:
        """Remove the repository's record of a linked worktree in that place."""
        await remove_folder(self._git.worktree(place.path).git_dir)


def _fetched_ref(place: Place) -> str:
    """What was last fetched. The branch follows it, unless the user has taken the branch up."""
    return f"refs/cauce/fetched/{place.branch.removeprefix('cauce/')}"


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
