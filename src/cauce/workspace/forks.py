"""Copies a conversation's state into the clones of a race, and removes what the race leaves.

The state goes through the user's repository, which checks each object that it takes.
"""

import asyncio
import logging
from contextlib import suppress

from msgspec.structs import replace

from cauce.core.errors import CauceError, StartError
from cauce.core.processes import Sandbox
from cauce.core.race_steps import MAX_PACK_BYTES, Site, Start
from cauce.core.removal import Always, IfCopied
from cauce.core.session import Changes, File
from cauce.core.state import BASE_BROUGHT_IN, IN_CLONE, SNAPSHOTS, State, WorktreeRecord
from cauce.core.work import Comparison, TurnSnapshots
from cauce.output.policy import sound
from cauce.workspace.agent_copies import AgentCopies
from cauce.workspace.attachments import save_files, saved_files
from cauce.workspace.branch import Branch, tips_beyond
from cauce.workspace.clones import PrivateClones
from cauce.workspace.git import Git, GitFailed, join_names
from cauce.workspace.hand_back import Fetched
from cauce.workspace.linked import opened_only_in_a_sandbox
from cauce.workspace.snapshots import Snapshots
from cauce.workspace.workspace import Checkout

log = logging.getLogger(__name__)

_DEEPEST_LANDMARK = 10_000
_IGNORE_FILE = "attachments/.gitignore"
"""`save_files` writes it itself."""


class Forks:
    """The part that one agent's copies have in a race. `Worktrees` owns it."""

    def __init__(self, copies: AgentCopies) -> None:
        self._copies = copies

    async def site_of(self, state: State) -> Site:
        """Where the agent works, with the conversation's base or else a new conversation's."""
        record, copies = WorktreeRecord.read(state), self._copies
        if record.branch and record.base:
            base, base_ref, notice = record.base, record.base_ref, ""
        else:
            base, base_ref, notice = await copies.base.fresh()
        return replace(
            self._site(await _landmarks(copies.git, base)), base_ref=base_ref, notice=notice
        )

    async def site_among(self, commits: list[str]) -> Site:
        """Where the agent works, with those of the `commits` that this repository has."""
        options = ("--no-walk=unsorted", "--ignore-missing", "--end-of-options")
        known = await self._copies.git.text("rev-list", *options, *commits, "--")
        return self._site(known.split())

    async def start_at_base(self, site: Site, known: str) -> Start:
        """The start for a conversation with no folder yet. Every repository has `known`."""
        base = site.commits[0]
        objects = await _pack(self._copies.git, [base, f"^{known}"])
        return Start(base, site.base_ref, base, base, objects)

    def reserve(self) -> dict[str, str]:
        """The entries for a clone that `make` is to make. Stored first, they serve as its lease."""
        copies = self._copies
        branch = copies.named(copies.new_name()).branch
        return WorktreeRecord(branch, "", str(copies.git.common_dir)).entries()

    async def make(self, reserved: State, start: Start, sandbox: Sandbox) -> Checkout:
        """A private clone with the commits and files of `start`, which is then set up."""
        stored, copies = WorktreeRecord.read(reserved), self._copies
        record = WorktreeRecord(stored.branch, start.base, stored.repository, start.base_ref)
        name, clones = await copies.name_in(record), copies.kind
        if name is None or not isinstance(clones, PrivateClones):
            raise StartError("The agent's config has changed since the race began.")
        copy = copies.named(name)
        await copies.git.unpack(start.objects, checked=True)
        async with copies.lock(name):
            await clones.make(copy, start.base)
            await _lay_out(await copies.branch_of(copy, record), start)
            await copies.set_up(copy, sandbox)
            if start.commit != start.base:
                clones.note_work(copy)
        return Checkout(copy.path, record.entries() | IN_CLONE.entry("yes"))

    async def compare(self, record: WorktreeRecord, between: Comparison, path: str) -> Changes:
        """Compare two trees of an attempt. Unlike `acquire`, this never makes its folder again."""
        copies = self._copies
        name = await copies.name_in(record)
        if name is None or not (copy := copies.named(name)).path.is_dir():
            raise CauceError("That attempt's folder is gone.")
        if not isinstance(copies.kind, PrivateClones):
            raise opened_only_in_a_sandbox(copy)
        snapshots = copies.snapshots_of(copy)
        new = between.new or (await snapshots.take()).tree
        return await snapshots.patch(between.old, new, path)

    async def remove(self, record: WorktreeRecord, removal: IfCopied | Always) -> bool:
        """Says whether the folder is gone. It may be gone already, or never have been made."""
        copies = self._copies
        try:
            if (name := await copies.name_in(record)) is None:
                return False
            async with copies.lock(name):
                return await _remove(await copies.branch_of(copies.named(name), record), removal)
        except (CauceError, OSError) as error:
            log.warning("kept the worktree of %s: %s", record.branch, error)
            return False

    def _site(self, commits: list[str]) -> Site:
        copies = self._copies
        return Site(isinstance(copies.kind, PrivateClones), str(copies.git.common_dir), commits)


async def _landmarks(git: Git, base: str) -> list[str]:
    """The base, and ancestors ever further apart. Another copy of the repository has some."""
    options = ("--first-parent", f"--max-count={_DEEPEST_LANDMARK}")
    history = (await git.text("rev-list", *options, base, "--")).split()
    sample = [history[2**n - 1] for n in range(len(history).bit_length())]
    return list(dict.fromkeys([*sample, history[-1]]))


