"""Copies that are private clones, for an agent in a sandbox.

A clone's config, hooks and files are all the agent's to write. So every git that opens a clone runs
in the sandbox, and the user's repository takes only objects from it, which it checks.
"""

import asyncio
import os
from collections.abc import Iterator
from pathlib import Path

from cauce.core.errors import StartError
from cauce.output.fences import literal
from cauce.sandbox.launcher import SandboxLauncher
from cauce.workspace.copies import Copy, no_longer_a_worktree
from cauce.workspace.git import UNDER_WAY, Git
from cauce.workspace.hand_back import Fetched
from cauce.workspace.locks import locked
from cauce.workspace.removal import remove_folder
from cauce.workspace.seed import BASE_REF, Seed, refuse_partial_clone
from cauce.workspace.untouched import seal_of, stamps

FETCH_SECONDS = 120.0
_HOLDS_WORK = "it began with work in it"
"""A seal that no fingerprint matches."""
_WRITTEN_BY_READERS = (".git/index", ".git/opencode")
"""No sign of work: `git status` refreshes the index, and OpenCode notes an id when it starts."""


class PrivateClones:
    """`Copies` that share nothing with the repository. `AgentCopies` owns it."""

    def __init__(self, git: Git, seed: Path, sandbox: SandboxLauncher) -> None:
        self._git = git
        self._seed = Seed(git, seed)
        self._sandbox = sandbox

    async def check(self, base: str) -> None:
        await refuse_partial_clone(self._git, base)

    async def make(self, copy: Copy, base: str | None) -> None:
        """It is made under another name, so that a folder under its own is always whole."""
        _seal(copy).unlink(missing_ok=True)
        await self._forget_worktree(copy)
        unfinished = await self._begin(copy, base or await self._latest_commit(copy))
        git = self.git_in(unfinished).as_new()
        await git.output("checkout", "-q", "-b", copy.branch, BASE_REF)
        unfinished.path.rename(copy.path)

    async def take_over(self, copy: Copy) -> None:
        linked = self._git.worktree(copy.path)
        if linked.git_dir.is_dir():
            await _refuse_if_not_whole(linked)
            await self._convert(copy, linked)
        elif not (copy.path / ".git").is_dir():
            raise no_longer_a_worktree(copy, self._git)

    async def seal(self, copy: Copy) -> None:
        _seal(copy).write_text(await asyncio.to_thread(_fingerprint, copy.path))

    def note_work(self, copy: Copy) -> None:
        """It was sealed with work in it, so it must never pass for untouched."""
        _seal(copy).write_text(_HOLDS_WORK)

    def unseal(self, copy: Copy) -> None:
        _seal(copy).unlink(missing_ok=True)

    def is_sealed(self, copy: Copy) -> bool:
        return _seal(copy).exists() and not self._worktree_record(copy).exists()

    async def is_untouched(self, copy: Copy, base: str) -> bool:
        commits = [*(await Fetched(self._git, copy).commits()).values()]
        commits.append(await self._git.branch_tip(copy.branch) or base)
        if set(commits) != {base}:
            return False
        if not copy.path.exists():
            return not self._worktree_record(copy).exists()
        if not self.is_sealed(copy):
            return False
        return _seal(copy).read_text() == await asyncio.to_thread(_fingerprint, copy.path)

    async def remove(self, copy: Copy, branch_too: bool) -> None:
        await self._forget_worktree(copy)
        if branch_too:
            async with locked(self._git.common_dir):
                if tip := await self._git.branch_tip(copy.branch):
                    await self._git.output("branch", "-D", copy.branch)
                    await Fetched(self._git, copy).forget(f"--merged={tip}")
        await remove_folder(_unfinished(copy).path)
        await remove_folder(copy.path)
        _seal(copy).unlink(missing_ok=True)

    async def hand_back(self, copy: Copy) -> str:
        try:
            async with asyncio.timeout(FETCH_SECONDS):
                notices = await Fetched(self._git, copy).update(self.git_in(copy), self._sandbox)
        except (StartError, OSError) as error:
            why = literal(str(error)) or f"it took over {FETCH_SECONDS:g} s."
            notices = [f"The clone's commits were not fetched: {why}"]
        return "\n\n".join(f"⚠ {notice}" for notice in notices)

    async def repair(self, copy: Copy) -> None:
        return None  # A clone does not know where the repository is.

    def git_in(self, copy: Copy) -> Git:
        git_dir, launcher = copy.path / ".git", self._sandbox.sharing(copy.path)
        return Git(git_dir, git_dir, copy.path, copy.path, self._git.env, launcher)

    async def _begin(self, copy: Copy, commit: str) -> Copy:
        unfinished = _unfinished(copy)
        await remove_folder(unfinished.path)
        unfinished.path.mkdir()
        await self._seed.copy(commit, unfinished.path / ".git")
        return unfinished

    async def _latest_commit(self, copy: Copy) -> str:
        """The last one fetched. The branch may lag behind, as when the user had it checked out."""
        branch = f"refs/heads/{copy.branch}"
        later = await Fetched(self._git, copy).commits(f"--contains={branch}")
        return next(iter(later.values()), None) or str(await self._git.commit(branch))

    async def _convert(self, copy: Copy, linked: Git) -> None:
        """A linked worktree becomes a clone where it stands, so that paths into it stay right.

        The repository forgets it last. Until then, a move that was cut short is made again.
        """
        checked_out = await linked.output("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
        head, name = os.fsdecode(checked_out).split()
        own = await self._git.branch_tip(copy.branch) or head
        unfinished = await self._begin(copy, own)
        await self._seed.add(head, unfinished.path / ".git")
        if (git_dir := copy.path / ".git").is_symlink() or not git_dir.is_dir():
            git_dir.unlink(missing_ok=True)
        await remove_folder(git_dir)
        (unfinished.path / ".git").rename(git_dir)
        unfinished.path.rmdir()
        git = self.git_in(copy).as_new()
        await git.output("update-ref", f"refs/heads/{copy.branch}", own)
        await git.output("update-ref", "--no-deref", name, head)
        if name != "HEAD":  # Else it was detached.
            await git.output("symbolic-ref", "HEAD", name)
        await git.output("reset", "-q")
        if seal_of(self._git.common_dir, copy.path).exists():  # Else `setup` has yet to run.
            self.note_work(copy)
        await Fetched(self._git, copy).note(own)
        await self._forget_worktree(copy)

    def _worktree_record(self, copy: Copy) -> Path:
        """The folder in which the repository keeps its record of a linked worktree there."""
        return self._git.worktree(copy.path).git_dir

    async def _forget_worktree(self, copy: Copy) -> None:
        await remove_folder(self._worktree_record(copy))


async def _refuse_if_not_whole(linked: Git) -> None:
    """Raises if a clone made of the worktree would lack some of it."""
    unfiltered = (":(exclude,attr:!filter).", ":(exclude,attr:-filter).")
    if (linked.git_dir / "modules").exists():
        obstacle = "has submodules, whose commits"
    elif any((linked.git_dir / name).exists() for name in (*UNDER_WAY, "MERGE_HEAD")):
        obstacle = "is in the middle of a rebase or a merge, which"
    elif await linked.output("ls-files", "--", ".", *unfiltered):
        obstacle = "has files of Git LFS, git-crypt or the like, whose filter"
    else:
        return
    raise StartError(
        f"This conversation's worktree, {linked.cwd}, {obstacle} a sandbox's clone would lack. So "
        "nothing was done. Finish the work there without `sandbox`, or start anew with /new."
    )


def _seal(copy: Copy) -> Path:
    return copy.path.with_suffix(".seal")


def _unfinished(copy: Copy) -> Copy:
    return Copy(copy.path.with_suffix(".new"), copy.branch)


def _fingerprint(clone: Path) -> str:
    return stamps(_files_in(clone)).hex()


def _files_in(clone: Path) -> Iterator[Path]:
    no_work = [clone / name for name in _WRITTEN_BY_READERS]
    for folder, folders, files in os.walk(clone):
        folders.sort()
        links = [name for name in folders if Path(folder, name).is_symlink()]
        paths = (Path(folder, name) for name in sorted([*files, *links]))
        yield from (path for path in paths if path not in no_work)
