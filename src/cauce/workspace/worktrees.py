"""`{{worktree}}`: a copy of a repository, with its own branch, for a conversation or an agent.

Work is never removed. Where there is doubt that a worktree is untouched, it stays.
"""

import asyncio
import hashlib
import logging
import os
import re
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from weakref import WeakValueDictionary

from cauce.core.errors import ConfigError, StartError
from cauce.core.processes import Launcher, Sandbox
from cauce.core.rules import Boundary
from cauce.core.session import Changes
from cauce.core.settings import WorktreeSettings
from cauce.core.state import IN_CLONE, WORKDIR, State, WorktreeRecord
from cauce.sandbox.launcher import SandboxLauncher
from cauce.workspace.changes import changes_in, head_at
from cauce.workspace.clones import PrivateClones
from cauce.workspace.copies import Copies, Copy
from cauce.workspace.git import Git, NoRepository
from cauce.workspace.lease import Lease, abandoned_leases, locked
from cauce.workspace.linked import LinkedWorktrees
from cauce.workspace.setup import run_setup
from cauce.workspace.workspace import Checkout, Workspace, is_same_or_gone

log = logging.getLogger(__name__)

_MOVED = (
    "This conversation's worktree is now a private clone, for the sandbox. It has the same commits "
    "and files, though none is staged, and any stash stays in your repository. Its branch is "
    "fetched there after each turn."
)