async def start_in(branch: Branch, base: str, state: State, known: str) -> Start:
    """The start for a conversation on that branch. Every repository has the commit `known`."""
    snapshots, repository = branch.snapshots, branch.repository
    now = await snapshots.take()
    if await snapshots.git.commit("MERGE_HEAD"):
        raise CauceError("A merge is under way in the folder. Ask the agent to finish it.")
    commit = await branch.commit(now, "The work from which a race began")
    brought_in = BASE_BROUGHT_IN.read(state)
    objects = await _pack(repository, [*filter(None, [base, commit, brought_in]), f"^{known}"])
    earlier, earlier_objects = await _earlier_turns(branch, SNAPSHOTS.read(state), now.tree, commit)
    ignored = snapshots.unrecorded.ignored
    attachments = await asyncio.to_thread(saved_files, snapshots.top, ignored, MAX_PACK_BYTES)
    return Start(
        base,
        branch.base_ref,
        now.head,
        commit,
        objects,
        brought_in,
        earlier,
        earlier_objects,
        attachments,
        [sound(path) for path in ignored if path not in attachments],
    )


async def _lay_out(branch: Branch, start: Start) -> None:
    """Give a new clone of the base the state of `start`. What was not committed stays so."""
    if start.commit != start.base:
        await branch.check_out(start.commit, await branch.snapshots.take())
        await branch.point_at(start.head)
        await _add_ignored_work(branch.snapshots, start.commit)
    if start.brought_in:
        await branch.bring_in(start.brought_in)
    sent = [File(path, data) for path, data in start.attachments.items() if path != _IGNORE_FILE]
    await asyncio.to_thread(save_files, branch.copy.path, sent)
    if start.earlier:
        await branch.snapshots.unpack(start.earlier_objects)


async def _add_ignored_work(snapshots: Snapshots, commit: str) -> None:
    """A file that git ignores was part of the work by `git add -f`, and must stay so."""
    changes = await snapshots.changes((await snapshots.take()).tree, commit)
    if paths := [change.path for change in changes if change.status == "A"]:
        await snapshots.git.output(
            "update-index", "--add", "-z", "--stdin", stdin=join_names(paths)
        )


async def _remove(branch: Branch, removal: IfCopied | Always) -> bool:
    """Returns whether the folder is gone."""
    repository, fetched = branch.repository, Fetched(branch.repository, branch.copy)
    is_whole = branch.copy.path.is_dir() and branch.copies.is_sealed(branch.copy)
    tip = await repository.branch_tip(branch.name)
    kept = removal.commit
    if isinstance(removal, Always):
        if is_whole:
            handed_back = [tip] if tip else []
            handed_back += (await fetched.commits()).values()
            await _keep(branch, removal, handed_back)
        kept = await repository.commit(removal.keep_at) or kept
    elif is_whole and await branch.work_beyond(kept):
        return False
    if tip and not await repository.is_ancestor(tip, kept):
        return False  # The user has committed to its branch.
    branch.copies.unseal(branch.copy)  # So that half a folder cannot pass for work.
    await branch.remove()
    if isinstance(removal, Always):
        await fetched.forget()
    return True


async def _keep(branch: Branch, removal: Always, handed_back: list[str]) -> None:
    """Put an attempt's files, commits and stashes under one ref, unless it has added none."""
    snapshots, repository, start = branch.snapshots, branch.repository, removal.commit
    try:
        now = await snapshots.take()
    except CauceError:  # It has wrecked its clone, so only what was handed back is left.
        if handed_back:
            await repository.output("update-ref", removal.keep_at, handed_back[0])
        return
    await branch.bring_in(start)
    in_clone = await tips_beyond(snapshots.git, start)
    in_repository = [each for each in handed_back if not await repository.is_ancestor(each, start)]
    parents = [*in_repository, *in_clone]
    if not parents and not await snapshots.changes(start, now.tree):
        return
    await snapshots.git.send_objects(repository, [*in_clone, f"^{start}"], checked=True)
    kept = await snapshots.commit(now, parents, "The work of a discarded attempt")
    await repository.output("update-ref", removal.keep_at, kept)


async def _pack(git: Git, revisions: list[str]) -> bytes:
    try:
        return await git.pack(revisions, MAX_PACK_BYTES)
    except GitFailed:
        raise
    except StartError:
        raise CauceError(
            f"The work is over the limit of {MAX_PACK_BYTES >> 20} MiB that a race can copy. "
            "Merge it first, and bring each worker's repository up to date."
        ) from None


async def _earlier_turns(
    branch: Branch, recorded: list[TurnSnapshots], tree: str, commit: str
) -> tuple[list[TurnSnapshots], bytes]:
    """The latest turns that began at a commit which the copy will have, and their trees."""
    turns: list[TurnSnapshots] = []
    is_ancestor: dict[str, bool] = {}
    for turn in reversed(recorded):
        head = turn.before.head
        if head not in is_ancestor:
            is_ancestor[head] = await branch.repository.is_ancestor(head, commit)
        if turn.before.branch != branch.name or not is_ancestor[head]:
            break
        turns.insert(0, turn)
    trees = {each.tree for turn in turns for each in (turn.before, turn.after) if each}
    if trees:
        with suppress(StartError):  # `/undo` then says that it has no record of their files.
            return turns, await branch.snapshots.pack([*trees, f"^{tree}"], MAX_PACK_BYTES)
    return [], b""
