"""`{{worktree}}`: a copy of a repository, with its own branch, for a conversation or an agent.

A worktree is removed only if it is untouched, or all that it holds is merged. In doubt, it stays.
"""

import logging
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cauce.core.errors import CauceError, StartError
from cauce.core.processes import Sandbox
from cauce.core.removal import IF_UNUSED, IfUnused, Removal
from cauce.core.session import Changes
from cauce.core.settings import WorktreeSettings
from cauce.core.state import (
    BASE_BROUGHT_IN,
    IN_CLONE,
    WORKDIR,
    State,
    WorktreeRecord,
)
from cauce.core.work import Comparison
from cauce.permissions.files import small_text
from cauce.sandbox.launcher import SandboxLauncher
from cauce.workspace.agent_copies import AgentCopies
from cauce.workspace.branch import Branch
from cauce.workspace.changes import changes_in, head_at
from cauce.workspace.copies import Copy
from cauce.workspace.forks import Forks
from cauce.workspace.kept import Kept
from cauce.workspace.lease import Lease, abandoned_leases
from cauce.workspace.removal import remove_folder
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
        self._spec = spec
        self._copies = AgentCopies(settings, spec, agent, config_dir, sandbox)
        self.forks = Forks(self._copies)
        self._leases: dict[str, Lease] = {}
        """By branch."""
        self._remade: dict[str, str] = {}
        """The base of each branch that was begun anew, until its conversation has stored that."""
        self._base_notice = ""
        """What a new conversation must be told of the base, as it was last looked up."""

    async def check(self) -> None:
        """Refuse now what the first conversation would stumble on. Changes nothing."""
        await self._copies.repository()
        await self._copies.kind.check((await self._copies.base.known()).commit)

    async def reclaim(self) -> None:
        """Remove what a process that died had made ahead, or was still setting up."""
        for entries in abandoned_leases(self._copies.root, self._copies.prefix):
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
        return self._copies.snapshots_of(_copy_of(checkout))

    async def branch(self, checkout: Checkout) -> Branch:
        return await self._copies.branch_of(_copy_of(checkout), WorktreeRecord.read(checkout.state))

    @property
    def is_shared(self) -> bool:
        return self._settings.shared

    async def kept(self) -> list[Kept]:
        """The agent's worktrees that are there, but for those that were made ahead."""
        found = []
        for path in sorted(self._copies.root.glob(f"cauce-{self._copies.prefix}-*")):
            name = path.name.removeprefix("cauce-")
            is_ours = re.fullmatch(rf"{self._copies.prefix}-[0-9a-f]{{10}}(-shared)?", name)
            if is_ours and not (self._copies.root / f"{name}.spare").exists():
                copy = self._copies.named(name)
                if await self._copies.git.branch_tip(copy.branch):
                    base_ref = small_text(self._base_file(copy))
                    branch = await self._copies.branch_of(copy, WorktreeRecord(base_ref=base_ref))
                    found.append(Kept(branch, self._copies.base))
        return found

    async def after_turn(self, checkout: Checkout) -> str:
        return await self._copies.kind.hand_back(_copy_of(checkout))

    def adopt(self, checkout: Checkout) -> None:
        record = WorktreeRecord.read(checkout.state)
        self._end_lease(record)
        self._remade.pop(record.branch, None)
        if not (file := self._base_file(_copy_of(checkout))).exists():
            with suppress(OSError):  # Without it, the base is taken to be the configured one.
                file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                file.write_bytes(os.fsencode(record.base_ref))

    async def still_suits(self, provisional: Checkout, state: State) -> bool:
        if await self._copies.name_in(WorktreeRecord.read(state)):
            return False
        record = WorktreeRecord.read(provisional.state)
        return record == await self._from_fresh_base(record)

    async def release(self, state: State, removal: Removal = IF_UNUSED) -> list[str]:
        record = WorktreeRecord.read(state)
        if isinstance(removal, IfUnused):
            gone = await self._remove_if_unused(record, unattended=removal.is_unattended)
        else:
            gone = await self.forks.remove(record, removal)
        self._end_lease(record)
        return [] if gone or not record.branch else [record.branch]

    async def changes(self, state: State, since: float, path: str = "") -> Changes:
        if not WorktreeRecord.read(state).branch:
            return Changes()
        checkout = await self.acquire(state)
        git = self._copies.kind.git_in(_copy_of(checkout))
        start = WorktreeRecord.read(checkout.state).base or head_at(since)
        if brought_in := BASE_BROUGHT_IN.read(state):
            # What came from the base since is not this conversation's doing.
            start = await git.merge_base(brought_in, "HEAD") or start
        return await changes_in(git, start, self._spec.boundary, path)

    async def compare(self, state: State, between: Comparison, path: str) -> Changes:
        return await self.forks.compare(WorktreeRecord.read(state), between, path)

    def holds(self, state: State) -> bool:
        began_in = WorktreeRecord.read(state).repository or WORKDIR.read(state)
        return is_same_or_gone(began_in, self._copies.git.common_dir)

    def _base_file(self, copy: Copy) -> Path:
        """It names the base, for `cauce worktrees`, which reads no conversation."""
        return store_of(copy.path, self._spec.snapshot_stores) / "base"

    async def _from_fresh_base(self, record: WorktreeRecord) -> WorktreeRecord:
        start = await self._copies.base.fresh()
        self._base_notice = start.notice
        return replace(record, base=start.commit, base_ref=start.ref)

    async def _find_or_make(
        self, stored: WorktreeRecord, sandbox: Sandbox | None
    ) -> tuple[Copy, WorktreeRecord]:
        repository, name = await self._copies.repository(), await self._copies.name_in(stored)
        record = replace(stored, repository=str(repository))
        if self._settings.shared:
            name = self._copies.shared_name()
            if stored.branch != (branch := self._copies.named(name).branch):
                base = await self._copies.base.known()
                record = WorktreeRecord(branch, "", str(repository), base.ref)
        elif name is None:
            name = self._copies.new_name()
            record = WorktreeRecord(self._copies.named(name).branch, "", str(repository))
            async with self._copies.lock(name):
                return self._copies.named(name), await self._make_leased(name, record, sandbox)
        copy = self._copies.named(name)
        async with self._copies.lock(name):
            if stored.branch == copy.branch and stored.repository != record.repository:
                await self._copies.kind.repair(copy)
            if not (copy.path.is_dir() and self._copies.kind.is_sealed(copy)):
                record = await self._make_again(copy, record, sandbox)
        return copy, replace(record, base=self._remade.get(copy.branch, record.base))

    async def _make_leased(
        self, name: str, record: WorktreeRecord, sandbox: Sandbox | None
    ) -> WorktreeRecord:
        """The lease comes first, so that a kill at any point leaves a way to tidy up."""
        record = await self._from_fresh_base(record)
        self._leases[record.branch] = Lease(self._copies.root, name, record.entries())
        try:
            await self._make(self._copies.named(name), record.base, sandbox)
        except BaseException:
            self._end_lease(record)
            raise
        return record

    async def _make_again(
        self, copy: Copy, record: WorktreeRecord, sandbox: Sandbox | None
    ) -> WorktreeRecord:
        """Restore a copy whose name is fixed, and whose folder is gone or is not sealed."""
        if copy.path.exists():
            await self._copies.kind.take_over(copy)
            if not self._copies.kind.is_sealed(copy):
                await self._copies.set_up(copy, sandbox)
        elif await self._copies.git.branch_tip(copy.branch):
            await self._make(copy, None, sandbox)
        else:
            record = await self._from_fresh_base(record)
            await self._make(copy, record.base, sandbox)
            self._remade[copy.branch] = record.base
        return record

    async def _make(self, copy: Copy, base: str | None, sandbox: Sandbox | None) -> None:
        """With a `base`, the branch is new and starts there."""
        try:
            await self._copies.kind.make(copy, base)
            await self._copies.set_up(copy, sandbox)
        except BaseException:
            # Nobody has been given this folder, and no state would lead back to a new branch.
            try:
                await self._copies.kind.remove(copy, branch_too=bool(base))
            except (StartError, OSError) as error:
                log.warning("could not remove the unfinished worktree %s: %s", copy.path, error)
            raise

    def _end_lease(self, record: WorktreeRecord) -> None:
        if lease := self._leases.pop(record.branch, None):
            lease.end()

    async def _remove_if_unused(
        self, record: WorktreeRecord, unadopted: bool = False, unattended: bool = False
    ) -> bool:
        """Says whether it is gone. If it is `unadopted` and not set up, no agent was ever in it."""
        try:
            name = await self._copies.name_in(record)
            if name is None or self._settings.shared:
                return False
            copy, kind = self._copies.named(name), self._copies.kind
            async with self._copies.lock(name):
                half_made = unadopted and copy.path.exists() and not kind.is_sealed(copy)
                if half_made or await kind.is_untouched(copy, record.base):
                    await kind.remove(copy, branch_too=True)
                    await remove_folder(self._copies.snapshots_of(copy).store)
                    return True
                if not (copy.path.is_dir() and kind.is_sealed(copy)):
                    return False
                if problem := await kind.hand_back(copy):
                    log.warning("%s", problem)  # Its last turn may have been cut off.
                kept = Kept(await self._copies.branch_of(copy, record), self._copies.base)
                if unattended and await kept.remove_if_unchanged(record.base):
                    return True
                return await kept.prune()
        except (CauceError, OSError, RecursionError) as error:
            log.warning("kept the worktree of %s: %s", record.branch, error)
        return False


def _copy_of(checkout: Checkout) -> Copy:
    return Copy(checkout.path, WorktreeRecord.read(checkout.state).branch)