class Worktrees(Workspace):
    """A `Workspace` of copies of one repository, all in the folder `root`."""

    def __init__(
        self,
        settings: WorktreeSettings,
        *,
        agent: str,
        root: Path,
        config_dir: Path,
        env: Mapping[str, str],
        launcher: Launcher,
        sandbox: SandboxLauncher | None = None,
    ) -> None:
        """With a `sandbox` they are private clones, and else linked worktrees."""
        self.is_slow_to_acquire = sandbox is not None
        self._sandbox = sandbox
        self._settings = settings
        self._agent = agent
        self._prefix = _slug(agent)
        self._root = root.resolve()
        self._checkout = (config_dir / (settings.repo or "")).resolve()
        self._env = dict(env)
        self._launcher = launcher
        self._found: Git | None = None
        self._leases: dict[str, Lease] = {}
        """By branch."""
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def check(self) -> None:
        """Refuse now what the first conversation would stumble on. Changes nothing."""
        base = await self._base()
        await self._copies.check(base)

    async def reclaim(self) -> None:
        """Remove what a process that died had made ahead, or was still setting up."""
        for entries in abandoned_leases(self._root, self._prefix):
            await self._remove_if_unused(WorktreeRecord.read(entries), unadopted=True)

    async def acquire(self, state: State, sandbox: Sandbox | None = None) -> Checkout:
        repository, stored = await self._repository(), WorktreeRecord.read(state)
        sandbox = sandbox or self._sandbox
        stored_name = _name(stored, repository)
        if self._settings.shared:
            name = f"{self._prefix}-{self._owner(repository)}-shared"
        else:
            name = stored_name or f"{self._prefix}-{secrets.token_hex(5)}"
        copy = self._copy(name)
        record = stored if name == stored_name else WorktreeRecord(copy.branch, "", str(repository))
        try:
            async with self._only_one(name):
                if name != stored_name and not self._settings.shared:
                    record = await self._make_leased(name, record, sandbox)
                elif not (copy.path.is_dir() and self._copies.is_sealed(copy)):
                    record = await self._make_again(copy, record, sandbox)
        except OSError as error:
            raise StartError(
                f"cannot make a worktree: {error}. Check the folder's permissions and free space."
            ) from None
        checkout = Checkout(copy.path, record.entries(), copy.branch in self._leases)
        if self._sandbox is None:
            return checkout
        has_moved = stored.branch == copy.branch and not IN_CLONE.read(state)
        entries = checkout.state | IN_CLONE.entry("yes")
        return replace(checkout, state=entries, notice=_MOVED if has_moved else "")

    async def after_turn(self, checkout: Checkout) -> str:
        copy = Copy(checkout.path, WorktreeRecord.read(checkout.state).branch)
        return await self._copies.hand_back(copy)

    def adopt(self, checkout: Checkout) -> None:
        self._end_lease(WorktreeRecord.read(checkout.state))

    async def still_suits(self, provisional: Checkout, state: State) -> bool:
        if WorktreeRecord.read(state).branch:
            return False
        return WorktreeRecord.read(provisional.state).base == await self._base()

    async def release(self, state: State) -> list[str]:
        record = WorktreeRecord.read(state)
        gone = await self._remove_if_unused(record)
        self._end_lease(record)
        return [] if gone or not record.branch else [record.branch]

    async def changes(self, state: State, since: float, boundary: Boundary) -> Changes:
        record = WorktreeRecord.read(state)
        if not record.branch:
            return Changes()
        git = self._copies.git_in(Copy((await self.acquire(state)).path, record.branch))
        return await changes_in(git, record.base or head_at(since), boundary)

    def holds(self, state: State) -> bool:
        began_in = WorktreeRecord.read(state).repository or WORKDIR.read(state)
        return is_same_or_gone(began_in, self._git.common_dir)

    @property
    def _git(self) -> Git:
        """Known once `check` has passed."""
        assert self._found
        return self._found

    @cached_property
    def _copies(self) -> Copies:
        if self._sandbox is None:
            return LinkedWorktrees(self._git)
        seed = self._root / f"seed-{self._prefix}-{self._owner(self._git.common_dir)}"
        return PrivateClones(self._git, seed, self._sandbox)

    def _owner(self, repository: Path) -> str:
        """A hash that parts agents whose names differ only in what `_slug` drops."""
        owner = os.fsencode(f"{self._agent}\0{repository}\0{self._root}")
        return hashlib.sha256(owner).hexdigest()[:10]

    def _copy(self, name: str) -> Copy:
        return Copy(self._root / f"cauce-{name}", f"cauce/{name}")

    @asynccontextmanager
    async def _only_one(self, name: str) -> AsyncIterator[None]:
        async with self._locks.setdefault(name, asyncio.Lock()), AsyncExitStack() as stack:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self._settings.shared:
                # Another cauce process may want the same one.
                await stack.enter_async_context(locked(self._root / f"{name}.lock", os.O_CREAT))
            yield

    async def _make_leased(
        self, name: str, record: WorktreeRecord, sandbox: Sandbox | None
    ) -> WorktreeRecord:
        """The lease comes first, so that a kill at any point leaves a way to tidy up."""
        record = replace(record, base=await self._base())
        self._leases[record.branch] = Lease(self._root, name, record.entries())
        try:
            await self._make(self._copy(name), record.base, sandbox)
        except BaseException:
            self._end_lease(record)
            raise
        return record

    async def _make_again(
        self, copy: Copy, record: WorktreeRecord, sandbox: Sandbox | None
    ) -> WorktreeRecord:
        """For one whose name is fixed, and whose folder is gone or is not sealed."""
        if copy.path.exists():
            await self._copies.take_over(copy)
            if not self._copies.is_sealed(copy):
                await self._set_up(copy, sandbox)
        elif await self._git.commit(f"refs/heads/{copy.branch}"):
            await self._make(copy, None, sandbox)
        else:
            record = replace(record, base=await self._base())
            await self._make(copy, record.base, sandbox)
        return record

    async def _make(self, copy: Copy, base: str | None, sandbox: Sandbox | None) -> None:
        """With a `base`, the branch is new and starts there."""
        try:
            await self._copies.make(copy, base)
            await self._set_up(copy, sandbox)
        except BaseException:
            # Nobody has been given this folder, and no state would lead back to a new branch.
            try:
                await self._copies.remove(copy, branch_too=bool(base))
            except (StartError, OSError) as error:
                log.warning("could not remove the unfinished worktree %s: %s", copy.path, error)
            raise

    async def _set_up(self, copy: Copy, sandbox: Sandbox | None) -> None:
        if command := self._settings.setup:
            await run_setup(command, copy.path, self._env, self._launcher, sandbox)
        await self._copies.seal(copy)

    def _end_lease(self, record: WorktreeRecord) -> None:
        if lease := self._leases.pop(record.branch, None):
            lease.end()

    async def _remove_if_unused(self, record: WorktreeRecord, unadopted: bool = False) -> bool:
        """Says whether it is gone. If it is `unadopted` and not set up, no agent was ever in it."""
        try:
            name = _name(record, await self._repository())
            if name is None or self._settings.shared:
                return False
            copy, copies = self._copy(name), self._copies
            async with self._only_one(name):
                half_made = unadopted and copy.path.exists() and not copies.is_sealed(copy)
                if half_made or await copies.is_untouched(copy, record.base):
                    await copies.remove(copy, branch_too=True)
                    return True
                if copies.is_sealed(copy) and (problem := await copies.hand_back(copy)):
                    log.warning("%s", problem)  # Its last turn may have been cut off.
        except (ConfigError, StartError, OSError, RecursionError) as error:
            log.warning("kept the worktree of %s: %s", record.branch, error)
        return False

    async def _repository(self) -> Path:
        """The git folder that all of the repository's worktrees share."""
        if self._found is None:
            remedy = "Run `git init` there, or name a repository in `worktree.repo`."
            key = ("worktree", "repo") if self._settings.repo else ("working_dir",)
            if not self._checkout.is_dir():
                raise ConfigError(f"{self._checkout} is not a folder. Name a repository.", key)
            try:
                self._found = await Git.find(
                    self._checkout, self._env, self._launcher, bare_too=True
                )
            except NoRepository as error:
                raise ConfigError(
                    f"{self._checkout} is not a git repository that cauce can use. {remedy} "
                    f"git said: {error}",
                    key,
                ) from None
        return self._found.common_dir

    async def _base(self) -> str:
        await self._repository()
        base = self._settings.base
        if commit := await self._git.commit(base):
            return commit
        if base == "HEAD":
            raise ConfigError(
                f"{self._checkout} has no commit to start a worktree from. Make a first commit.",
                ("working_dir",),
            )
        raise ConfigError(
            f"`{base}` is no branch, tag or commit of {self._checkout}. Fetch it, or name another.",
            ("worktree", "base"),
        )


def _name(record: WorktreeRecord, repository: Path) -> str | None:
    """The conversation's own worktree in this repository, if it has one."""
    match = re.fullmatch(r"cauce/([a-z0-9-]+-[0-9a-f]{10})", record.branch)
    return match[1] if match and record.repository == str(repository) else None


def _slug(agent: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", agent.lower()))[:32].rstrip("-") or "agent"
