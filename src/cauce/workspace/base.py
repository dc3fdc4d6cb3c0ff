"""`worktree.base`: where a new conversation's branch starts."""

import asyncio
from typing import NamedTuple

from cauce.core.errors import ConfigError, StartError
from cauce.output.fences import code_span, literal
from cauce.workspace.git import Git
from cauce.workspace.remotes import Remotes, short_name

FETCH_SECONDS = 15.0
OWN_BRANCHES = "refs/heads/cauce/"


class BaseCommit(NamedTuple):
    """The base as it is now."""

    commit: str
    ref: str
    """Its full name. The commit, if it has none."""
    notice: str = ""
    """What the room must be told."""


class Base:
    """The configured base of one repository. `AgentCopies` owns it."""

    def __init__(self, git: Git, remotes: Remotes, name: str) -> None:
        self._git = git
        self._remotes = remotes
        self._name = name
        self._fetching = asyncio.Lock()

    async def known(self) -> BaseCommit:
        """The base as the repository knows it, without asking a remote."""
        done = await self._git.run(
            "rev-parse", f"{self._name}^{{commit}}", "--symbolic-full-name", self._name, "--"
        )
        if not done.ok or self._name.startswith("-"):
            raise self._missing()
        commit, ref, *_ = done.stdout.decode(errors="replace").split()
        return BaseCommit(commit, ref if ref.startswith("refs/") else commit)

    async def fresh(self) -> BaseCommit:
        """The latest base: a remote branch is fetched, and a local one follows its upstream."""
        start = await self.known()
        if start.ref.startswith("refs/remotes/"):
            notice = await self._fetch(start.ref)
            return (await self.known())._replace(notice=notice)
        upstream = await self.upstream_of(start.ref)
        if upstream is None or upstream == start.commit:
            return start
        if not await self._git.is_ancestor(start.commit, upstream):
            return start
        branch = code_span(short_name(start.ref))
        return BaseCommit(
            upstream, start.ref, f"{branch} is behind its upstream, so this starts there."
        )

    async def upstream_of(self, ref: str) -> str | None:
        """The commit of a local branch's upstream, as it was last fetched or pushed."""
        if not ref.startswith("refs/heads/"):
            return None
        return await self._git.commit(f"{short_name(ref)}@{{upstream}}")

    async def ref_at_start(self, commit: str) -> str:
        """Guess the base's name, for a conversation that has stored only its first commit."""
        if self._name != "HEAD" or not commit:
            return (await self.known()).ref
        options = ("--format=%(refname)", f"--contains={commit}", "refs/heads")
        branches = (await self._git.text("for-each-ref", *options)).split()
        theirs = [ref for ref in branches if not ref.startswith(OWN_BRANCHES)]
        return theirs[0] if len(theirs) == 1 else commit

    async def _fetch(self, ref: str) -> str:
        try:
            async with asyncio.timeout(FETCH_SECONDS), self._fetching:
                await self._remotes.fetch(ref)
        except (StartError, TimeoutError) as error:
            why = literal(str(error)) or f"it took over {FETCH_SECONDS:g} s."
            name = code_span(short_name(ref))
            return f"⚠ This starts from {name} as it was last fetched. A new fetch failed: {why}"
        return ""

    def _missing(self) -> ConfigError:
        folder = self._git.cwd
        if self._name == "HEAD":
            return ConfigError(
                f"{folder} has no commit to start a worktree from. Make a first commit.",
                ("working_dir",),
            )
        return ConfigError(
            f"`{self._name}` is no branch, tag or commit of {folder}. Fetch it, or name another.",
            ("worktree", "base"),
        )
