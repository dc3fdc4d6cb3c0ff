"""Copies a conversation's state into the clones of a race, and removes what the race leaves.

The state goes through the user's repository, which checks each object that it takes.
"""

import asyncio
import os
from contextlib import suppress
from itertools import count, takewhile

from cauce.core.errors import CauceError, StartError
from cauce.core.race_steps import MAX_PACK_BYTES, Site, Start
from cauce.core.session import File
from cauce.core.state import BASE_BROUGHT_IN, DISCARD_TO, NOWHERE, SNAPSHOTS, SUPERSEDED_AT, State
from cauce.core.work import TurnSnapshots
from cauce.output.policy import sound
from cauce.workspace.attachments import save_files, saved_files
from cauce.workspace.branch import Branch
from cauce.workspace.git import Git, GitFailed
from cauce.workspace.hand_back import Fetched

_DEEPEST_LANDMARK = 10_000
_RULES = "attachments/.gitignore"
"""`save_files` writes it itself."""


async def landmarks(git: Git, base: str) -> list[str]:
    """The base, and ancestors ever further apart. Another copy of the repository has some."""
    options = ("--first-parent", f"--max-count={_DEEPEST_LANDMARK}")
    history = (await git.text("rev-list", *options, base, "--")).split()
    places = takewhile(lambda place: place < len(history), (2**n - 1 for n in count()))
    return list(dict.fromkeys([*(history[place] for place in places), history[-1]]))


async def known_among(git: Git, commits: list[str]) -> list[str]:
    options = ("--no-walk=unsorted", "--ignore-missing", "--end-of-options")
    return os.fsdecode(await git.output("rev-list", *options, *commits, "--")).split()


async def start_at_base(git: Git, site: Site, known: str) -> Start:
    """For a conversation that has no folder yet."""
    base = site.commits[0]
    return Start(base, site.base_ref, base, base, await _pack(git, [base, f"^{known}"]))


async def start_in(branch: Branch, base: str, state: State, known: str) -> Start:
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


async def lay_out(branch: Branch, start: Start) -> None:
    """In a new clone of the base. What was not committed stays so."""
    if start.commit != start.base:
        await branch.check_out(start.commit, await branch.snapshots.take())
        await branch.point_at(start.head)
    if start.brought_in:
        await branch.bring_in(start.brought_in)
    sent = [File(path, data) for path, data in start.attachments.items() if path != _RULES]
    await asyncio.to_thread(save_files, branch.copy.path, sent)
    if start.earlier:
        await branch.snapshots.unpack(start.earlier_objects)


async def remove(branch: Branch, state: State) -> bool:
    """As `DISCARD_TO` or `SUPERSEDED_AT` says. Returns whether the folder is gone."""
    repository, fetched = branch.repository, Fetched(branch.repository, branch.copy)
    ref, commit = DISCARD_TO.read(state), SUPERSEDED_AT.read(state)
    is_whole = branch.copy.path.is_dir() and branch.copies.is_sealed(branch.copy)
    tip = await repository.commit(f"refs/heads/{branch.name}")
    if is_whole and commit:
        if await branch.what_else(commit):
            return False
    elif is_whole and ref != NOWHERE:
        await _keep(branch, ref, [*filter(None, [tip]), *(await fetched.commits()).values()])
    if tip and ref != NOWHERE and not await repository.is_ancestor(tip, commit or ref):
        return False  # The user has committed to its branch.
    branch.copies.unseal(branch.copy)  # So that half a folder cannot pass for work.
    await branch.remove()
    if ref:
        await fetched.forget()
    return True


async def _keep(branch: Branch, ref: str, commits: list[str]) -> None:
    """Of an attempt that has wrecked its clone, only the commits that were fetched are left."""
    try:
        now = await branch.snapshots.take()
    except CauceError:
        kept = next(iter(commits), "")
    else:
        kept = await branch.snapshots.commit(now, commits, "The work of a discarded attempt")
    if kept:
        await branch.repository.output("update-ref", ref, kept)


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
