"""One agent's copies of a repository: what each is called, where it is, and how it is opened.

`Worktrees` and `Forks` decide when one is made or removed.
"""

import asyncio
import hashlib
import os
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cached_property
from pathlib import Path
from weakref import WeakValueDictionary

from cauce.core.errors import ConfigError
from cauce.core.processes import Sandbox
from cauce.core.settings import WorktreeSettings
from cauce.core.state import WorktreeRecord
from cauce.sandbox.launcher import SandboxLauncher
from cauce.workspace.base import Base
from cauce.workspace.branch import Branch
from cauce.workspace.clones import PrivateClones
from cauce.workspace.copies import Copies, Copy
from cauce.workspace.git import Git, NoRepository
from cauce.workspace.linked import LinkedWorktrees
from cauce.workspace.locks import locked
from cauce.workspace.remotes import Remotes
from cauce.workspace.setup import run_setup
from cauce.workspace.snapshots import Snapshots, store_of
from cauce.workspace.spec import WorkspaceSpec


class AgentCopies:
    """Names and opens one agent's copies, all in the state folder. `Worktrees` owns it."""

    def __init__(
        self,
        settings: WorktreeSettings,
        spec: WorkspaceSpec,
        agent: str,
        config_dir: Path,
        sandbox: SandboxLauncher | None,
    ) -> None:
        self.prefix = _slug(agent)
        """The name of each copy begins with it."""
        self.root = (spec.state_dir / "worktrees").resolve()
        self._settings = settings
        self._spec = spec
        self._agent = agent
        self._sandbox = sandbox
        self._checkout = (config_dir / (settings.repo or "")).resolve()
        self._found: Git | None = None
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def repository(self) -> Path:
        """The git folder that all of the repository's worktrees share."""
        if self._found is None:
            remedy = "Run `git init` there, or name a repository in `worktree.repo`."
            key = ("worktree", "repo") if self._settings.repo else ("working_dir",)
            if not self._checkout.is_dir():
                raise ConfigError(f"{self._checkout} is not a folder. Name a repository.", key)
            try:
                self._found = await Git.find(
                    self._checkout, self._spec.env, self._spec.launcher, bare_too=True
                )
            except NoRepository as error:
                raise ConfigError(
                    f"{self._checkout} is not a git repository that cauce can use. {remedy} "
                    f"git said: {error}",
                    key,
                ) from None
        return self._found.common_dir

    @property
    def git(self) -> Git:
        """git in the user's repository. `repository` must have been awaited first."""
        assert self._found
        return self._found

    @cached_property
    def kind(self) -> Copies:
        """Private clones with a sandbox, and else linked worktrees."""
        if self._sandbox is None:
            return LinkedWorktrees(self.git)
        seed = self.root / f"seed-{self.prefix}-{self._owner()}"
        return PrivateClones(self.git, seed, self._sandbox)

    @cached_property
    def base(self) -> Base:
        return Base(self.git, self._remotes, self._settings.base)

    def new_name(self) -> str:
        return f"{self.prefix}-{secrets.token_hex(5)}"

    def shared_name(self) -> str:
        return f"{self.prefix}-{self._owner()}-shared"

    async def name_in(self, record: WorktreeRecord) -> str | None:
        """The name of the conversation's own copy in this repository, if it has one."""
        match = re.fullmatch(r"cauce/([a-z0-9-]+-[0-9a-f]{10})", record.branch)
        if match is None:
            return None
        if record.repository == str(await self.repository()):
            return match[1]
        # The repository's folder was renamed, if the old one is gone and the branch is here.
        has_moved = not Path(record.repository).exists()
        if has_moved and await self.git.branch_tip(record.branch):
            return match[1]
        return None

    def named(self, name: str) -> Copy:
        return Copy(self.root / f"cauce-{name}", f"cauce/{name}")

    @asynccontextmanager
    async def lock(self, name: str) -> AsyncIterator[None]:
        """In the block, nothing else makes or removes that copy."""
        async with self._locks.setdefault(name, asyncio.Lock()), AsyncExitStack() as stack:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self._settings.shared:
                # Another cauce process may want the same one.
                await stack.enter_async_context(locked(self.root / f"{name}.lock", os.O_CREAT))
            yield

    async def set_up(self, copy: Copy, sandbox: Sandbox | None) -> None:
        if command := self._settings.setup:
            await run_setup(command, copy.path, self._spec.env, self._spec.launcher, sandbox)
        await self.kind.seal(copy)

    def snapshots_of(self, copy: Copy) -> Snapshots:
        store = store_of(copy.path, self._spec.snapshot_stores)
        return Snapshots(self.kind.git_in(copy), store, self.git)

    async def branch_of(self, copy: Copy, record: WorktreeRecord) -> Branch:
        base_ref = record.base_ref or await self.base.ref_at_start(record.base)
        snapshots, is_shared = self.snapshots_of(copy), copy.branch.endswith("-shared")
        return Branch(copy, self.kind, self.git, self._remotes, snapshots, base_ref, is_shared)

    @cached_property
    def _remotes(self) -> Remotes:
        return Remotes(self.git, self._spec.user_env)

    def _owner(self) -> str:
        """A hash that tells apart agents whose names differ only in what `_slug` drops."""
        owner = os.fsencode(f"{self._agent}\0{self.git.common_dir}\0{self.root}")
        return hashlib.sha256(owner).hexdigest()[:10]


def _slug(agent: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", agent.lower()))[:32].rstrip("-") or "agent"
