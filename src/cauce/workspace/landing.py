"""Joins a commit with the base, and moves the base branch. All of it is in the user's repository.

Until `advance`, only objects are written: no ref, no index and no file.
"""

import asyncio
from pathlib import Path

from cauce.core.errors import CauceError
from cauce.core.shortening import error_text
from cauce.waiting import wait_out
from cauce.workspace.git import FETCH_ONLY, Git, GitFailed, split_names
from cauce.workspace.locks import locked

# git would overwrite an ignored file, such as a `.env`. And the user's config may say otherwise.
_FAST_FORWARD = ("-q", "--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-squash")
_NO_UPKEEP = ("gc.auto=0", "maintenance.auto=false")
_BAD_USAGE = 129


class Conflict(CauceError):
    """Both sides changed these files, and git cannot join them."""

    def __init__(self, paths: list[str]) -> None:
        self.paths = paths


class Refused(CauceError):
    """git would not move the base. Its message is git's own."""


async def joined_tree(git: Git, base: str, work: str) -> str:
    """The tree that merging the two would give. Raises `Conflict`."""
    options = ("--write-tree", "--name-only", "--no-messages", "-z")
    done = await git.at_top().run("merge-tree", *options, base, work)
    if done.returncode == _BAD_USAGE:
        raise CauceError("The base has moved, and bringing it in needs git 2.38 or later.")
    if not done.stdout:
        raise GitFailed(f"git cannot join the work with the base: {error_text(done.stderr)}")
    tree, *conflicts = split_names(done.stdout)
    if not done.ok:
        raise Conflict(list(dict.fromkeys(conflicts)))
    return tree


async def join(git: Git, base: str, work: str, message: str) -> str:
    """A commit that follows from both. Raises `Conflict`."""
    if await git.is_ancestor(base, work):
        return work
    if await git.is_ancestor(work, base):
        return base
    return await git.commit_tree(await joined_tree(git, base, work), [base, work], message)


async def holds(git: Git, base: str, work: str) -> bool:
    """Whether the base has all that the work changed, by a merge, a squash or a rebase."""
    if await git.is_ancestor(work, base):
        return True
    try:
        return await joined_tree(git, base, work) == await git.text("rev-parse", f"{base}^{{tree}}")
    except CauceError:
        return False


async def advance(git: Git, ref: str, old: str, new: str) -> bool:
    """Move the branch, with its checkout. False if it is no longer at `old`. Raises `Refused`.

    Once begun it is finished, even if this task is cancelled or this process is killed.
    """
    async with locked(git.common_dir):
        if await git.commit(ref) != old:
            return False
        if checkout := await _checkout_of(git, ref):
            command = checkout.with_settings(*_NO_UPKEEP).run("merge", *_FAST_FORWARD, new)
        else:
            # Unlike `update-ref`, this refuses a branch that is being rebased or bisected.
            fetching = git.with_settings("protocol.version=2")
            command = fetching.run("fetch", *FETCH_ONLY, str(git.common_dir), f"{new}:{ref}")
        await wait_out(moving := asyncio.create_task(command))
        done = moving.result()
        if done.ok and await git.is_ancestor(new, ref):
            return True
        if await git.commit(ref) != old:
            return False
        raise Refused(error_text(done.stderr))


async def _checkout_of(git: Git, ref: str) -> Git | None:
    folder = None
    for line in await git.names("worktree", "list", "--porcelain", "-z"):
        key, _, value = line.partition(" ")
        if key == "worktree":
            folder = Path(value)
        elif (key, value) == ("branch", ref) and folder:
            if folder == git.common_dir and git.work_tree:
                folder = git.work_tree  # Its git folder is elsewhere, as a submodule's is.
            found = await Git.find(folder, git.env, git.launcher)
            if found.common_dir != git.common_dir:
                raise Refused(f"It is checked out in {folder}, which leads to another repository.")
            return found
    return None
