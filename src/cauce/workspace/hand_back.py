"""Bringing a private clone's commits to the user's repository.

Each commit that is fetched gets a ref under `refs/cauce/fetched/NAME/`, which stays until a later
one builds on it. So no rebase or change of branch in the clone takes back what was handed over.
"""

import os
import re
import shlex

from cauce.core.errors import StartError
from cauce.output.fences import code_span
from cauce.sandbox.launcher import SandboxLauncher
from cauce.workspace.copies import Copy
from cauce.workspace.git import FETCH_ONLY, Git
from cauce.workspace.locks import locked

_COMMIT = re.compile(r"[0-9a-f]{40,64}")
_UNDONE = "refs/cauce/undone/"
"""`/undo` has told the room of these itself."""


class Fetched:
    """What the user's repository holds of one clone. It is a view, and keeps nothing itself."""

    def __init__(self, repository: Git, copy: Copy) -> None:
        self._git = repository
        self._copy = copy
        self._prefix = f"refs/cauce/fetched/{copy.branch.removeprefix('cauce/')}/"

    async def commits(self, *options: str) -> dict[str, str]:
        """The fetched commits by ref, the latest first. `options` are filters, as `--contains`."""
        listed = await self._git.output(
            "for-each-ref",
            *("--format=%(refname) %(objectname)", "--sort=-committerdate", *options),
            self._prefix,
        )
        return dict(line.split() for line in listed.decode().splitlines())

    async def note(self, commit: str) -> None:
        """Count a commit as fetched that is in the repository already."""
        await self._git.output("update-ref", self._ref(commit), commit)

    async def forget(self, *options: str, but: str = "") -> None:
        for ref, commit in (await self.commits(*options)).items():
            if commit != but:
                await self._git.output("update-ref", "-d", ref)

    async def update(self, clone: Git, sandbox: SandboxLauncher) -> list[str]:
        """Fetch, and move the branch. Returns what the room must be told."""
        head, own = await _tips_of(clone, self._copy.branch)
        known = (await self.commits()).values()
        new = [commit for commit in dict.fromkeys([head, own]) if commit not in known]
        if new:
            await self._fetch(new, sandbox)
        # An agent often goes on in a branch with a name of its own choosing.
        tip = head if head == own or await self._git.is_ancestor(own, head) else own
        notices = []
        if head != tip and head in new and not await self._git.is_ancestor(head, tip):
            notices.append(
                f"The agent has left its branch. Its commits are at {self._shown(head)}."
            )
        async with locked(self._git.common_dir):
            notices += await self._move_branch(tip, is_new=tip in new)
            if new:
                await self.forget(f"--merged={tip}", but=tip)
        return notices

    async def _fetch(self, commits: list[str], sandbox: SandboxLauncher) -> None:
        """The serving end runs in the sandbox, where the clone can borrow from no other."""
        serve = ["env", "GIT_PROTOCOL=version=2", "git", "upload-pack"]
        server = shlex.join(sandbox.showing(self._copy.path).command_line(serve))
        await self._git.with_settings("fetch.fsckObjects=true", "protocol.version=2").output(
            "fetch",
            *("-q", *FETCH_ONLY),
            f"--upload-pack={server}",
            str(self._copy.path),
            *(f"+{commit}:{self._ref(commit)}" for commit in commits),
        )
        if not set(commits) <= set((await self.commits()).values()):
            raise StartError("part of their history is missing, as after `git fetch --depth`.")

    async def _move_branch(self, tip: str, is_new: bool) -> list[str]:
        branch, notices = self._copy.branch, []
        theirs = await self._git.branch_tip(branch)
        if theirs == tip:
            return []
        stays = f"so it was left as it is. The agent's commits are at {self._shown(tip)}."
        if theirs and not await self._git.is_ancestor(theirs, tip):
            holder = next(iter(await self.commits(f"--contains={theirs}")), None)
            if holder is None:
                return [f"{code_span(branch)} has commits of yours, {stays}"] if is_new else []
            if not await self._git.text("for-each-ref", f"--contains={theirs}", _UNDONE):
                kept = f"What it held is kept at {code_span(holder)}."
                notices = [f"The branch was rewritten. {kept}"]
        if (await self._git.run("branch", "--force", "--no-track", branch, tip)).ok:
            return notices
        return [f"{code_span(branch)} is checked out or locked, {stays}"] if is_new else []

    def _ref(self, commit: str) -> str:
        return self._prefix + commit[:12]

    def _shown(self, commit: str) -> str:
        return code_span(self._ref(commit))


async def _tips_of(clone: Git, branch: str) -> tuple[str, str]:
    """The commits of HEAD and of the clone's own branch. If one is missing, both are the other."""
    options = ("--no-walk=unsorted", "--ignore-missing")
    listed = await clone.output("rev-list", *options, "HEAD", f"refs/heads/{branch}", "--")
    commits = os.fsdecode(listed).split()
    if not commits or not all(map(_COMMIT.fullmatch, commits)):
        raise StartError("it has no commit checked out.")
    return commits[0], commits[-1]
