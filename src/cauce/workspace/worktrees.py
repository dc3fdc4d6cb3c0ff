"""`{{worktree}}`: a git worktree with a branch of its own, for a conversation or an agent.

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
from pathlib import Path
from weakref import WeakValueDictionary

from cauce.core.errors import ConfigError, StartError
from cauce.core.processes import Launcher
from cauce.core.rules import Boundary
from cauce.core.session import Changes
from cauce.core.settings import WorktreeSettings
from cauce.core.shortening import MAX_ERROR_CHARS, error_text
from cauce.core.state import WORKDIR, State, WorktreeRecord
from cauce.workspace.changes import changes_in, head_at
from cauce.workspace.git import Git, NoRepository, failure
from cauce.workspace.lease import Lease, abandoned_leases, locked
from cauce.workspace.untouched import fingerprint, is_untouched, seal_of
from cauce.workspace.workspace import Checkout, Workspace, is_same_or_gone

log = logging.getLogger(__name__)

SETUP_SECONDS = 900.0

# Included only in cauce's worktrees, which git knows by their folders' names. The usual way,
# `extensions.worktreeConfig`, would change the format of the user's repository.
_INCLUDE_KEY = "includeIf.gitdir:./worktrees/cauce-*.path"
_INCLUDED_FILE = "cauce.gitconfig"
_INCLUDED = "[push]\ndefault = current\nautoSetupRemote = true\n[core]\nlogAllRefUpdates = true\n"


class Worktrees(Workspace):
    """A `Workspace` of linked worktrees of one repository, all in the folder `root`."""

    def __init__(
        self,
        settings: WorktreeSettings,
        *,
        agent: str,
        root: Path,
        config_dir: Path,
        env: Mapping[str, str],
        launcher: Launcher,
    ) -> None:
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
        await self._base()

    async def reclaim(self) -> None:
        """Remove what a process that died had made ahead, or was still setting up."""
        for record in abandoned_leases(self._root, self._prefix):
            await self._remove_if_unused(record, unadopted=True)

    async def acquire(self, state: State) -> Checkout:
        repository, stored = await self._repository(), WorktreeRecord.read(state)
        stored_name = _name(stored, repository)
        if self._settings.shared:
            name = self._shared_name(repository)
        else:
            name = stored_name or f"{self._prefix}-{secrets.token_hex(5)}"
        path, branch = self._place(name)
        record = stored if name == stored_name else WorktreeRecord(branch, "", str(repository))
        try:
            async with self._only_one(name):
                if name != stored_name and not self._settings.shared:
                    record = await self._make_leased(name, record)
                elif not (path.is_dir() and seal_of(repository, path).exists()):
                    record = await self._make_again(path, record)
        except OSError as error:
            raise StartError(
                f"cannot make a worktree: {error}. Check the folder's permissions and free space."
            ) from None
        return Checkout(path, record.entries(), provisional=branch in self._leases)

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
        git = self._git.worktree((await self.acquire(state)).path)
        return await changes_in(git, record.base or head_at(since), boundary)

    def holds(self, state: State) -> bool:
        began_in = WorktreeRecord.read(state).repository or WORKDIR.read(state)
        return is_same_or_gone(began_in, self._git.common_dir)

    @property
    def _git(self) -> Git:
        """Known once `check` has passed."""
        assert self._found
        return self._found

    def _shared_name(self, repository: Path) -> str:
        # The hash parts agents whose names differ only in what `_slug` drops.
        owner = os.fsencode(f"{self._agent}\0{repository}\0{self._root}")
        return f"{self._prefix}-{hashlib.sha256(owner).hexdigest()[:10]}-shared"

    def _place(self, name: str) -> tuple[Path, str]:
        return self._root / f"cauce-{name}", f"cauce/{name}"

    @asynccontextmanager
    async def _only_one(self, name: str) -> AsyncIterator[None]:
        async with self._locks.setdefault(name, asyncio.Lock()), AsyncExitStack() as stack:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self._settings.shared:
                # Another cauce process may want the same one.
                await stack.enter_async_context(locked(self._root / f"{name}.lock", os.O_CREAT))
            yield

    async def _make_leased(self, name: str, record: WorktreeRecord) -> WorktreeRecord:
        """The lease comes first, so that a kill at any point leaves a way to tidy up."""
        path, branch = self._place(name)
        record = replace(record, base=await self._base())
        self._leases[branch] = Lease(self._root, name, record)
        try:
            await self._make(path, branch, record.base)
        except BaseException:
            self._end_lease(record)
            raise
        return record

    async def _make_again(self, path: Path, record: WorktreeRecord) -> WorktreeRecord:
        """For one whose name is fixed, and whose folder is gone or was never fully set up."""
        repository = self._git.common_dir
        if path.exists():
            if not seal_of(repository, path).parent.is_dir():
                raise StartError(
                    f"{path} is no longer a worktree of {self._checkout}. "
                    "Save what you need from it, then delete it."
                )
            await self._set_up(repository, path)
        elif await self._git.commit(f"refs/heads/{record.branch}"):
            await self._make(path, record.branch, None)
        else:
            record = replace(record, base=await self._base())
            await self._make(path, record.branch, record.base)
        return record

    async def _make(self, path: Path, branch: str, base: str | None) -> None:
        """With a `base`, the branch is new and starts there."""
        repository = self._git.common_dir
        try:
            async with locked(repository):
                await self._configure(repository)
                if seal_of(repository, path).parent.exists():
                    await self._git.output("worktree", "remove", "--force", str(path))
                if base:
                    await self._git.output("branch", "--no-track", branch, base)
                await self._git.output("worktree", "add", "--quiet", str(path), branch)
            await self._set_up(repository, path)
        except BaseException:
            # Nobody has been given this folder, and no state would lead back to a new branch.
            try:
                await self._remove(repository, path, branch if base else None)
            except StartError as error:
                log.warning("could not remove the unfinished worktree %s: %s", path, error)
            raise

    async def _configure(self, repository: Path) -> None:
        if not (repository / _INCLUDED_FILE).exists():
            (repository / _INCLUDED_FILE).write_text(_INCLUDED)
        if not (await self._git.run("config", "--local", "--get", _INCLUDE_KEY)).ok:
            await self._git.output("config", "--local", _INCLUDE_KEY, _INCLUDED_FILE)

    async def _set_up(self, repository: Path, path: Path) -> None:
        if command := self._settings.setup:
            done = await self._launcher.run(
                ["/bin/sh", "-c", command],
                cwd=path,
                env=self._env,
                timeout=SETUP_SECONDS,
                max_output=MAX_ERROR_CHARS,
                merge_stderr=True,
            )
            if not done.ok:
                raise StartError(
                    f"`worktree.setup` {failure(done, SETUP_SECONDS)}. Correct it; it runs again "
                    f"with the next message. Its output ended:\n{error_text(done.stdout)}"
                )
        seal_of(repository, path).write_text(await fingerprint(self._git.worktree(path)))

    def _end_lease(self, record: WorktreeRecord) -> None:
        if lease := self._leases.pop(record.branch, None):
            lease.end()

    async def _remove_if_unused(self, record: WorktreeRecord, unadopted: bool = False) -> bool:
        """Says whether it is gone. If it is `unadopted` and not set up, no agent was ever in it."""
        try:
            repository = await self._repository()
            name = _name(record, repository)
            if name is None or self._settings.shared:
                return False
            path, branch = self._place(name)
            async with self._only_one(name):
                half_made = unadopted and path.exists() and not seal_of(repository, path).exists()
                if half_made or await is_untouched(
                    self._git, repository, path, branch, record.base
                ):
                    await self._remove(repository, path, branch)
                    return True
        except (ConfigError, StartError, OSError) as error:
            log.warning("kept the worktree of %s: %s", record.branch, error)
        return False

    async def _remove(self, repository: Path, path: Path, branch: str | None) -> None:
        async with locked(repository):
            if seal_of(repository, path).parent.exists():
                await self._git.output("worktree", "remove", "--force", str(path))
            if branch and await self._git.commit(f"refs/heads/{branch}"):
                await self._git.output("branch", "-D", branch)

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
