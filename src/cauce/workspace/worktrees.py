"""`{{worktree}}`: a copy of a repository, with its own branch, for a conversation or an agent.

A worktree is removed only if it is untouched, or all that it holds is merged. In doubt, it stays.
"""

import asyncio
import hashlib
import logging
import os
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from weakref import WeakValueDictionary

from cauce.core.errors import CauceError, ConfigError, StartError
from cauce.core.processes import Sandbox
from cauce.core.race_steps import Site, Start
from cauce.core.session import Changes
from cauce.core.settings import WorktreeSettings
from cauce.core.state import (
    BASE_BROUGHT_IN,
    COMPARED,
    DISCARD_TO,
    IN_CLONE,
    SUPERSEDED_AT,
    UNATTENDED,
    WORKDIR,
    State,
    WorktreeRecord,
)
from cauce.permissions.files import small_text
from cauce.sandbox.launcher import SandboxLauncher
from cauce.workspace import forks
from cauce.workspace.base import Base
from cauce.workspace.branch import Branch
from cauce.workspace.changes import changes_in, head_at
from cauce.workspace.clones import PrivateClones
from cauce.workspace.copies import Copies, Copy
from cauce.workspace.git import Git, NoRepository
from cauce.workspace.kept import Kept
from cauce.workspace.lease import Lease, abandoned_leases, locked
from cauce.workspace.linked import LinkedWorktrees, opened_only_in_a_sandbox
from cauce.workspace.remotes import Remotes
from cauce.workspace.removal import remove_folder
from cauce.workspace.setup import run_setup
from cauce.workspace.snapshots import Snapshots, store_of
from cauce.workspace.spec import WorkspaceSpec
from cauce.workspace.submodules import empty_submodules_notice
from cauce.workspace.workspace import Checkout, Workspace, is_same_or_gone

log = logging.getLogger(__name__)

_MOVED = (
    "This conversation's worktree is now a private clone, for the sandbox. It has the same commits "
    "and files, though none is staged, and any stash stays in your repository. Its branch is "
    "fetched there after each turn."
)


