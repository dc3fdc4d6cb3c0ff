"""The remotes of the user's repository. These commands run outside, with the user's credentials."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from cauce.core.errors import StartError
from cauce.core.shortening import error_text
from cauce.output.fences import code_block
from cauce.workspace.git import FETCH_ONLY, Git

_OF_ANOTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


class RemoteBranch(NamedTuple):
    """Where a pull request is to go."""

    remote: str
    branch: str
    """Empty for the remote's default."""


def short_name(ref: str) -> str:
    """`main` for `refs/heads/main`, and the start of a commit's id."""
    return ref.split("/", 2)[2] if ref.startswith("refs/") and ref.count("/") > 1 else ref[:12]


class Remotes:
    """A view of one repository's remotes. It keeps nothing itself."""

    def __init__(self, git: Git, user_env: Mapping[str, str]) -> None:
        env = {
            name: value for name, value in user_env.items() if name not in _OF_ANOTHER_REPOSITORY
        }
        self.git = replace(git, env=env).with_env(GIT_TERMINAL_PROMPT="0")

    async def fetch(self, ref: str) -> None:
        """Bring one remote-tracking branch up to date."""
        remote, branch = await self.branch_for(ref)
        await self._fetch(remote, f"+refs/heads/{branch}:{ref}")

    async def fetch_if_unknown(self, remote: str) -> None:
        """Fetch its branches, unless the repository has some of them already."""
        known = f"refs/remotes/{remote}"
        if not await self.git.text("for-each-ref", "--count=1", known):
            await self._fetch(remote, f"refs/heads/*:{known}/*")

    async def branch_for(self, ref: str) -> RemoteBranch:
        """The remote branch that a base tracks, or else the one of its name on `origin`."""
        remotes = (await self.git.text("remote")).splitlines()
        for remote in sorted(remotes, key=len, reverse=True):
            if ref.startswith(prefix := f"refs/remotes/{remote}/"):
                return RemoteBranch(remote, ref.removeprefix(prefix))
        branch = short_name(ref) if ref.startswith("refs/heads/") else ""
        if branch and (remote := await self.git.setting(f"branch.{branch}.remote")) in remotes:
            theirs = await self.git.setting(f"branch.{branch}.merge")
            return RemoteBranch(remote, theirs.removeprefix("refs/heads/") or branch)
        if "origin" in remotes:
            return RemoteBranch("origin", branch)
        if len(remotes) == 1:
            return RemoteBranch(remotes[0], branch)
        raise StartError("The repository has no remote `origin`. Add one with `git remote add`.")

    async def commits_it_lacks(self, remote: str, commit: str) -> int:
        """How many commits of that history the remote lacked when it was last fetched."""
        revisions = (commit, "--not", f"--remotes={remote}")
        return int(await self.git.text("rev-list", "--count", *revisions, "--"))

    async def url_of(self, remote: str) -> str:
        return await self.git.setting(f"remote.{remote}.url")

    async def push(self, remote: str, commit: str, branch: str, pushed_before: str) -> str:
        """Only what was `pushed_before` may be overwritten. Returns what the remote said."""
        options = ["--no-verify", "--no-follow-tags", "--recurse-submodules=no"]
        if pushed_before and not await self.git.is_ancestor(pushed_before, commit):
            options.append(f"--force-with-lease=refs/heads/{branch}:{pushed_before}")
        git = self.git.with_settings(f"remote.{remote}.mirror=false", "advice.pushUpdateRejected=0")
        done = await git.run("push", *options, "--", remote, f"{commit}:refs/heads/{branch}")
        said = error_text(done.stderr)
        if not done.ok:
            raise StartError(f"The push failed. git said:\n\n{code_block(said)}")
        return said

    async def _fetch(self, remote: str, refspec: str) -> None:
        await self.git.output("fetch", "-q", *FETCH_ONLY, "--", remote, refspec)