class Worktrees(Workspace):
    """A `Workspace` of copies of one repository, all in the state folder."""

    def __init__(
        self,
        settings: WorktreeSettings,
        spec: WorkspaceSpec,
        *,
        agent: str,
        config_dir: Path,
        sandbox: SandboxLauncher | None = None,
    ) -> None:
        """With a `sandbox` they are private clones, and else linked worktrees."""
        self.is_slow_to_acquire = sandbox is not None
        self._sandbox = sandbox
        self._settings = settings
        self._agent = agent
        self._prefix = _slug(agent)
        self._root = (spec.state_dir / "worktrees").resolve()
        self._checkout = (config_dir / (settings.repo or "")).resolve()
        self._spec = spec
        self._found: Git | None = None
        self._leases: dict[str, Lease] = {}
        """By branch."""
        self._remade: dict[str, str] = {}
        """The base of each branch that was begun anew, until its conversation has stored that."""
        self._base_notice = ""
        """What a new conversation must be told of the base, as it was last looked up."""
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def check(self) -> None:
        """Refuse now what the first conversation would stumble on. Changes nothing."""
        await self._repository()
        await self._copies.check((await self._base.known()).commit)

    async def reclaim(self) -> None:
        """Remove what a process that died had made ahead, or was still setting up."""
        for entries in abandoned_leases(self._root, self._prefix):
            await self._remove_if_unused(WorktreeRecord.read(entries), unadopted=True)

    async def acquire(self, state: State, sandbox: Sandbox | None = None) -> Checkout:
        stored = WorktreeRecord.read(state)
        try:
            copy, record = await self._find_or_make(stored, sandbox or self._sandbox)
        except OSError as error:
            raise StartError(
                f"cannot make a worktree: {error}. Check the folder's permissions and free space."
            ) from None
        entries = record.entries()
        if self._sandbox:
            entries |= IN_CLONE.entry("yes")
        is_provisional = copy.branch in self._leases
        notices = [self._base_notice] if is_provisional else []
        if is_provisional or stored.branch != copy.branch:
            notices.append(empty_submodules_notice(copy.path))
        elif self._sandbox and not IN_CLONE.read(state):
            notices.append(_MOVED)
        return Checkout(copy.path, entries, is_provisional, "\n\n".join(filter(None, notices)))

    def own_branch(self, checkout: Checkout) -> str:
        return "" if self._settings.shared else _copy_of(checkout).branch

    async def snapshots(self, checkout: Checkout) -> Snapshots:
        return self._snapshots_of(_copy_of(checkout))

    async def branch(self, checkout: Checkout) -> Branch:
        return await self._branch_of(_copy_of(checkout), WorktreeRecord.read(checkout.state))

    @property
    def is_shared(self) -> bool:
        return self._settings.shared

    async def site(self, state: State, commits: list[str] | None = None) -> Site:
        """With those of the `commits` that it has, or else with the conversation's own base."""
        repository, record = str(await self._repository()), WorktreeRecord.read(state)
        is_sandboxed = self._sandbox is not None
        if commits is not None:
            return Site(is_sandboxed, repository, await forks.known_among(self._git, commits))
        if not (record.branch and record.base):
            record = await self._from_fresh_base(record)
        landmarks = await forks.landmarks(self._git, record.base)
        return Site(is_sandboxed, repository, landmarks, record.base_ref)

    async def start_of(self, state: State, site: Site, known: str) -> Start:
        """The conversation's state, for a repository that has the commit `known`."""
        if not WorktreeRecord.read(state).branch:
            return await forks.start_at_base(self._git, site, known)
        checkout = await self.acquire(state)
        base = WorktreeRecord.read(checkout.state).base or site.commits[0]
        return await forks.start_in(await self.branch(checkout), base, state, known)

    async def reserve(self) -> dict[str, str]:
        """The entries for a copy that `fork` is to make. Stored first, they serve as its lease."""
        branch = self._copy(self._new_name()).branch
        return WorktreeRecord(branch, "", str(await self._repository())).entries()

    async def fork(self, reserved: State, start: Start, sandbox: Sandbox) -> Checkout:
        """Make that private clone with the commits and files of `start`, and then set it up."""
        record = replace(WorktreeRecord.read(reserved), base=start.base, base_ref=start.base_ref)
        name, copies = await self._name(record), self._copies
        if name is None or not isinstance(copies, PrivateClones):
            raise StartError("The agent's config has changed since the race began.")
        copy = self._copy(name)
        await self._git.unpack(start.objects, checked=True)
        async with self._only_one(name):
            await copies.make(copy, start.base)
            await forks.lay_out(await self._branch_of(copy, record), start)
            await self._set_up(copy, sandbox)
            if start.commit != start.base:
                copies.note_work(copy)
        return Checkout(copy.path, record.entries() | IN_CLONE.entry("yes"))

    async def kept(self) -> list[Kept]:
        """The agent's worktrees that are there, but for those that were made ahead."""
        found = []
        for path in sorted(self._root.glob(f"cauce-{self._prefix}-*")):
            name = path.name.removeprefix("cauce-")
            is_ours = re.fullmatch(rf"{self._prefix}-[0-9a-f]{{10}}(-shared)?", name)
            if is_ours and not (self._root / f"{name}.spare").exists():
                copy = self._copy(name)
                if await self._git.commit(f"refs/heads/{copy.branch}"):
                    base_ref = small_text(self._base_file(copy))
                    branch = await self._branch_of(copy, WorktreeRecord(base_ref=base_ref))
                    found.append(Kept(branch, self._base))
        return found

    async def after_turn(self, checkout: Checkout) -> str:
        return await self._copies.hand_back(_copy_of(checkout))

    def adopt(self, checkout: Checkout) -> None:
        record = WorktreeRecord.read(checkout.state)
        self._end_lease(record)
        self._remade.pop(record.branch, None)
        if not (file := self._base_file(_copy_of(checkout))).exists():
            with suppress(OSError):  # Without it, the base is taken to be the configured one.
                file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                file.write_bytes(os.fsencode(record.base_ref))

    async def still_suits(self, provisional: Checkout, state: State) -> bool:
        if await self._name(WorktreeRecord.read(state)):
            return False
        record = WorktreeRecord.read(provisional.state)
        return record == await self._from_fresh_base(record)

    async def release(self, state: State) -> list[str]:
        record = WorktreeRecord.read(state)
        if DISCARD_TO.read(state) or SUPERSEDED_AT.read(state):
            gone = await self._remove_after_race(record, state)
        else:
            gone = await self._remove_if_unused(record, unattended=bool(UNATTENDED.read(state)))
        self._end_lease(record)
        return [] if gone or not record.branch else [record.branch]

    async def changes(self, state: State, since: float, path: str = "") -> Changes:
        if not WorktreeRecord.read(state).branch:
            return Changes()
        if trees := COMPARED.read(state):  # An attempt that is being removed is not made again.
            name = await self._name(WorktreeRecord.read(state))
            if name is None or not self._copy(name).path.is_dir():
                raise CauceError("That attempt's folder is gone.")
            if not self._sandbox:
                raise opened_only_in_a_sandbox(self._copy(name))
            snapshots = self._snapshots_of(self._copy(name))
            new = trees[1] if len(trees) > 1 else (await snapshots.take()).tree
            return await snapshots.patch(trees[0], new, path)
        checkout = await self.acquire(state)
        git = self._copies.git_in(_copy_of(checkout))
        start = WorktreeRecord.read(checkout.state).base or head_at(since)
        if brought_in := BASE_BROUGHT_IN.read(state):
            # What came from the base since is not this conversation's doing.
            start = (
                await git.run("merge-base", brought_in, "HEAD")
            ).stdout.decode().strip() or start
        return await changes_in(git, start, self._spec.boundary, path)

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

    @cached_property
    def _remotes(self) -> Remotes:
        return Remotes(self._git, self._spec.user_env)

    @cached_property
    def _base(self) -> Base:
        return Base(self._git, self._remotes, self._settings.base)

    def _snapshots_of(self, copy: Copy) -> Snapshots:
        store = store_of(copy.path, self._spec.snapshot_stores)
        return Snapshots(self._copies.git_in(copy), store, self._git)

    def _base_file(self, copy: Copy) -> Path:
        """It names the base, for `cauce worktrees`, which reads no conversation."""
        return store_of(copy.path, self._spec.snapshot_stores) / "base"

    async def _branch_of(self, copy: Copy, record: WorktreeRecord) -> Branch:
        base_ref = record.base_ref or await self._base.ref_at_start(record.base)
        snapshots, is_shared = self._snapshots_of(copy), copy.branch.endswith("-shared")
        return Branch(copy, self._copies, self._git, self._remotes, snapshots, base_ref, is_shared)

    async def _from_fresh_base(self, record: WorktreeRecord) -> WorktreeRecord:
        start = await self._base.fresh()
        self._base_notice = start.notice
        return replace(record, base=start.commit, base_ref=start.ref)

    async def _name(self, record: WorktreeRecord) -> str | None:
        """The conversation's own worktree in this repository, if it has one."""
        match = re.fullmatch(r"cauce/([a-z0-9-]+-[0-9a-f]{10})", record.branch)
        if match is None or record.repository == str(await self._repository()):
            return match[1] if match else None
        # The repository's folder was renamed, if the old one is gone and the branch is here.
        has_moved = not Path(record.repository).exists()
        if has_moved and await self._git.commit(f"refs/heads/{record.branch}"):
            return match[1]
        return None

    async def _find_or_make(
        self, stored: WorktreeRecord, sandbox: Sandbox | None
    ) -> tuple[Copy, WorktreeRecord]:
        repository, name = await self._repository(), await self._name(stored)
        record = replace(stored, repository=str(repository))
        if self._settings.shared:
            name = f"{self._prefix}-{self._owner(repository)}-shared"
            if stored.branch != (branch := self._copy(name).branch):
                record = WorktreeRecord(branch, "", str(repository), (await self._base.known()).ref)
        elif name is None:
            name = self._new_name()
            record = WorktreeRecord(self._copy(name).branch, "", str(repository))
            async with self._only_one(name):
                return self._copy(name), await self._make_leased(name, record, sandbox)
        copy = self._copy(name)
        async with self._only_one(name):
            if stored.branch == copy.branch and stored.repository != record.repository:
                await self._copies.repair(copy)
            if not (copy.path.is_dir() and self._copies.is_sealed(copy)):
                record = await self._make_again(copy, record, sandbox)
        return copy, replace(record, base=self._remade.get(copy.branch, record.base))

    def _new_name(self) -> str:
        return f"{self._prefix}-{secrets.token_hex(5)}"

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
        record = await self._from_fresh_base(record)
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
            record = await self._from_fresh_base(record)
            await self._make(copy, record.base, sandbox)
            self._remade[copy.branch] = record.base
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
            await run_setup(command, copy.path, self._spec.env, self._spec.launcher, sandbox)
        await self._copies.seal(copy)

    def _end_lease(self, record: WorktreeRecord) -> None:
        if lease := self._leases.pop(record.branch, None):
            lease.end()

    async def _remove_if_unused(
        self, record: WorktreeRecord, unadopted: bool = False, unattended: bool = False
    ) -> bool:
        """Says whether it is gone. If it is `unadopted` and not set up, no agent was ever in it."""
        try:
            name = await self._name(record)
            if name is None or self._settings.shared:
                return False
            copy, copies = self._copy(name), self._copies
            async with self._only_one(name):
                half_made = unadopted and copy.path.exists() and not copies.is_sealed(copy)
                if half_made or await copies.is_untouched(copy, record.base):
                    await copies.remove(copy, branch_too=True)
                    await remove_folder(self._snapshots_of(copy).store)
                    return True
                if not (copy.path.is_dir() and copies.is_sealed(copy)):
                    return False
                if problem := await copies.hand_back(copy):
                    log.warning("%s", problem)  # Its last turn may have been cut off.
                kept = Kept(await self._branch_of(copy, record), self._base)
                if unattended and await kept.remove_if_unchanged(record.base):
                    return True
                return await kept.prune()
        except (CauceError, OSError, RecursionError) as error:
            log.warning("kept the worktree of %s: %s", record.branch, error)
        return False

    async def _remove_after_race(self, record: WorktreeRecord, state: State) -> bool:
        """Says whether it is gone. It may be gone already, or never have been made."""
        try:
            if (name := await self._name(record)) is None:
                return False
            async with self._only_one(name):
                return await forks.remove(await self._branch_of(self._copy(name), record), state)
        except (CauceError, OSError) as error:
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
                    self._checkout, self._spec.env, self._spec.launcher, bare_too=True
                )
            except NoRepository as error:
                raise ConfigError(
                    f"{self._checkout} is not a git repository that cauce can use. {remedy} "
                    f"git said: {error}",
                    key,
                ) from None
        return self._found.common_dir


def _copy_of(checkout: Checkout) -> Copy:
    return Copy(checkout.path, WorktreeRecord.read(checkout.state).branch)


def _slug(agent: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", agent.lower()))[:32].rstrip("-") or "agent"
